"""Telling from a checkpoint's keys which network it holds."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from torch import Tensor

from sedkit.core.errors import InputError, some
from sedkit.core.parts import Settings
from sedkit.models.importers import keys
from sedkit.models.importers.checkpoint import Checkpoint

Role = Literal["student", "teacher"]
Kind = Literal["clip", "frame"]
SIZES = {128: "tiny", 384: "small", 768: "base"}
FRONT_END = {"sample_rate": "sample_rate", "n_fft": "n_window", "mel_hop": "hop_length"}
FRONT_END |= {"bands": "n_mels"}
# audiossl's encoders, the best first, and what may stand beside each.
AUDIOSSL = {
    "model.teacher.encoder.": ("model.teacher.projector.", "model.student."),
    "encoder.encoder.frame_encoder.": ("encoder.encoder.teacher_module.", "head."),
    "encoder.encoder.": ("head.",),
    "": (),
}


@dataclass(frozen=True)
class Choices:
    """What the user says, where the file cannot."""

    scaling: str | None = None
    role: Role | None = None
    kind: Kind | None = None


@dataclass(frozen=True)
class Layout:
    name: str
    weights: dict[str, Tensor]
    encoder: Settings
    key: Callable[[str], str]
    """The checkpoint's name for one of the network's weights."""
    head: Settings = field(default_factory=lambda: {"type": "none"})
    output: str | None = None
    """The key of the matrix that has a row for each class."""
    ignored: tuple[str, ...] = ()
    """Prefixes of weights that are known, and not needed."""


def _atst(file: Checkpoint, weights: dict[str, Tensor], prefix: str, kind: Kind | None) -> Settings:
    width = weights[prefix + keys.QKV].shape[-1]
    if width not in SIZES:
        raise InputError(f"{file.path}: has a transformer of width {width}, which is no ATST's.")
    by_keys = f"{prefix}cls_token" in weights and f"{prefix}norm_frame.weight" not in weights
    if kind is None and not by_keys and f"{prefix}norm_frame.weight" not in weights:
        raise InputError(
            f"{file.path}: has neither {prefix}cls_token nor {prefix}norm_frame.weight. "
            "If it is an ATST-Frame, pass --kind frame."
        )
    kind = kind or ("clip" if by_keys else "frame")
    return {
        "type": "atst",
        "kind": kind,
        "size": SIZES[width],
        "taps": 2 if kind == "clip" else 1,
        "win_length": file.setting("win_length") or 1024,
    }


def _unused_token(atst: Settings, prefix: str) -> tuple[str, ...]:
    return (f"{prefix}cls_token",) if atst["kind"] == "frame" else ()


def _sed_weights(file: Checkpoint, role: str) -> dict[str, Tensor]:
    return file.tensors(f"sed_{role}") or file.tensors("state_dict", f"sed_{role}.")


def _any_role(file: Checkpoint) -> dict[str, Tensor]:
    return _sed_weights(file, "student") or _sed_weights(file, "teacher")


def _detector(file: Checkpoint, choices: Choices) -> Layout:
    """DESED_task's CRNN, and its descendants in RCT, ATST-RCT and ATST-SED."""
    if not (either := _any_role(file)):
        weights = file.tensors("state_dict") or file.tensors()
    else:
        by_teacher = "atst_frame.atst." in keys.atst_prefixes(either)  # as ATST-SED predicts
        role = choices.role or ("teacher" if by_teacher else "student")
        if not (weights := _sed_weights(file, role)):
            raise InputError(f"{file.path}: holds no {role}. Pass the other as --weights.")
        stray = file.tensors("state_dict") if not file.tensors(f"sed_{role}") else {}
        known = "sed_student.", "sed_teacher.", "mel_spec."
        weights |= {key: value for key, value in stray.items() if not key.startswith(known)}
    prefix = next((p for p in ("atst_frame.atst.", "encoder.encoder.") if _has(weights, p)), None)
    cnn = keys.crnn_settings(weights)
    cnn |= {own: v for own, stored in FRONT_END.items() if (v := file.setting("feats", stored))}
    atst: Settings = {}
    if prefix is None:
        if "cat_tf.weight" in weights:
            raise InputError(
                f"{file.path}: needs embeddings from another model, such as BEATs, that it does "
                "not hold. Import a checkpoint that was trained without them."
            )
        if cnn["gate"] == "glu" and not choices.scaling:
            raise InputError(
                f"{file.path}: does not say how its input was scaled. Pass --scaling unit if it "
                "was trained with DESED_task before April 2024, and --scaling signed if later."
            )
        name = "DESED_task's CRNN" if cnn["gate"] == "glu" else "RCT's CRNN"
        encoder = cnn | {"scaling": choices.scaling or "unit"}
    elif prefix == "atst_frame.atst.":
        name, atst = "ATST-SED", _atst(file, weights, prefix, "frame")
        cnn |= {"scaling": choices.scaling or "unit"}
        encoder = {"type": "fusion", "cnn": cnn, "pretrained": atst | {"scaling": "fixed_clamped"}}
        encoder["project"] = len(weights.get("cat_tf.weight", range(128)))
    else:
        # ATST-RCT's code gives each branch the other's scaling, and its weights expect that.
        name, atst = "ATST-RCT", _atst(file, weights, prefix, choices.kind)
        cnn |= {"mel_hop": 160, "scaling": choices.scaling or "fixed"}
        encoder = {"type": "fusion", "cnn": cnn, "pretrained": atst | {"scaling": "unit"}}

    def key(own: str) -> str:
        if own.startswith("head."):
            return keys.head_key(own.removeprefix("head."))
        if own.startswith("encoder.project."):
            return own.replace("encoder.project", "cat_tf")
        if own.startswith("encoder.pretrained."):
            return keys.atst_key(own.removeprefix("encoder.pretrained."), prefix or "", weights)
        return keys.crnn_key(own.removeprefix("encoder.").removeprefix("cnn."), cnn["gate"])

    ignored = _unused_token(atst, prefix) if prefix else ()
    return Layout(name, weights, encoder, key, keys.head_settings(weights), "dense.weight", ignored)


