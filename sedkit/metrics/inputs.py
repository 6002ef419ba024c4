"""Reading what is to be scored, and lining it up with the truth."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from sedkit.core.errors import InputError, choices, some
from sedkit.core.events import MAX_SECONDS, Event, Events, encode
from sedkit.core.files import PathLike
from sedkit.core.ids import match_ids, split_id
from sedkit.core.scores import Scores
from sedkit.formats.audacity import first_row
from sedkit.formats.labels import (
    CLASSIFIED,
    LAYOUTS,
    WEAK,
    Labels,
    class_key,
    read_durations,
    read_labels,
)
from sedkit.formats.raven import is_raven
from sedkit.formats.scores import read_scores
from sedkit.formats.store import is_store
from sedkit.formats.table import find_header, find_tables, parse_table, plain, read_table, read_text

Predictions = Scores | Events | Labels | Sequence[Events] | PathLike
Truth = Events | Labels | PathLike
Durations = Mapping[str, float] | PathLike


@dataclass(frozen=True)
class System:
    """A system's output: frame scores, or event lists (several are operating points).

    Clip labels are held as events with no meaningful times, and `timed` is then false.
    `thresholds` are those that the lists' file names state.
    """

    name: str
    scores: Scores | None = None
    lists: list[Events] = field(default_factory=list)
    thresholds: list[float] = field(default_factory=list)
    timed: bool = True
    has_points: bool = False
    anonymous: bool = False
    """Whether it is one file for a recording that it does not name."""

    @property
    def parts(self) -> Sequence[Scores | Events]:
        return self.lists if self.scores is None else [self.scores]

    @property
    def classes(self) -> set[str]:
        return {name for part in self.parts for name in part.classes}


def as_events(source: Events | Labels, name: str, notices: list[str]) -> tuple[Events, bool]:
    """Clean events, and whether they have real times. A clip label becomes a 1 s event."""
    if isinstance(source, Labels) and source.events is None:
        tagged = {
            clip: [Event(0, 1, tag, source.confidences.get((clip, tag), 1.0)) for tag in set(tags)]
            for clip, tags in (source.tags or {}).items()
        }
        return Events.from_clips(tagged), False
    given = source if isinstance(source, Events) else source.events
    assert given is not None
    events, found = given.cleaned(name)
    notices += found
    return events, True


def load_truth(truth: Truth, notices: list[str]) -> tuple[Events, bool, dict[str, str]]:
    """The true events, whether they have times, and the clips' groups."""
    name = "The truth" if isinstance(truth, Events | Labels) else str(truth)
    labels = truth if isinstance(truth, Events | Labels) else read_labels(truth, notices)
    if isinstance(labels, Labels) and labels.soft is not None:
        notices.append(f"{name}: has confidences, so only what is above 0.5 counts as true.")
        labels = replace(labels, events=labels.truth)
    events, timed = as_events(labels, name, notices)
    if not len(events):
        raise InputError(f"{name}: has no events or labels. Give a table with at least one.")
    return events, timed, labels.groups if isinstance(labels, Labels) else {}


def load_system(predictions: Predictions, notices: list[str]) -> System:
    name = "The predictions"
    if isinstance(predictions, str | Path):
        name, path = str(predictions), Path(predictions)
        if not path.exists():
            raise InputError(f"{path}: no such file or folder. Check the path.")
        files = find_tables(path) if path.is_dir() else [path]
        kind = "frames" if is_store(path) else _kind(files[0]) if files else "labels"
        if kind == "frames":
            predictions = read_scores(path)
        elif kind == "clips" and path.is_dir() and not _names_itself(files[0]):
            return _load_lists(name, files, notices)
        else:
            predictions = read_labels(path, notices)
    if isinstance(predictions, Scores):
        return System(name, scores=predictions)
    if isinstance(predictions, Events | Labels):
        events, timed = as_events(predictions, name, notices)
        anonymous = isinstance(predictions, Labels) and predictions.anonymous
        return System(name, lists=[events], timed=timed, anonymous=anonymous)
    points = predictions if isinstance(predictions, Sequence) else ()
    lists = [as_events(point, name, notices)[0] for point in points if isinstance(point, Events)]
    if not lists or len(lists) != len(points):
        raise InputError("Give predictions as Scores, Events, a list of Events, or a path.")
    return System(name, lists=lists, has_points=True)


