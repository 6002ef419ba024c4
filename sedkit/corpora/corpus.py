"""The sets of one training run, checked against each other."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median
from typing import Any

from sedkit.core.clips import Clip
from sedkit.core.errors import InputError, log, some
from sedkit.core.files import PathLike, fingerprint, stamp
from sedkit.corpora.holdout import hold_out
from sedkit.corpora.leaks import Recordings
from sedkit.corpora.sets import read_labelled, read_unlabelled
from sedkit.formats.labels import class_key

HOLDOUT = 0.15


@dataclass(frozen=True, kw_only=True)
class Data:
    """Where the data is. The fields are the command line's DATA options."""

    audio: PathLike | None = None
    labels: PathLike | None = None
    weak_audio: PathLike | None = None
    weak_labels: PathLike | None = None
    unlabelled: PathLike | None = None
    val_audio: PathLike | None = None
    val_labels: PathLike | None = None
    test_audio: PathLike | None = None
    """Only compared with the other sets, so that none of it is trained on."""
    skip_missing: bool = False

    def labelled(self, prefix: str) -> list[Clip]:
        """One labelled set. A table without a folder of its own refers to `audio`."""
        audio, labels = getattr(self, f"{prefix}audio"), getattr(self, f"{prefix}labels")
        option = "--" + prefix.replace("_", "-")
        if labels is None:
            if audio is not None and (prefix or not self.weak_labels or self.weak_audio):
                raise InputError(f"{option}audio needs {option}labels. Give both.")
            return []
        if not Path(labels).exists():
            raise InputError(f"{labels}: no such file or folder. Check {option}labels.")
        folder = labels if Path(labels).is_dir() else audio or self.audio
        if folder is None:
            raise InputError(f"{option}labels needs {option}audio. Give both.")
        return read_labelled(Path(folder), Path(labels), self.skip_missing)


@dataclass(frozen=True)
class Corpus:
    classes: tuple[str, ...]
    strong: list[Clip]
    weak: list[Clip]
    unlabelled: list[Clip]
    development: list[Clip]
    leaks: list[str]
    """The recordings that were given for two purposes, and are not used for the first."""
    soft: list[Clip] = field(default_factory=list)

    @property
    def training(self) -> dict[str, list[Clip]]:
        return {
            "strong": self.strong,
            "weak": self.weak,
            "unlabelled": self.unlabelled,
            "soft": self.soft,
        }

    def event_lengths(self) -> dict[str, list[float]]:
        """Seconds, by class, in the training set."""
        lengths: dict[str, list[float]] = {}
        for clip in self.strong:
            for event in clip.events or ():
                lengths.setdefault(event.label, []).append(event.offset - event.onset)
        return lengths

    def fingerprint(self) -> str:
        sets = [self.strong, self.weak, self.unlabelled, self.development]
        sets += [self.soft] if self.soft else []
        return fingerprint([[(stamp(c.path)[1:], c.id, c.events, c.tags) for c in s] for s in sets])

    def summary(self) -> str:
        lines = [f"{'set':<12} {'recordings':>10} {'hours':>8}"]
        for name, clips in {**self.training, "development": self.development}.items():
            hours = sum(clip.duration for clip in clips) / 3600
            lines.append(f"{name:<12} {len(clips):>10} {hours:>8.2f}")
        width, lengths = max(12, *map(len, self.classes)), self.event_lengths()
        lines += ["", f"{'class':<{width}} {'events':>10} {'median s':>8} {'weak clips':>10}"]
        for name in self.classes:
            typical = f"{median(lengths[name]):.2f}" if name in lengths else "-"
            tagged = sum(name in (clip.tags or ()) for clip in self.weak)
            lines.append(
                f"{name:<{width}} {len(lengths.get(name, ())):>10} {typical:>8} {tagged:>10}"
            )
        return "\n".join(lines)


def _without(clips: list[Clip], others: Recordings) -> tuple[list[Clip], list[str]]:
    """The clips that are not among the others, and a description of each one that is."""
    twins = [(clip, others.twin(clip)) for clip in clips]
    same = [f"{clip.path} = {twin.path}" for clip, twin in twins if twin]
    return [clip for clip, twin in twins if not twin], same