def _has(weights: dict[str, Tensor], prefix: str) -> bool:
    return prefix in keys.atst_prefixes(weights)


def _encoder(
    name: str, file: Checkpoint, weights: dict[str, Tensor], prefix: str, choices: Choices
) -> Layout:
    atst = _atst(file, weights, prefix, choices.kind) | {"scaling": choices.scaling or "fixed"}

    def key(own: str) -> str:
        if own.startswith("head.dense."):
            return own.replace("head.dense", "strong_head")
        return keys.atst_key(own.removeprefix("encoder."), prefix, weights)

    return Layout(name, weights, atst, key, ignored=_unused_token(atst, prefix))


def find_layout(file: Checkpoint, choices: Choices) -> Layout:
    flat = file.tensors("state_dict") or file.tensors()
    if any("cnn.cnn." in key for key in flat | _any_role(file)):
        return _detector(file, choices)
    if _has(flat, "model.atst."):
        given = Choices(choices.scaling or "fixed_clamped", kind="frame")
        found = _encoder("PretrainedSED", file, flat, "model.atst.", given)
        found = replace(found, ignored=(*found.ignored, "weak_head."))
        if "strong_head.weight" not in flat:
            return found
        head = {"type": "detection", "rnn_layers": 0, "dropout": 0.0, "pooling": "linear_softmax"}
        return replace(found, head=head, output="strong_head.weight")
    if legacy := file.tensors(choices.role or "teacher"):
        legacy = {key.removeprefix("module."): value for key, value in legacy.items()}
        if _has(legacy, "backbone."):
            found = _encoder("audiossl (legacy)", file, legacy, "backbone.", choices)
            heads = tuple(key for key in legacy if not key.startswith("backbone."))
            return replace(found, ignored=found.ignored + heads)
    for prefix, beside in AUDIOSSL.items():
        if choices.role == "student" and prefix.startswith("model."):
            prefix = "model.student.encoder."
            beside = "model.teacher.", "model.student.projector.", "model.student.predictor."
        if _has(flat, prefix):
            found = _encoder("audiossl", file, flat, prefix, choices)
            return replace(found, ignored=found.ignored + beside)
    raise InputError(
        f"{file.path}: has none of the layouts of DESED_task, RCT, ATST-RCT, audiossl, ATST-SED "
        f"or PretrainedSED. Its keys are: {some(flat or file.content) or 'none'}."
    )
