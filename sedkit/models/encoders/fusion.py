"""A CNN beside a pretrained encoder, as in ATST-CRNN and ATST-SED."""

from collections.abc import Iterator
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from sedkit.core.errors import InputError
from sedkit.core.parts import Settings
from sedkit.models.encoders import ENCODERS, Encoder
from sedkit.models.features import Features, is_hidden, pooled

BRANCHES = ("cnn", "pretrained")
Chance = Annotated[float, Field(ge=0, lt=1)]


class FusionEncoder(Encoder):
    """The pretrained branch is averaged to the CNN's frames, and the two are concatenated.

    `reduce` first maps the pretrained branch to that many values, after `dropout`, and
    `branch_dropout` is the chance that training hides it for a whole clip. `project` maps the
    concatenation linearly.
    """

    free = frozenset({"freeze_cnn", "dropout", "branch_dropout", *BRANCHES})

    def __init__(
        self,
        *,
        cnn: Settings = {"type": "crnn", "mel_hop": 160},  # noqa: B006
        pretrained: Settings = {"type": "atst"},  # noqa: B006
        freeze_cnn: bool = False,
        reduce: PositiveInt | None = None,
        dropout: Chance = 0.0,
        branch_dropout: Chance = 0.0,
        project: PositiveInt | None = None,
    ) -> None:
        super().__init__()
        self.cnn, self.pretrained = ENCODERS.build(cnn), ENCODERS.build(pretrained)
        if self.cnn.sample_rate != self.pretrained.sample_rate:
            raise InputError(
                f"encoder.cnn.sample_rate: the pretrained branch needs "
                f"{self.pretrained.sample_rate}, not {self.cnn.sample_rate}."
            )
        self.sample_rate, self.hop = self.cnn.sample_rate, self.cnn.hop
        self.max_samples, self.fixed = self.pretrained.max_samples, self.pretrained.fixed
        self.freeze_cnn, self.branch_dropout = freeze_cnn, branch_dropout
        if freeze_cnn:
            self.cnn.requires_grad_(False).eval()
        self.dropout = nn.Dropout1d(dropout)
        self.reduce: nn.Module = nn.Identity()
        if reduce:
            self.reduce = nn.Sequential(
                nn.Linear(self.pretrained.dim, reduce), nn.LayerNorm(reduce), nn.ReLU()
            )
        joined = self.cnn.dim + (reduce or self.pretrained.dim)
        self.project = nn.Linear(joined, project) if project else nn.Identity()
        self.dim = project or joined

    @classmethod
    def resolved(cls, settings: Settings, sample_rate: int, event_length: float | None) -> Settings:
        settings = ENCODERS.complete(settings)
        for name in reversed(BRANCHES):
            branch = settings[name]
            branch = ENCODERS.find(branch).resolved(branch, sample_rate, event_length)
            settings[name] = ENCODERS.complete(branch)
            sample_rate = ENCODERS.find(branch).rate_of(settings[name])
        return settings

    def train(self, mode: bool = True) -> "FusionEncoder":
        super().train(mode)
        self.cnn.train(mode and not self.freeze_cnn)
        return self

    def layers(self) -> Iterator[list[nn.Parameter]]:
        return self.pretrained.layers()

    def frames(self, samples: int) -> int:
        return self.cnn.frames(samples)

    def front(self, audio: Tensor) -> tuple[Tensor, Tensor]:
        return self.cnn.front(audio), self.pretrained.front(audio)

    @torch.no_grad()
    def frozen(self, features: Features) -> tuple[Tensor, Tensor]:
        local, other = features
        if self.freeze_cnn and not is_hidden(local):
            local = self.cnn.body(local)[:, :, None]
        return local, self.pretrained.frozen(other)

    def body(self, features: Features) -> Tensor:
        local, other = self.frozen(features)
        local = local[:, :, 0] if self.freeze_cnn else self.cnn.body(local)
        other = self.reduce(self.dropout(self.pretrained.body(other).mT).mT)
        if self.training and self.branch_dropout:
            other = other * (torch.rand_like(other[:, :1, :1]) >= self.branch_dropout)
        if other.shape[1] != local.shape[1]:
            other = pooled(other.mT, local.shape[1]).mT
        return self.project(torch.cat([local, other], 2))
