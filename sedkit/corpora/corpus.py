"""The sets of one training run, checked against each other."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sedkit.core.audio import audio_info
from sedkit.core.clips import Clip
from sedkit.core.errors import InputError, log, some
from sedkit.core.files import PathLike, fingerprint, stamp
from sedkit.corpora.holdout import hold_out
from sedkit.corpora.leaks import Recordings
from sedkit.corpora.sets import LabelledSet, read_set, read_unlabelled
from sedkit.corpora.soft import classes_of, hardened, with_shared_classes
from sedkit.corpora.summary import event_lengths, summarise
from sedkit.formats.folders import find_labels
from sedkit.formats.labels import class_key

HOLDOUT = 0.15


@dataclass(frozen=True, kw_only=True)
class Data:
    """Where the data is. The fields are the command line's DATA options."""

    audio: PathLike | None = None
    labels: PathLike | None = None
    weak_audio: PathLike | None = None
    weak_labels: PathLike | None = None
    soft_audio: PathLike | None = None
    soft_labels: PathLike | None = None
    unlabelled: PathLike | None = None
    val_audio: PathLike | None = None
    val_labels: PathLike | None = None
    test_audio: PathLike | None = None
    """Only compared with the other sets, so that none of it is trained on."""
    skip_missing: bool = False

    def labelled(self, prefix: str) -> list[Clip]:
        """One set's labelled clips. Labels without a folder of their own refer to `audio`."""
        clips, rest = self.read(prefix)
        if rest and getattr(self, f"{prefix}audio"):
            log.warning(
                f"{len(rest)} recordings have no label file and are not used: {some(rest)}."
            )
        return clips

    def read(self, prefix: str) -> LabelledSet:
        audio, labels = getattr(self, f"{prefix}audio"), getattr(self, f"{prefix}labels")
        option = "--" + prefix.replace("_", "-")
        if labels is None:
            borrowed = (self.weak_labels and not self.weak_audio) or (
                self.soft_labels and not self.soft_audio
            )
            if audio is not None and (prefix or not borrowed):
                raise InputError(f"{option}audio needs {option}labels. Give both.")
            return LabelledSet([], {})
        if not Path(labels).exists():
            raise InputError(f"{labels}: no such file or folder. Check {option}labels.")
        beside = Path(labels).is_dir() and not audio and find_labels(Path(labels))[1]
        folder = labels if beside else audio or self.audio
        if folder is None:
            raise InputError(f"{option}labels needs {option}audio. Give both.")
        return read_set(Path(folder), Path(labels), self.skip_missing, soft=prefix == "soft_")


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
        return event_lengths(self.strong + self.soft)

    def fingerprint(self) -> str:
        sets = [self.strong, self.weak, self.unlabelled, self.development]
        sets += [self.soft] if self.soft else []
        return fingerprint([[(stamp(c.path)[1:], c.id, c.events, c.tags) for c in s] for s in sets])

    def summary(self) -> str:
        return summarise(self.classes, {**self.training, "development": self.development})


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


def _without_label_files(sets: list[LabelledSet], used: list[Clip]) -> list[Clip]:
    """The recordings that lie among labelled ones, and are in no set yet."""
    rest = {path.resolve(): (name, path) for one in sets for name, path in one.rest.items()}
    for clip in used if rest else ():
        rest.pop(clip.path.resolve(), None)
    if rest:
        log.warning(
            f"{len(rest)} recordings have no label file, and count as unlabelled: "
            f"{some(name for name, _ in rest.values())}. An empty file says that nothing occurs."
        )
    return [Clip(name, path, audio_info(path)) for name, path in rest.values()]


def _knowing(clips: list[Clip], classes: frozenset[str] | None) -> list[Clip]:
    return [replace(clip, known=classes) for clip in clips]


def _annotated(clips: list[Clip], *class_sets: frozenset[str]) -> frozenset[str]:
    """Clips are taken to annotate each set of classes from which they use a label."""
    used = classes_of(clips)
    return frozenset(name for classes in class_sets if classes & used for name in classes)


def _by_kind(clips: list[Clip]) -> tuple[list[Clip], list[Clip], list[Clip]]:
    """The strongly, weakly and softly labelled clips."""
    return (
        [clip for clip in clips if clip.events is not None and clip.confidences is None],
        [clip for clip in clips if clip.events is None],
        [clip for clip in clips if clip.confidences is not None],
    )


def load_corpus(data: Data, holdout: float = HOLDOUT, weak_holdout: float = 0.0) -> Corpus:
    """Read every set, keep them apart, and hold out development data if none is given."""
    sets = [data.read(prefix) for prefix in ("", "weak_", "soft_")]
    if not any(one.clips for one in sets):
        raise InputError("No labels were given. Pass --audio and --labels.")
    labelled, soft, development = _respelt(
        sets[0].clips + sets[1].clips, sets[2].clips, data.labelled("val_")
    )
    unlabelled = read_unlabelled(Path(data.unlabelled)) if data.unlabelled else []
    test = read_unlabelled(Path(data.test_audio)) if data.test_audio else []
    unlabelled += _without_label_files(sets, labelled + soft + development + test + unlabelled)
    if soft:
        hard = classes_of(labelled)
        soft = with_shared_classes(soft, hard)
        development = _knowing(development, _annotated(development, hard, classes_of(soft) - hard))
        labelled = _knowing(labelled, hard) + soft
        unlabelled = _knowing(unlabelled, hard or None)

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

    strong, weak, soft = _by_kind(labelled)
    held = [] if development else hold_out(strong or soft or weak, holdout)
    if strong or soft or development:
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
    kin = [clip for clip in strong + weak + soft if clip.group in held_groups]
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
    strong, weak, soft = _by_kind(labelled)
    development = _known_classes_only(development + hardened(held), classes)
    return Corpus(classes, strong, weak, unlabelled, development, leaks, soft)


def check(**data: Any) -> Corpus:
    """Check data as `train` would. The keywords are the fields of `Data`."""
    return load_corpus(Data(**data))
