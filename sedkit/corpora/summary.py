"""What `sedkit check` shows: the size of each set, and of each class."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import median

from sedkit.core.clips import Clip
from sedkit.corpora.soft import hardened


def event_lengths(clips: list[Clip]) -> dict[str, list[float]]:
    """Seconds, by class."""
    lengths: dict[str, list[float]] = {}
    for clip in hardened(clips):
        for event in clip.events or ():
            lengths.setdefault(event.label, []).append(event.offset - event.onset)
    return lengths


def _table(rows: Sequence[Sequence[object]]) -> str:
    cells = [[str(cell) for cell in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in cells
    )


def summarise(classes: Sequence[str], sets: Mapping[str, list[Clip]]) -> str:
    sizes: list[Sequence[object]] = [("set", "recordings", "hours")]
    for name, clips in sets.items():
        if clips or name != "soft":
            sizes.append((name, len(clips), f"{sum(clip.duration for clip in clips) / 3600:.2f}"))
    lengths = event_lengths(sets["strong"] + sets["soft"])
    tagged = Counter(tag for clip in sets["weak"] for tag in clip.labels)
    held = Counter(
        label
        for clip in sets["development"]
        for label in clip.tags or [event.label for event in clip.events or ()]
    )
    rows: list[Sequence[object]] = [
        (
            *("class", "events", "hours", "shortest s", "median s", "longest s"),
            *("weak clips", "in development"),
        )
    ]
    for name in classes:
        found = lengths.get(name, [])
        spread = [f"{pick(found):.2f}" if found else "-" for pick in (min, median, max)]
        hours = f"{sum(found) / 3600:.3f}"
        rows.append((name, len(found), hours, *spread, tagged[name], held[name]))
    return f"{_table(sizes)}\n\n{_table(rows)}"