def _kind(path: Path) -> str:
    """`frames` for scores, `clips` for a table that names its clips, and otherwise `labels`."""
    # A pipe can be read only once.
    if not path.is_file() or path.suffix.lower() in (".json", ".jams"):
        return "labels"
    text = read_text(path, head_only=True)
    if first_row(text) == 0 or not (found := find_header(text, LAYOUTS)):
        return "labels"
    table = parse_table(path, text, LAYOUTS, head_only=True)
    if is_raven(table):
        return "labels"
    if "filename" in table.header or table.has(*WEAK) or table.has(*CLASSIFIED):
        return "clips"
    # A class may be called `event` or `file`, so such a heading alone makes no table of labels.
    if {"eventlabel", "label"} & set(map(plain, table.header)):
        return "labels"
    row = text.split("\n", found[0] + 2)[found[0] + 1 :][:1]
    words = not row or re.search(r"[^\W\deE]", row[0]) or not row[0].strip()
    return "labels" if table.has("event_label") and words else "frames"


def _names_itself(path: Path) -> bool:
    """Whether a table lists just the recording that it is named after."""
    clips = set(read_table(path, *LAYOUTS).text("filename"))
    return [split_id(clip).parts[-1] for clip in clips] == [path.stem]


def _load_lists(name: str, files: list[Path], notices: list[str]) -> System:
    lists: list[Events] = []
    found: list[str] = []
    for file in files:
        events = read_labels(file, found).events
        if events is None:
            raise InputError(f"{file}: has no onsets and offsets. Move it out of {name}.")
        lists.append(events)
    notices += found[:3]
    if len(found) > 3:
        notices.append(f"{name}: there are {len(found) - 3} more such notices on its tables.")
    stated = [re.findall(r"(?<![\d.])[01]?\.\d+", file.stem) for file in files]
    thresholds = [float(numbers[-1]) for numbers in stated] if all(stated) else []
    if len(set(thresholds)) < len(files):
        thresholds = []
        clips = [clip for events in lists for clip in events.clips]
        if len(set(clips)) == len(clips):  # no clip is in two tables, so they are one system's
            joined = {clip: found for events in lists for clip, found in events.by_clip().items()}
            return System(name, lists=[Events.from_clips(joined)])
    return System(name, lists=lists, thresholds=thresholds, has_points=True)


def _no_match(name: str, theirs: Sequence[str], ours: Sequence[str]) -> InputError:
    stems = {split_id(clip).parts[-1].lower(): clip for clip in ours[:20_000]}
    near = [
        f"'{clip}' is near '{stems[close]}'"
        for clip in theirs[:3]
        for close in get_close_matches(split_id(clip).parts[-1].lower(), stems, n=1)
    ]
    examples = some(near) or f"It has {some(theirs, 3)}; the truth has {some(ours, 3)}"
    return InputError(
        f"{name}: none of its clips is in the truth. {examples}. "
        "Check that the two belong together, or make the names agree."
    )


def _respell(system: System, truth: Events, notices: list[str]) -> Callable[[str], str]:
    """A class that differs from an otherwise unpredicted true one only in case is that class."""
    predicted = system.classes
    spelling: dict[str, str] = {}
    for name in sorted(predicted - set(truth.classes)):
        twins = [true for true in truth.classes if class_key(true) == class_key(name)]
        if len(twins) == 1 and twins[0] not in predicted | set(spelling.values()):
            spelling[name] = twins[0]
    if spelling:
        pairs = some(f"'{name}' as '{true}'" for name, true in spelling.items())
        notices.append(f"{system.name}: read {pairs}, as the truth spells it.")
    return lambda name: spelling.get(name, name)


