"""The post-processing that a model stores."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat

from sedkit.core.errors import InputError, choices, some
from sedkit.core.events import Events
from sedkit.core.scores import Scores, Threshold
from sedkit.postprocess.boxes import boxes
from sedkit.postprocess.filters import gate, lift, median_filter, soften

Value = TypeVar("Value")
Length = Annotated[int, Field(ge=1, le=10_000)]
Reach = Annotated[int, Field(ge=0, le=1_000_000)]
Level = Annotated[float, Field(ge=0, le=1)]
Limit = PositiveFloat | None
Step = tuple[Any, ...]


def of_class(setting: Value | Mapping[str, Value], name: str) -> Value:
    return setting[name] if isinstance(setting, Mapping) else setting


class PostProcessing(BaseModel):
    """The steps apply in this order. Each setting is one value, or one for every class by name."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    temperature: PositiveFloat | dict[str, PositiveFloat] = 1.0
    gate: Reach | dict[str, Reach] = 0
    """How many frames to each side count as context; 0 is no gating."""
    median: Length | dict[str, Length] = 7
    """In frames."""
    lift: Reach | dict[str, Reach] = 0
    """How many frames to each side are searched for a peak to rise to; 0 is no lifting."""
    csebb: Reach | dict[str, Reach] = 0
    """Half the length of cSEBB's step filter, in frames; 0 is no cSEBB."""
    merge_abs: Limit | dict[str, Limit] = None
    merge_rel: Limit | dict[str, Limit] = 2.0
    """cSEBB joins boxes if the dip between them is under both limits; None is no limit."""
    threshold: Level | dict[str, Level] = 0.5

    def check_classes(self, classes: Sequence[str]) -> None:
        for key, setting in self:
            if not isinstance(setting, dict):
                continue
            for name in sorted(setting.keys() - set(classes)):
                raise InputError(
                    f"postprocess.{key}: '{name}' is no class. {choices(name, classes)}"
                )
            if missing := [name for name in classes if name not in setting]:
                raise InputError(f"postprocess.{key}: has no value for {some(missing)}. Add them.")

    @classmethod
    def join(cls, classes: Mapping[str, "PostProcessing"]) -> "PostProcessing":
        """From each class's own settings. Of the optional steps, shared ones are stored once."""
        joined = {}
        for key in cls.model_fields:
            values = {name: of_class(getattr(own, key), name) for name, own in classes.items()}
            first, *others = set(values.values())
            joined[key] = values if others or key in ("median", "threshold") else first
        return cls(**joined)

    def for_class(self, name: str) -> "PostProcessing":
        return self.model_copy(update={key: of_class(setting, name) for key, setting in self})

    def steps(self, name: str) -> list[Step]:
        """One class's filters, each with the arguments that follow the column and clip starts."""
        own = dict(self.for_class(name))
        return [
            (soften, own["temperature"]),
            (gate, own["gate"]),
            (median_filter, own["median"]),
            (lift, own["lift"]),
            (boxes, own["csebb"], own["merge_abs"], own["merge_rel"]),
        ]

    def apply(self, raw: Scores) -> Scores:
        self.check_classes(raw.classes)
        values = np.empty_like(raw.values)
        for index, (name, column) in enumerate(raw.columns()):
            for function, *arguments in self.steps(name):
                column = function(column, raw.starts, *arguments)
            values[:, index] = column
        return raw.with_values(values)

    def context(self, frame_seconds: float) -> int | None:
        """How many frames to each side can affect a frame's result; None if there is no limit.

        Every length is set in frames, so the answer is the same for any `frame_seconds`.
        """
        gate, median, lift, csebb = (
            max(setting.values()) if isinstance(setting, dict) else setting
            for setting in (self.gate, self.median, self.lift, self.csebb)
        )
        return None if csebb else gate + median // 2 + lift

    def events(self, raw: Scores, threshold: Threshold | None = None) -> Events:
        return self.apply(raw).to_events(self.threshold if threshold is None else threshold)
