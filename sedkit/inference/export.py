"""Writing a model as ONNX, for use without Python or PyTorch."""

import contextlib
import copy
import io
import json
import logging
import warnings
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sedkit.core.errors import InputError, log
from sedkit.core.files import PathLike, atomic
from sedkit.core.windows import Windows
from sedkit.inference.model import load
from sedkit.inference.portable import OPSET, Portable
from sedkit.models.network import Network

TOLERANCE = 1e-3  # between the probabilities of ONNX Runtime and of PyTorch


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporter reports on its own internals."""
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(level)


def _probes(size: int) -> np.ndarray:
    """Loud and faint bursts of noise, a sweep over noise, and silence."""
    rng, time = np.random.default_rng(0), np.linspace(0, 1, size)
    bursts = rng.normal(0, 0.2, size) * np.where(np.sin(20 * time) > 0, 1, 0.02)
    sweep = 0.3 * np.sin(size * time**2) + rng.normal(0, 0.003, size)
    return np.stack([bursts, sweep, np.zeros(size)]).astype("float32")


def _metadata(model: Any, windows: Windows) -> dict[str, str]:
    card = model.card.model_dump(mode="json", exclude={"provenance"})
    values = {
        "classes": model.classes,
        "sample_rate": windows.rate,
        "window_samples": windows.size,
        "step_samples": windows.step,
        "hop_samples": windows.hop,
        "card": card,
    }
    return {key: json.dumps(value, ensure_ascii=False) for key, value in values.items()}


def _convert(network: Network, audio: np.ndarray, outputs: list[str]) -> Any:
    try:
        with _quiet():
            return torch.onnx.export(
                Portable(network, outputs).eval(),
                (torch.from_numpy(audio),),
                input_names=["audio"],
                output_names=outputs,
                dynamic_shapes=({0: "batch"},),
                opset_version=OPSET,
                dynamo=True,
                optimize=False,  # its rewrites take the 1e-8 that guards a division for 0
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0][:200]
        raise _unsuited(network, cause) from error


def _unsuited(network: Network, cause: str) -> InputError:
    return InputError(
        f"The encoder '{network.encoder_settings['type']}' cannot be exported to ONNX ({cause}). "
        "Use the model through sedkit, or train one with another encoder."
    )


def _difference(network: Network, path: Path, audio: np.ndarray, outputs: list[str]) -> float:
    """The largest, in a batch of each of two sizes, neither of which the exporter saw."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
    try:
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        runs = [session.run(outputs, {"audio": batch}) for batch in (audio, audio[:1])]
    except Exception as error:  # its errors share no narrower base
        raise _unsuited(network, f"ONNX Runtime says: {str(error)[:200]}") from error
    with torch.no_grad():
        expected = network(torch.from_numpy(audio))
    gaps = [
        abs(found - getattr(expected, name).numpy()[: len(found)]).max()
        for run in runs
        for name, found in zip(outputs, run, strict=True)
    ]
    return float(np.max(gaps))


def export(model: Any, output: PathLike, force: bool = False) -> Path:
    """Write a detector or classifier, or its folder, as one ONNX file, checked against PyTorch.

    The input `audio` is (batch, window samples). The outputs are raw probabilities: `frame`
    (batch, frames, classes), for a detector, and `clip` (batch, classes).
    """
    try:
        import onnxruntime  # noqa: F401
        import onnxscript  # noqa: F401
    except ImportError as error:
        raise InputError("Exporting needs ONNX: pip install 'sedkit[onnx]'.") from error
    output = Path(output)
    if output.exists() and not output.is_file():
        raise InputError(f"{output}: is not a file. Give a name such as model.onnx.")
    if output.exists() and output.stat().st_size and not force:
        raise InputError(f"{output}: already exists. Choose another name, or pass --force.")
    model = load(model, "cpu") if isinstance(model, str | Path) else model
    if model.card.kind == "ensemble":
        raise InputError(
            "An ensemble is several networks. Export each folder in its members/, "
            "or distil it into one."
        )
    if model.card.kind == "encoder":
        model.predict()  # which says what such a model is for
    network = copy.deepcopy(model.network).place(torch.device("cpu"), "float32").eval()
    windows = network.encoder.windows(model.card.window)
    outputs = ["frame", "clip"] if model.card.kind == "detector" else ["clip"]
    audio = _probes(windows.size)
    program = _convert(network, audio[:2], outputs)
    program.model.metadata_props.update(_metadata(model, windows))
    program.model.producer_name, program.model.producer_version = "sedkit", version("sedkit")
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    with atomic(output) as temporary:
        temporary.write_bytes(program.model_proto.SerializeToString())
        difference = _difference(network, temporary, audio, outputs)
        if not difference <= TOLERANCE:
            raise _unsuited(network, f"its scores would differ by {difference:.2g}")
    log.info(f"ONNX Runtime agrees with PyTorch to {difference:.1g}.")
    return output
