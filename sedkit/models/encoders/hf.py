"""Audio encoders from the Hugging Face hub, or from a folder in its format."""

import inspect
import itertools
import json
import math
import operator
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from sedkit.core.errors import InputError
from sedkit.core.parts import Settings
from sedkit.models.encoders import ENCODERS, Encoder
from sedkit.models.features import is_hidden
from sedkit.models.frontend import Mel
from sedkit.models.pieces import in_pieces

try:
    import transformers
except ImportError as error:
    raise InputError(
        "Hugging Face encoders need transformers: pip install 'sedkit[hf]'."
    ) from error

KEPT = 20  # a block keeps about this many copies of its input for the backward pass
KALDI_HOP = 160  # samples between the spectra of the extractors that do not state their hop


@contextmanager
def _hub(name: str) -> Iterator[None]:
    """Without the reports on parts that are not used, such as a decoder."""
    logging = transformers.utils.logging
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except (OSError, ValueError) as error:
        raise InputError(
            f"{name}: cannot be loaded as a Hugging Face audio model "
            f"({str(error).splitlines()[0].rstrip('.')}). Check the name and the connection, or "
            "give a folder that holds the model."
        ) from error
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()


def _without_decoder(model: Any) -> Any:
    return model.get_encoder() if model.config.is_encoder_decoder else model


def _hidden(output: Tensor | tuple[Tensor, ...]) -> Tensor:
    return output[0] if isinstance(output, tuple) else output


class _Passing(nn.Module):
    """Stands where no block is frozen, so that the blocks' input can be read."""

    def forward(self, x: Tensor, *_: object, **__: object) -> Tensor:
        return x