def _known_classes_only(clips: list[Clip], classes: Sequence[str]) -> list[Clip]:
    labels = {label for clip in clips for label in clip.labels}
    if clips and labels.isdisjoint(classes):
        raise InputError(
            f"The development labels ({some(sorted(labels)) or 'no events'}) have none of the "
            f"training classes ({some(classes)}). Check --val-labels."
        )
    if unknown := sorted(labels - set(classes)):
        log.warning(f"Development classes with no training labels are ignored: {some(unknown)}.")
    return [
        replace(clip, events=clip.events and tuple(e for e in clip.events if e.label in classes))
        for clip in clips
    ]


def _respelt(*sets: list[Clip]) -> list[list[Clip]]:
    """A class that tables write in different letter case takes its first spelling."""
    names = dict.fromkeys(name for clips in sets for clip in clips for name in sorted(clip.labels))
    first: dict[str, str] = {}
    spelt = {name: first.setdefault(class_key(name), name) for name in names}
    if changed := [f"'{name}' as '{usual}'" for name, usual in spelt.items() if name != usual]:
        log.warning(f"Read {some(changed)}.")

    def respelt(clip: Clip) -> Clip:
        events = clip.events and tuple(e._replace(label=spelt[e.label]) for e in clip.events)
        return replace(
            clip, events=events, tags=clip.tags and tuple(map(spelt.__getitem__, clip.tags))
        )

    return [list(map(respelt, clips)) if changed else clips for clips in sets]


def load_corpus(data: Data, holdout: float = HOLDOUT, weak_holdout: float = 0.0) -> Corpus:
    """Read every set, keep them apart, and hold out development data if none is given."""
    labelled = data.labelled("") + data.labelled("weak_")
    if not labelled:
        raise InputError("No labels were given. Pass --audio and --labels.")
    labelled, development = _respelt(labelled, data.labelled("val_"))
    unlabelled = read_unlabelled(Path(data.unlabelled)) if data.unlabelled else []
    test = read_unlabelled(Path(data.test_audio)) if data.test_audio else []

    development, leaks = _without(development, Recordings(test))
    if leaks and not development:
        raise InputError(f"All development recordings are test recordings: {some(leaks, 2)}.")
    reserved = Recordings(development + test)
    labelled, leaked = _without(labelled, reserved)
    if not labelled:
        raise InputError(
            f"All training recordings are also development or test recordings: {some(leaked, 2)}. "
            "Give separate ones, or leave out --val-labels to have some held out."
        )
    leaks += leaked
    if shared := {c.group or "" for c in labelled} & {c.group for c in development}:
        log.warning(
            f"The groups {some(sorted(shared))} are in both the training and the development set, "
            "so development scores will be optimistic."
        )

    strong = [clip for clip in labelled if clip.events is not None]
    weak = [clip for clip in labelled if clip.events is None]
    held = [] if development else hold_out(strong or weak, holdout)
    if strong or development:
        held += hold_out(weak, weak_holdout)
    held_groups = {clip.group for clip in held} - {None}
    labelled, _ = _without([c for c in labelled if c.group not in held_groups], Recordings(held))
    if held:
        log.info(f"Held out {len(held)} labelled recordings as development data.")
    elif not development:
        log.warning(
            "No labelled recordings can be spared for development: training on all of them, "
            "with no model selection or tuning."
        )
    # A held-out group may have further recordings in the other labelled set.
    kin = [clip for clip in strong + weak if clip.group in held_groups]
    unlabelled, _ = _without(unlabelled, Recordings(held + kin))
    unlabelled, leaked = _without(unlabelled, reserved)
    leaks += leaked
    if leaks:
        log.warning(
            f"{len(leaks)} recordings also occur in development or test data and are left out: "
            f"{some(leaks, 3)}."
        )
    classes = tuple(sorted({label for clip in labelled for label in clip.labels}))
    if not classes:
        raise InputError("The training labels name no class. Label at least one event.")
    return Corpus(
        classes,
        [clip for clip in labelled if clip.events is not None],
        [clip for clip in labelled if clip.events is None],
        unlabelled,
        _known_classes_only(development + held, classes),
        leaks,
    )


def check(**data: Any) -> Corpus:
    """Check data as `train` would. The keywords are the fields of `Data`."""
    return load_corpus(Data(**data))
