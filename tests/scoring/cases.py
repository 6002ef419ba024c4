"""Small data for the scoring tests."""

import numpy as np

from sedkit.core.events import Event, Events
from sedkit.core.scores import Scores


def events(**clips):
    """`events(x="1-2 A, 4-5 B", y="")`"""
    return Events.from_clips(
        {
            clip: [
                Event(*map(float, item.split()[0].split("-")), item.split()[1])
                for item in text.split(",")
                if item
            ]
            for clip, text in clips.items()
        }
    )


def painted(detections, classes=None, seconds=10, hop=0.5):
    """Scores that equal each event's confidence within it, and 0 elsewhere."""
    classes, edges = classes or detections.classes, np.arange(0, seconds + hop / 2, hop)
    clips = {}
    for clip, found in detections.by_clip().items():
        values = np.zeros((len(edges) - 1, len(classes)))
        for onset, offset, label, confidence in found:
            values[round(onset / hop) : round(offset / hop), classes.index(label)] = confidence
        clips[clip] = edges, values
    return Scores.from_clips(classes, clips)


def random_system(seed, kind="smooth", clips=8, gap=1.0, hop=0.25, presence=0.5):
    """Scores, truth and durations, with no time exactly on the border of a criterion.

    Events and the pauses between them last about `gap` seconds. The first clip has every class
    and the last has none.
    """
    rng = np.random.default_rng(seed)
    classes = ["A", "B", "C", "D"][: rng.integers(2, 5)]
    truth, scores, durations = {}, {}, {}
    for i in range(clips):
        frames = rng.integers(20, 60)
        steps = hop * (rng.uniform(0.3, 1.7, frames) if kind == "uneven" else np.ones(frames))
        edges = np.round(np.append(0, np.cumsum(steps)), 6)
        values = rng.standard_normal((frames + 2, len(classes)))
        values = values[2:] + values[1:-1] + values[:-2]
        clip = f"clip{i}"
        truth[clip] = []
        for label, name in enumerate(classes):
            if i == 0 or (i < clips - 1 and rng.random() < presence):
                times = np.round(np.cumsum(rng.uniform(0.1, 1.9, 40) * gap), 6).reshape(-1, 2)
                for onset, offset in times[times[:, 1] < edges[-1]].tolist():
                    truth[clip].append(Event(onset, offset, name))
                    inside = (edges[1:] > onset) & (edges[:-1] < offset)
                    values[inside, label] += rng.uniform(0, 7)
                    values[inside, label - 1] += rng.uniform(0, 2)
        values = 1 / (1 + np.exp(1.5 - values / 2))
        if kind == "ties":
            values = values.round(1)
        elif kind == "saturated":
            values = np.clip(3 * values - 0.7, 0, 1)
        scores[clip], durations[clip] = (edges, values), float(edges[-1])
    return Scores.from_clips(classes, scores), Events.from_clips(truth), durations


def table(folder, name, *lines):
    """Write lines in which spaces stand for tabs."""
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(line.replace(" ", "\t") + "\n" for line in lines), encoding="utf-8")
    return path


HEADER = "filename onset offset event_label"
