"""The Audio Teacher-Student Transformer (Li and Li, 2022; Li, Shao and Li, 2023)."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Annotated, Any, Literal

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeInt, PositiveInt
from timm.models.vision_transformer import Block
from torch import Tensor, nn

from sedkit.core.errors import InputError
from sedkit.models.encoders import Encoder
from sedkit.models.features import is_hidden
from sedkit.models.frontend import Mel, Scaling, scaled_decibels
from sedkit.models.pieces import in_pieces

SIZES = {"tiny": (128, 4), "small": (384, 12), "base": (768, 12)}  # width and blocks
HEAD_WIDTH = 64
BANDS, PATCH, MAX_TOKENS = 64, 4, 250
KEPT = 17  # a block keeps about this many copies of its input for the backward pass


def _sinusoids(rows: int, width: int) -> Tensor:
    angles = torch.arange(rows)[:, None] * torch.logspace(0, -2, width // 2)
    return torch.cat([angles.sin(), angles.cos()], 1)


class AtstEncoder(Encoder):
    """One token for every 40 ms. The output is the mean of the last `taps` blocks, each after the
    final norm, without ATST-Clip's class token.

    Only the last `tuned_blocks` blocks and the final norm learn; 0 freezes the norm too.
    """

    sample_rate, hop, max_samples = 16000, 160 * PATCH, 160 * PATCH * MAX_TOKENS
    free = frozenset({"tuned_blocks", "taps", "drop_path"})

    def __init__(
        self,
        *,
        kind: Literal["clip", "frame"] = "clip",
        size: Literal["tiny", "small", "base"] = "tiny",
        scaling: Scaling = "fixed",
        win_length: Annotated[int, Field(gt=0, le=1024)] = 1024,
        taps: PositiveInt = 2,
        tuned_blocks: NonNegativeInt | Literal["all"] = "all",
        drop_path: Annotated[float, Field(ge=0, lt=1)] = 0.0,
    ) -> None:
        super().__init__()
        self.dim, depth = SIZES[size]
        if taps > depth:
            raise InputError(f"encoder.taps: ATST {size} has {depth} blocks. Give at most that.")
        self.scaling, self.taps = scaling, taps
        window = torch.hann_window(win_length)
        self.mel = Mel(self.sample_rate, 1024, 160, BANDS, window, power=True, low=60, high=7800)
        self.patch_embed = nn.Linear(BANDS * PATCH, self.dim)
        self.pos_embed = nn.Parameter(torch.empty(1, 1 + MAX_TOKENS, self.dim))
        self.mask_embed = nn.Parameter(torch.empty(1, 1, self.dim))
        self.cls_token = nn.Parameter(torch.empty(1, 1, self.dim)) if kind == "clip" else None
        norm = partial(nn.LayerNorm, eps=1e-6)
        self.blocks = nn.ModuleList(
            Block(self.dim, self.dim // HEAD_WIDTH, drop_path=float(rate), norm_layer=norm)  # type: ignore[arg-type]
            for rate in torch.linspace(0, drop_path, depth)
        )
        self.norm = norm(self.dim)
        for name, parameter in self.named_parameters():
            if parameter.ndim > 1:
                nn.init.normal_(parameter, std=0.02)
            elif name.endswith("bias"):
                nn.init.zeros_(parameter)
        if size == "tiny":  # a short run has no time to learn which positions are neighbours
            self.pos_embed.data[0] = 0.1 * _sinusoids(1 + MAX_TOKENS, self.dim)

        self.frozen_blocks = None if tuned_blocks == "all" else max(0, depth - tuned_blocks)
        self.fixed = tuned_blocks == 0
        if self.frozen_blocks is not None:
            self.requires_grad_(False)
            self.blocks[self.frozen_blocks :].requires_grad_(True)
            self.norm.requires_grad_(not self.fixed)
        self.train()

    def train(self, mode: bool = True) -> "AtstEncoder":
        super().train(mode)
        self.blocks[: self.frozen_blocks or 0].eval()
        return self

    def layers(self) -> Iterator[list[nn.Parameter]]:
        for module in (self.norm, *reversed(self.blocks)):
            yield list(module.parameters())
        yield [*self.patch_embed.parameters(), *self.parameters(recurse=False)]

    def frames(self, samples: int) -> int:
        return (samples + self.mel.hop) // self.hop

    def front(self, audio: Tensor) -> Tensor:
        return self.mel(audio)

    def scaled(self, spectra: Tensor) -> Tensor:
        return scaled_decibels(spectra.square(), self.scaling)

    def embed(self, scaled: Tensor, masked: Tensor | None = None) -> Tensor:
        """Tokens for scaled spectra. `masked` (batch, token) hides patches."""
        count = scaled.shape[1] // PATCH
        patches = scaled[:, : count * PATCH].unflatten(1, (count, PATCH)).mT.flatten(2)
        x = self.patch_embed(patches)
        if masked is not None:
            x = torch.where(masked[..., None], self.mask_embed, x)
        x = x + self.pos_embed[:, 1 : 1 + count]
        if self.cls_token is None:
            return x
        return torch.cat([(self.cls_token + self.pos_embed[:, :1]).expand(x.shape[0], 1, -1), x], 1)

    def _through(
        self, blocks: Sequence[Any], x: Tensor, keep: int, present: Tensor | None = None
    ) -> list[Tensor]:
        """The last `keep` of x and the blocks' outputs. `present` is false for padding tokens."""
        if present is not None:
            present = F.pad(present, (x.shape[1] - present.shape[1], 0), value=True)[:, None, None]
        # Without AMX, a CPU's fused attention is slower in bfloat16 than three plain operations.
        # Those round the logits, so only training takes them.
        rounded = self.training and self.compute_dtype == torch.bfloat16 and present is None
        plain = rounded and x.is_cpu and not torch.cpu._is_amx_tile_supported()
        states = [x]
        with self.autocast(x):
            for block in blocks:
                block.attn.fused_attn = not plain
                states = [*states, block(states[-1], attn_mask=present)][-keep:]
        return states

    def _bytes(self, tokens: int, blocks: int) -> int:
        return 4 * KEPT * tokens * self.dim * max(1, blocks)

    def _output(self, states: Sequence[Tensor]) -> Tensor:
        mean = torch.stack([self.norm(state) for state in states[-self.taps :]]).mean(0)
        return mean if self.cls_token is None else mean[:, 1:]

    @torch.no_grad()
    def frozen(self, features: Tensor) -> Tensor:
        if self.frozen_blocks is None or is_hidden(features):
            return features
        blocks = list(self.blocks)[: self.frozen_blocks]
        keep = max(1, self.taps - (len(self.blocks) - len(blocks)))

        def run(spectra: Tensor) -> Tensor:
            states = self._through(blocks, self.embed(self.scaled(spectra)), keep)
            return torch.stack([self._output(states)] if self.fixed else states, 2)

        return in_pieces(run, self._bytes(features.shape[1] // PATCH, 8), features)

    def body(self, features: Tensor) -> Tensor:
        features = self.frozen(features)
        if self.fixed:
            return features[:, :, 0]
        blocks, hidden = list(self.blocks)[self.frozen_blocks or 0 :], is_hidden(features)

        def run(part: Tensor) -> Tensor:
            *earlier, x = part.unbind(2) if hidden else [self.embed(self.scaled(part))]
            return self._output([*earlier, *self._through(blocks, x, self.taps)])

        tokens = features.shape[1] // (1 if hidden else PATCH)
        return in_pieces(run, self._bytes(tokens, len(blocks)), features)

    def pretext(
        self, scaled: Tensor, present: Tensor | None, chosen: Tensor | None, hide: bool = False
    ) -> Tensor:
        """What pretraining compares, after the last block: the tokens that are `chosen`
        (batch, token), as rows, or else the class tokens. With `hide`, their patches are unseen."""

        def run(scaled: Tensor, present: Tensor | None, chosen: Tensor | None) -> Tensor:
            tokens = self.embed(scaled, chosen if hide else None)
            (x,) = self._through(list(self.blocks), tokens, 1, present)
            return self.norm(x[:, 0] if chosen is None else x[chosen])

        row_bytes = self._bytes(scaled.shape[1] // PATCH, len(self.blocks))
        return in_pieces(run, row_bytes, scaled, present, chosen)

    def summary(self, features: Tensor) -> Tensor:
        """As in audiossl: every block's mean token and, for ATST-Clip, its class token."""
        x = self.embed(self.scaled(features))
        states = self.norm(torch.stack(self._through(list(self.blocks), x, len(self.blocks)), 2))
        if self.cls_token is None:
            return states.mean(1).flatten(1)
        return torch.cat([states[:, 0], states[:, 1:].mean(1)], 1).flatten(1)
