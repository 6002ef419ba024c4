"""Choosing an ensemble's members and weights on development data."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sedkit.core.errors import InputError, log, some
from sedkit.core.events import Events, encode
from sedkit.core.files import PathLike
from sedkit.core.ids import match_ids
from sedkit.core.scores import Scores
from sedkit.formats.labels import class_key
from sedkit.inference.development import read_probabilities, truth_for
from sedkit.postprocess.mixing import mix, on_frames
from sedkit.postprocess.tuning import check_choices, quick_figure

MOST_CELLS = 500_000  # frames times classes that weights are learned from
LEAST_WEIGHT = 0.01


@dataclass(frozen=True)
class Plan:
    """The keywords of `ensemble` that say how it is fitted."""

    audio: PathLike | None
    labels: PathLike | None
    scores: list[Scores | PathLike]
    weights: str | Sequence[float]
    select: bool
    method: str | None
    metric: str
    skip_missing: bool

    def check(self, members: int) -> None:
        check_choices(self.method, self.metric)
        if members < 2:
            raise InputError("Give two members or more, or a run folder with --average.")
        if isinstance(self.weights, str):
            valid = self.weights in ("mean", "learned")
        else:
            valid = len(self.weights) == members and all(0 < w < math.inf for w in self.weights)
        if not valid:
            raise InputError(f"--weights takes mean, learned, or {members} numbers above 0.")
        fits = self.learns or self.select or self.method or self.metric != "psds1"
        if self.labels is None and (fits or self.audio or self.scores):
            raise InputError("These options need development data. Pass --labels as well.")
        if self.scores and (self.audio or len(self.scores) != members):
            raise InputError(f"Give --scores once for each of the {members} members, or --audio.")

    @property
    def learns(self) -> bool:
        return isinstance(self.weights, str) and self.weights == "learned"

    def given_weights(self, members: int) -> np.ndarray:
        return np.ones(members) if isinstance(self.weights, str) else np.array(self.weights, float)

    def stored_development(self, parts: list[Scores] | None = None) -> tuple[list[Scores], Events]:
        assert self.labels is not None
        parts = parts or read_members(self.scores)
        return parts, truth_for(parts[0], self.labels, self.skip_missing)


def check_classes(names: Sequence[object], classes: Sequence[Sequence[str]]) -> None:
    for name, own in zip(names, classes, strict=True):
        if odd := sorted(set(own) ^ set(classes[0])):
            raise InputError(
                f"Only one of {names[0]} and {name} has {some(odd)}. "
                "Give members with the same classes, in any order."
            )


def read_members(sources: Sequence[Scores | PathLike]) -> list[Scores]:
    """Each one's scores, with the clips of the first in its order."""
    parts = [read_probabilities(source) for source in sources]
    first = parts[0]
    spelt = {class_key(name): name for name in first.classes}
    for index, part in enumerate(parts):
        names = (n if n in first.classes else spelt.get(class_key(n), n) for n in part.classes)
        parts[index] = replace(part, classes=tuple(names))
    check_classes(sources, [part.classes for part in parts])
    for index, (source, part) in enumerate(zip(sources, parts, strict=True)):
        partner = match_ids(first.clips, part.clips)
        if odd := sorted({*first.clips} - {*partner} | {*part.clips} - {*partner.values()}):
            raise InputError(
                f"Only one of {sources[0]} and {source} has scores for {some(odd)}. "
                "Predict the same recordings with every member."
            )
        if tuple(partner.values()) != part.clips:
            part = Scores.from_clips(part.classes, {c: part[partner[c]] for c in first.clips})
        for clip in np.flatnonzero(abs(part.ends - first.ends) > 1)[:1]:
            raise InputError(
                f"{first.clips[clip]}: lasts {first.ends[clip]:g} s in {sources[0]}, but "
                f"{part.ends[clip]:g} s in {source}. Predict the same recordings with every member."
            )
        parts[index] = replace(part, clips=first.clips)
    return parts


def combine(parts: Sequence[Scores], weights: np.ndarray, steps: Sequence[float]) -> Scores:
    """The mean of the parts that have a weight, on the frames with the shortest step."""
    order = [i for i in np.argsort(steps, kind="stable") if weights[i]]
    return mix(((parts[i], weights[i]) for i in order), parts[0].classes)


def select_greedily(count: int, figure: Callable[[np.ndarray], float]) -> np.ndarray:
    """A mask of members: from the best one down, each is kept if it raises the figure."""
    alone = np.eye(count, dtype=bool)
    figures = np.array([figure(mask) for mask in alone])
    first, *others = np.argsort(-figures, kind="stable")
    kept, best = alone[first], figures[first]
    for index in others:
        if (joined := figure(kept | alone[index])) > best:
            kept, best = kept | alone[index], joined
    return kept


def learn_weights(parts: Sequence[Scores], truth: Events) -> np.ndarray:
    """The weights under which the labels of the first part's frames are likeliest.

    Unlike PSDS, this loss is smooth and convex, so a small set cannot mislead it much.
    """
    from scipy.optimize import minimize

    like = parts[0]
    partner = match_ids(truth.clips, like.clips)
    active, counted = np.zeros((2, *like.values.shape), bool)
    starts = dict(zip(like.clips, like.starts.tolist(), strict=False))
    for clip, events in truth.by_clip().items():
        edges, first = like[partner[clip]][0], starts[partner[clip]]
        middles = (edges[1:] + edges[:-1]) / 2
        counted[first : first + len(middles), encode(truth.classes, like.classes)] = True
        for event in events:
            on, off = first + middles.searchsorted([event.onset, event.offset])
            active[on:off, like.classes.index(event.label)] = True
    cells = np.flatnonzero(counted)
    if len(cells) > MOST_CELLS:
        cells = np.random.default_rng(0).choice(cells, MOST_CELLS)
    given = np.array([on_frames(part, like).flat[cells] for part in parts], float)
    likelihoods = np.where(active.flat[cells], given, 1 - given) + 1e-6
    scale = len(cells) / max(1, int(active.flat[cells].sum()))

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        # The sum of the weights acts as a Lagrange term: at the minimum it is 1.
        mixed = weights @ likelihoods
        gradient = 1 - likelihoods @ (1 / mixed) / len(cells)
        return scale * (weights.sum() - 1 - np.log(mixed).mean()), scale * gradient

    equal, bounds = np.full(len(parts), 1 / len(parts)), [(LEAST_WEIGHT / len(parts), 1)]
    return minimize(loss, equal, jac=True, bounds=bounds * len(parts)).x


def fit_weights(
    plan: Plan, parts: Sequence[Scores], truth: Events, steps: Sequence[float]
) -> np.ndarray:
    """Weights that sum to 1. A member that is not selected has 0."""
    weights = plan.given_weights(len(parts))
    if plan.select:
        weights *= select_greedily(
            len(parts),
            lambda mask: quick_figure(combine(parts, weights * mask, steps), truth, plan.metric),
        )
    if plan.learns and len(kept := np.flatnonzero(weights)) > 1:
        weights[kept] = learn_weights([parts[i] for i in kept.tolist()], truth)
    return weights / weights.sum()


def announce(names: Sequence[object], weights: np.ndarray) -> None:
    for name, weight in zip(names, weights / weights.sum(), strict=True):
        log.info(f"{name}: weight {weight:.3f}" if weight else f"{name}: not selected")
