"""A softly labelled set beside the others, each with classes of its own (DCASE 2024)."""

from collections.abc import Iterable
from dataclasses import replace

from sedkit.core.clips import Clip
from sedkit.core.events import Events
from sedkit.corpora.sets import with_confidences
from sedkit.formats import maestro
from sedkit.formats.labels import class_key


def classes_of(clips: Iterable[Clip]) -> frozenset[str]:
    return frozenset(label for clip in clips for label in clip.labels)


def with_shared_classes(clips: list[Clip], others: frozenset[str]) -> list[Clip]:
    """Soft clips that know their own classes and, if they are MAESTRO's, those DESED classes
    among `others` onto which their labels are copied."""
    own, spelt = classes_of(clips), {class_key(name): name for name in others}
    shared = {class_key(name): spelt.get(class_key(to)) for name, to in maestro.AS_DESED.items()}
    if not set(map(class_key, own)) <= {*maestro.CLASSES, *shared}:
        shared = {}
    copies = {name: to for name in own if (to := shared.get(class_key(name)))}
    # `dog_bark` is no class of the challenge, and serves only as `Dog`.
    kept = {name for name in own if name not in copies or class_key(name) in maestro.CLASSES}
    known = frozenset(kept) | {to for to in shared.values() if to and copies}
    if copies:
        events = {
            str(index): [e for e in clip.events or () if e.label in kept]
            + [e._replace(label=copies[e.label]) for e in clip.events or () if e.label in copies]
            for index, clip in enumerate(clips)
        }
        flat = Events.from_clips(events).flattened().by_clip().values()
        clips = [replace(c, events=tuple(sorted(e))) for c, e in zip(clips, flat, strict=True)]
    return [replace(with_confidences(clip), known=known) for clip in clips]


def hardened(clips: list[Clip]) -> list[Clip]:
    """The clips with hard labels in place of any soft ones."""
    soft = {str(i): clip.events or () for i, clip in enumerate(clips) if clip.confidences}
    hard = Events.from_clips(soft).hardened().by_clip()
    return [
        replace(clip, events=tuple(sorted(hard.get(str(i), ()))), confidences=None)
        if clip.confidences is not None
        else clip
        for i, clip in enumerate(clips)
    ]