class HfEncoder(Encoder):
    """The outputs of the blocks in `taps` (from 1; by default the last), each normalised, side by
    side, and averaged over `pool` of the model's frames. Later blocks are left out.

    The last `tuned_blocks` of the rest learn. `config` and `extractor` are the model's two JSON
    files. Training fills them in from `name`, so a saved model needs no hub.
    """

    free = frozenset({"tuned_blocks", "pool"})

    def __init__(
        self,
        *,
        name: str = "openai/whisper-tiny",
        taps: tuple[PositiveInt, ...] = (),
        pool: PositiveInt = 1,
        tuned_blocks: NonNegativeInt = 0,
        config: dict[str, Any] | None = None,
        extractor: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        if config is None or extractor is None:
            config, extractor = self._description(name)
        self.name, self.pool, self.fixed = name, pool, tuned_blocks == 0
        with _hub(name):
            stock = transformers.AutoModel.from_config(
                transformers.AutoConfig.for_model(**config), dtype=torch.float32
            )
        self.model = _without_decoder(stock).requires_grad_(False)
        self._set_front(extractor)

        depth = self.model.config.num_hidden_layers
        self.path, blocks = [
            (path, module)
            for path, module in self.model.named_modules()
            if isinstance(module, nn.ModuleList) and len(module) == depth
        ][-1]
        self.taps = sorted(set(taps or [depth]))
        if self.taps[-1] > depth:
            raise InputError(f"encoder.taps: {name} has {depth} blocks. Give at most that.")
        positional = any("position" in p for p in inspect.signature(blocks[0].forward).parameters)
        if tuned_blocks and (positional or hasattr(self.model.config, "time_stride")):
            raise InputError(f"encoder.tuned_blocks: {name} can only be used frozen. Give 0.")
        self.first_tuned = max(0, self.taps[-1] - tuned_blocks)
        self.tuned = blocks[self.first_tuned : self.taps[-1]].requires_grad_(True)
        del blocks[self.first_tuned :]
        if not self.first_tuned:
            blocks.append(_Passing())
        self.dim = len(self.taps) * self.model.config.hidden_size
        self.train()

    def _set_front(self, settings: dict[str, Any]) -> None:
        config = self.model.config
        self.sample_rate = settings["sampling_rate"]
        self.extractor = getattr(transformers, settings["feature_extractor_type"])(**settings)
        if config.model_type == "whisper":
            n_fft, hop, bands = settings["n_fft"], settings["hop_length"], settings["feature_size"]
            window, bank = torch.hann_window(n_fft), torch.tensor(self.extractor.mel_filters)
            self.mel = Mel(self.sample_rate, n_fft, hop, bands, window, True, bank=bank.float())
            self.stride, self.max_samples = 2 * hop, 2 * hop * config.max_source_positions
        elif hasattr(config, "conv_stride"):
            self.stride = math.prod(config.conv_stride)
        elif hasattr(config, "time_stride"):
            self.stride = KALDI_HOP * config.time_stride
            self.max_samples = KALDI_HOP * config.max_length
        elif "stride" in settings:
            self.stride = KALDI_HOP * settings["stride"]
        else:
            raise InputError(
                f"{self.name}: models of type {config.model_type} do not state their frame rate. "
                "Wrap it in an encoder of your own."
            )
        self.hop = self.stride * self.pool

    @staticmethod
    def _description(name: str) -> tuple[dict[str, Any], dict[str, Any]]:
        with _hub(name):
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            extractor = transformers.AutoFeatureExtractor.from_pretrained(
                name, trust_remote_code=False
            )
        return json.loads(config.to_json_string()), json.loads(extractor.to_json_string())

    @classmethod
    def resolved(cls, settings: Settings, sample_rate: int, event_length: float | None) -> Settings:
        settings = ENCODERS.complete(settings)
        if settings["config"] is None or settings["extractor"] is None:
            settings["config"], settings["extractor"] = cls._description(settings["name"])
        return settings

    @classmethod
    def rate_of(cls, settings: Settings) -> int:
        return settings["extractor"]["sampling_rate"]

    def fetch_weights(self) -> str:
        with _hub(self.name):
            stock = transformers.AutoModel.from_pretrained(self.name, trust_remote_code=False)
        weights = _without_decoder(stock).state_dict()
        self.model.load_state_dict({key: weights[key] for key in self.model.state_dict()})
        for number, block in enumerate(self.tuned, self.first_tuned):
            block.load_state_dict(
                {key: weights[f"{self.path}.{number}.{key}"] for key in block.state_dict()}
            )
        return self.name

    def train(self, mode: bool = True) -> "HfEncoder":
        super().train(mode)
        self.model.eval()
        return self

    def layers(self) -> Iterator[list[nn.Parameter]]:
        return (list(block.parameters()) for block in reversed(self.tuned))

    def front(self, audio: Tensor) -> Tensor:
        return self.mel(audio) if hasattr(self, "mel") else audio

    def _run_whisper(self, spectra: Tensor) -> None:
        """Its stock encoder insists on 30 s. Here the position embeddings are cut instead."""
        model, even = self.model, (spectra.shape[1] - 1) // 2 * 2
        log = spectra[:, :even].square().clamp_min(1e-10).log10()
        x = (torch.maximum(log, log.amax((1, 2), keepdim=True) - 8).mT + 4) / 4
        x = F.gelu(model.conv2(F.gelu(model.conv1(x)))).mT
        x = (x + model.embed_positions.weight[: x.shape[1]]).contiguous()
        for block in model.layers:
            x = _hidden(block(x, None))

    def _run_stock(self, audio: Tensor) -> None:
        config = self.model.config
        if hasattr(config, "conv_stride"):
            if self.extractor.do_normalize:
                audio = F.layer_norm(audio, audio.shape[1:], eps=1e-7)
            # Its convolutions are unpadded. This centres a token on each stride.
            strides = itertools.accumulate([1, *config.conv_stride[:-1]], operator.mul)
            reach = sum((k - 1) * s for k, s in zip(config.conv_kernel, strides, strict=True))
            extra = reach + 1 - self.stride
            self.model(F.pad(audio, (extra // 2, extra - extra // 2)))
        else:
            clips = list(audio.cpu().numpy())
            inputs = self.extractor(clips, sampling_rate=self.sample_rate, return_tensors="pt")
            self.model(inputs[self.model.main_input_name].to(audio.device))

    def _output(self, states: Tensor, frames: int) -> Tensor:
        """Tapped states (batch, token, tap, dim) as that many frames."""
        config = self.model.config
        states = F.layer_norm(states, states.shape[-1:])
        if hasattr(config, "time_stride"):  # two class tokens, then a grid of band by time
            bands = (config.num_mel_bins - config.patch_size) // config.frequency_stride + 1
            states = states[:, 2:].unflatten(1, (bands, -1)).mean(1)
        # Some extractors lose a token at the end, and others pad to a fixed length.
        index = torch.arange(frames * self.pool, device=states.device)
        states = states[:, index.clamp(max=states.shape[1] - 1)]
        return states.unflatten(1, (frames, self.pool)).mean(2)

    def _early_states(self, features: Tensor) -> Tensor:
        """The tapped frozen blocks' outputs, and last the tuned blocks' input if there are any."""
        blocks, states = self.model.get_submodule(self.path), []
        wanted = [tap for tap in self.taps if tap < self.first_tuned] + [len(blocks)]
        with ExitStack() as hooks, self.autocast(features), torch.no_grad():
            for tap in wanted:
                hook = blocks[tap - 1].register_forward_hook(
                    lambda _, __, output: states.append(_hidden(output).float())
                )
                hooks.callback(hook.remove)
            (self._run_whisper if hasattr(self, "mel") else self._run_stock)(features)
        return torch.stack(states, 2)

    def _bytes(self, tokens: int, blocks: int) -> int:
        return 4 * KEPT * tokens * self.model.config.hidden_size * blocks

    @torch.no_grad()
    def frozen(self, features: Tensor) -> Tensor:
        if is_hidden(features):
            return features
        length = features.shape[1]
        frames = self.frames((length - 1) * self.mel.hop if hasattr(self, "mel") else length)

        def run(part: Tensor) -> Tensor:
            states = self._early_states(part)
            return self._output(states, frames) if self.fixed else states

        return in_pieces(run, self._bytes(frames * self.pool, 16), features)

    def body(self, features: Tensor) -> Tensor:
        states = self.frozen(features)
        if not self.fixed:
            states = in_pieces(self._tuned, self._bytes(states.shape[1], len(self.tuned)), states)
        return states.flatten(2)

    def _tuned(self, early: Tensor) -> Tensor:
        *states, x = early.unbind(2)
        states += [x] if self.first_tuned in self.taps else []
        with self.autocast(x):
            for tap, block in enumerate(self.tuned, self.first_tuned + 1):
                x = _hidden(block(x, None))
                states += [x.float()] if tap in self.taps else []
        return self._output(torch.stack(states, 2), x.shape[1] // self.pool)