def align(
    system: System,
    truth: Events,
    notices: list[str],
    skip_missing: bool = False,
    classes: Iterable[str] | None = None,
) -> tuple[System, Events]:
    """The two with the truth's clip ids and the same classes; event lists are renumbered too.

    Scores keep their order and their unlisted clips, so that their values are never copied.
    """
    spell = _respell(system, truth, notices)
    if system.anonymous and len(truth.clips) == 1:
        if not match_ids(truth.clips, system.lists[0].clips):
            notices.append(
                f"{system.name}: taken to be for {truth.clips[0]}, the truth's one clip."
            )
        system = replace(system, lists=[replace(system.lists[0], clips=truth.clips)])
    names, extra = [], set()
    for part in system.parts:
        ours = {theirs: clip for clip, theirs in match_ids(truth.clips, part.clips).items()}
        names.append(tuple(ours.get(clip, clip) for clip in part.clips))
        extra |= set(part.clips) - ours.keys()
    present = {clip for part in names for clip in part} & set(truth.clips)
    if extra and not present:
        raise _no_match(system.name, sorted(extra), truth.clips)
    if extra:
        notices.append(
            f"{system.name}: set aside {len(extra)} clip(s) that the truth does not list: "
            f"{some(sorted(extra))}."
        )
    clips = truth.clips
    if missing := [clip for clip in clips if clip not in present]:
        lack = f"{len(missing)} of {len(clips)} clips in the truth ({some(missing, 3)})"
        if skip_missing:
            notices.append(f"{system.name}: has nothing for {lack}. They are not scored.")
            clips = tuple(clip for clip in clips if clip in present)
        elif system.scores is not None:
            raise InputError(
                f"{system.name}: has no scores for {lack}. "
                "Predict them too, or score the rest with --skip-missing."
            )
        else:
            notices.append(f"{system.name}: has no row for {lack}: nothing is detected in them.")

    predicted = set(map(spell, system.classes))
    known = predicted | set(truth.classes)
    for name in (classes := known if classes is None else set(classes)) - known:
        raise InputError(f"There is no class '{name}' to score. {choices(name, known)}")
    truth = truth.select(clips, classes)
    true = set(truth.occurring)
    if not true:
        raise InputError("The clips and classes to be scored have no true events. Score more.")
    if predicted and not predicted & true and classes == known and system.scores is not None:
        raise InputError(
            f"{system.name}: has the classes {some(sorted(predicted))}, but the truth has "
            f"{some(sorted(true))}. Make the names agree."
        )
    if spare := sorted(classes & predicted - true):
        notices.append(f"{some(spare)}: predicted, but never true, so left out of the class means.")
    if absent := sorted(true - predicted):
        notices.append(f"{some(absent)}: in the truth, but never predicted, so scored 0.")

    if system.scores is not None:
        spelt = tuple(map(spell, system.scores.classes))
        return replace(system, scores=replace(system.scores, clips=names[0], classes=spelt)), truth
    lists = [
        replace(part, clips=ids, classes=tuple(map(spell, part.classes))).select(clips, classes)
        for part, ids in zip(system.lists, names, strict=True)
    ]
    return replace(system, lists=lists), truth


def clip_durations(
    clips: Sequence[str], durations: Durations | None, audio: PathLike | None, scores: Scores | None
) -> np.ndarray | None:
    """Each clip's seconds: from a table or mapping, from audio, or else where its scores end."""
    if durations is not None and audio is not None:
        raise InputError("Give the durations or the audio folder, not both.")
    if audio is not None:
        from sedkit.core.audio import audio_info, find_audio

        paths = find_audio(Path(audio))
        names = _all_matched(clips, paths, f"{audio}: has no audio file")
        seconds = np.array([audio_info(paths[name]).duration for name in names])
    elif durations is not None:
        name = "The durations" if isinstance(durations, Mapping) else durations
        table = durations if isinstance(durations, Mapping) else read_durations(durations)
        names = _all_matched(clips, table, f"{name}: has no duration")
        seconds = np.array([table[name] for name in names], dtype=float)
    else:
        return None if scores is None else scores.ends[encode(clips, scores.clips)]
    for i in np.flatnonzero(~((seconds > 0) & (seconds <= MAX_SECONDS)))[:1]:
        raise InputError(f"{names[i]}: lasts {seconds[i]} s. Give its length, or leave it out.")
    return seconds


def _all_matched(clips: Sequence[str], available: Iterable[str], problem: str) -> list[str]:
    partner = match_ids(clips, available)
    if missing := [clip for clip in clips if clip not in partner]:
        raise InputError(
            f"{problem} for {len(missing)} of {len(clips)} scored clips ({some(missing, 3)}). "
            "Add them, or remove them from the truth."
        )
    return [partner[clip] for clip in clips]
