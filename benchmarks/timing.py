"""Timing several forms of one workload in turn, so that a machine's drift affects all alike."""

import statistics
import time


def time_in_turn(steps, rounds):
    """Each step's median seconds, after a round that warms up."""
    seconds = {name: [] for name in steps}
    for _ in range(1 + rounds):
        for name, step in steps.items():
            start = time.perf_counter()
            step()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def print_ratios(steps, rounds, title=""):
    """The first form is the one that the others are compared with."""
    seconds = time_in_turn(steps, rounds)
    reference = next(iter(seconds.values()))
    for form, taken in seconds.items():
        print(f"{title}{form:<9} {taken:6.2f} s  {reference / taken:5.2f}x")
