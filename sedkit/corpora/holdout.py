"""Setting labelled recordings aside for development."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence

from sedkit.core.clips import Clip

MIN_UNITS = 5  # with fewer recordings or groups than this, none can be spared
SPLIT_SEED = 0  # not the training seed: runs that are compared share their development data


def _occurrences(clips: Sequence[Clip]) -> Counter[str]:
    return Counter(
        label
        for clip in clips
        for label in (*(clip.tags or ()), *(event.label for event in clip.events or ()))
    )


def hold_out(clips: Sequence[Clip], share: float) -> list[Clip]:
    """About `share` of the recordings, as whole groups where there are groups.

    Every class that can spare an example is represented, and training keeps most of each class.
    """
    grouped = defaultdict(list)
    for clip in clips:
        grouped[clip.group or clip.path].append(clip)
    units = [(unit, _occurrences(unit)) for unit in grouped.values()]
    if len(units) < MIN_UNITS or not share:
        return []
    random.Random(SPLIT_SEED).shuffle(units)
    total, taken = _occurrences(clips), Counter[str]()
    wanted = max(1, round(share * len(clips)))
    held: dict[int, list[Clip]] = {}
    count = 0
    for covering in (True, False):
        for index, (unit, labels) in enumerate(units):
            useful = labels.keys() - taken.keys() if covering else count < wanted
            affordable = 2 * (count + len(unit)) < len(clips) and all(
                2 * (taken[label] + labels[label]) < total[label] for label in labels
            )
            if index not in held and useful and affordable:
                held[index] = unit
                taken += labels
                count += len(unit)
    return [clip for index in sorted(held) for clip in held[index]] if taken else []
