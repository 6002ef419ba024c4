"""Time the scorer against sed_scores_eval and sed_eval, on generated data.

    python benchmarks/scoring.py [CASE...]

The cases are listed in CASES. `audioset` has no peer, writes a 6.7 GB store to the temporary
folder, and runs only when it is named. The peers need `.venv-oracles`, which `make test` builds.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
import tracemalloc
from dataclasses import asdict
from pathlib import Path

import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d
from scipy.special import expit

from sedkit import metrics
from sedkit.core.events import Event, Events
from sedkit.core.scores import Scores
from sedkit.formats.labels import DURATIONS, write_events
from sedkit.formats.scores import read_scores, write_scores, write_store
from sedkit.formats.table import write_table

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from oracles import ask, plain_case

BOTH = [metrics.PSDS1, metrics.PSDS2]
CASES = {
    "desed": {},
    "small": {"clips": 50},
    "ties": {"shape": lambda x: median_filter(expit(x), (7, 1)).round(2)},
    "saturated": {"shape": lambda x: expit(12 * x)},
    "untrained": {"signal": 0},
    # sed_scores_eval needs many minutes and gigabytes for a recording of ten minutes already.
    "ten-hours": {"clips": 1, "frames": 562_500, "peer": False},
}


def system(
    clips=1168, frames=156, classes=10, hop=0.064, kinds=1.5, signal=4, shape=expit, first=0
):
    """Scores and truth. Ten seconds hold about `kinds` classes, with two or three events each."""
    rng = np.random.default_rng(first)
    names = [f"class{i:03}" for i in range(classes)]
    common = 1 / np.arange(2, classes + 2)
    edges = np.round(np.arange(frames + 1) * hop, 6)
    span = edges[-1] / max(round(edges[-1] / 10), 1)
    truth, scores = {}, {}
    for clip in (f"clip{i:05}.wav" for i in range(first, first + clips)):
        noise = uniform_filter1d(rng.standard_normal((frames, classes), np.float32), 5, axis=0)
        logits = 2 * noise - 3 + 0.7 * rng.standard_normal(classes, np.float32)
        truth[clip] = []
        for start in np.arange(0, edges[-1] - 1, span):
            count = min(1 + rng.poisson(kinds - 1), classes)
            for label in rng.choice(classes, count, replace=False, p=common / common.sum()):
                times = rng.choice(int(span * 1000), 2 + 2 * rng.poisson(1.4), replace=False)
                for onset, offset in np.round(start + np.sort(times) / 1000, 3).reshape(-1, 2):
                    truth[clip].append(Event(float(onset), float(offset), names[label]))
                    rows = slice(round(onset / hop), round(offset / hop))
                    logits[rows, label] += signal * rng.normal(1, 0.3)
                    logits[rows, rng.integers(classes)] += signal * rng.uniform(0, 0.4)
        scores[clip] = edges, shape(logits)
    return Scores.from_clips(names, scores), Events.from_clips(truth)


def timed(function, repeats=5):
    """The result, and the median wall and CPU seconds of this process and its children."""

    def clocks():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu = time.process_time() + children.ru_utime + children.ru_stime
        return np.array([time.perf_counter(), cpu])

    times = []
    for _ in range(repeats):
        before = clocks()
        result = function()
        times.append(clocks() - before)
    return result, *np.median(times, axis=0)


def report(title, ours, peer=None, note=""):
    line = f"  {title:<28}{ours[1]:8.3f} s ({ours[2]:.3f} CPU)"
    if peer:
        line += f"   peer {peer[1]:7.2f} s ({peer[2]:.2f} CPU)"
        line += f"   {peer[1] / ours[1]:.1f}x ({peer[2] / ours[2]:.1f}x CPU)"
    print(line, note, flush=True)


def command(folder, scores, *more):
    arguments = ["score", folder / scores, "--truth", folder / "truth.tsv", "--json", *more]
    done = subprocess.run([sys.executable, "-m", "sedkit", *arguments], capture_output=True)
    return json.loads(done.stdout or sys.exit(done.stderr.decode()))


def against_peers(folder, peer=True, **options):
    scores, truth = system(**options)
    # Other tools write float32 scores with the 17 digits of a float64.
    write_scores(scores.with_values(scores.values.astype(float)), folder / "scores")
    write_events(truth, folder / "truth.tsv")
    rows = zip(scores.clips, scores.ends.tolist(), strict=True)
    write_table(folder / "durations.tsv", DURATIONS, rows)
    scores = read_scores(folder / "scores")
    print(f"  {scores}, {len(truth)} true events")

    whole = memory = None
    ours = timed(lambda: [each.value for each in metrics.psds_each(scores, truth, BOTH)])
    note = "values {:.4f} {:.4f}".format(*ours[0])
    if peer:
        request = ("folder_psds", {"folder": str(folder), "criteria": list(map(asdict, BOTH))})
        whole = timed(lambda: ask([request])[0], repeats=1)
        memory = whole[0]
        note += f", off by {abs(np.subtract(ours[0], memory[0])).max():.0e}"
    report("PSDS1 + PSDS2 in memory", ours, memory, note)
    durations = ("--durations", folder / "durations.tsv")
    report("whole command", timed(lambda: command(folder, "scores", *durations), 3), whole)

    events = Scores.from_clips(scores.classes, {f"{c}.wav": scores[c] for c in scores}).to_events()
    ours = timed(lambda: (metrics.event_f1(events, truth), metrics.segment_f1(events, truth)))
    request = ("timed_f_scores", {"case": plain_case(truth, points=[events])})
    report(
        "event + segment F1", ours, ask([request])[0] if peer else None, f"{len(events)} detections"
    )
    report("best thresholds", timed(lambda: metrics.best_thresholds(scores, truth), 3))
    plain = timed(lambda: metrics.score(scores, truth), 3)
    report("every metric in memory", plain)
    if len(scores) > 1:
        drawn = timed(lambda: metrics.score(scores, truth, bootstrap=100), 3)
        report("with 100 bootstrap samples", drawn, note=f"{drawn[2] / plain[2]:.1f} plain runs")


def audioset(folder, clips=15_000):
    events = {}

    def parts():
        for first in range(0, clips, 100):
            scores, truth = system(100, 250, 447, hop=0.04, kinds=4, first=first)
            events.update(truth.by_clip())
            yield scores

    write_store(parts(), folder / "store")
    scores, truth = read_scores(folder / "store"), Events.from_clips(events)
    write_events(truth, folder / "truth.tsv")
    print(f"  {scores}, {len(truth)} true events")
    for title, function in (
        ("PSDS2", lambda: metrics.psds(scores, truth, metrics.PSDS2).value),
        ("every metric", lambda: metrics.score(scores, truth).psds2),
    ):
        tracemalloc.start()  # counts NumPy's arrays, and not the mapped file
        ours = timed(function, repeats=1)
        peak = tracemalloc.get_traced_memory()[1] / 2**30
        tracemalloc.stop()
        report(title, ours, note=f"value {ours[0]:.4f}, {peak:.2f} GiB beyond the scores")
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    beyond = (resident - scores.values.nbytes) / 2**30
    print(f"  peak resident memory less the store: {beyond:.2f} GiB")


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        if name not in (*CASES, "audioset"):
            sys.exit(f"There is no case '{name}'. Choose from: {', '.join(CASES)}, audioset.")
        print(name)
        with tempfile.TemporaryDirectory() as temporary:
            if name == "audioset":
                audioset(Path(temporary))
            else:
                against_peers(Path(temporary), **CASES[name])
