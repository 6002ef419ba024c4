"""Running one system: its outputs, and the figures for its meta file."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from sedkit.core.errors import InputError, log, some
from sedkit.core.scores import Scores
from sedkit.formats import maestro
from sedkit.formats.classes import DESED_CLASSES
from sedkit.formats.labels import write_events
from sedkit.formats.scores import write_scores
from sedkit.inference.detector import Detector
from sedkit.inference.development import Labelled
from sedkit.inference.model import load_detector
from sedkit.metrics import GRID_2022, score
from sedkit.submission import meta, rules
from sedkit.submission.complexity import count_macs, count_parameters, networks
from sedkit.submission.energy import Meter
from sedkit.submission.entry import Entry, LabelledSet, System


def load_runs(system: System) -> list[Detector]:
    models = [load_detector(path) for path in system.models]
    for path, model in zip(system.models, models, strict=True):
        if set(model.classes) != set(models[0].classes):
            raise InputError(f"{path}: has other classes than {system.models[0]}. Give its reruns.")
    return models


def _with_2024_classes(scores: Scores) -> Scores:
    """The organisers refuse a file that lacks one, so a DESED model scores 0 for the others."""
    absent = tuple(name for name in rules.CLASSES_2024 if name not in scores.classes)
    if not absent or not set(DESED_CLASSES) <= set(scores.classes):
        return scores
    values = np.pad(scores.values, ((0, 0), (0, len(absent))))
    return replace(scores, classes=scores.classes + absent, values=values)


def _write_lists(scores: Scores, folder: Path) -> None:
    for threshold in GRID_2022:
        events = scores.to_events(threshold)
        detected = [events.clips[clip] for clip in np.unique(events.clip)]
        write_events(events.select(detected), folder / f"predictions_th_{threshold:.2f}.tsv")


def write_outputs(
    models: Sequence[Detector], files: list[Path], year: str, folder: Path, meter: Meter
) -> None:
    label = folder.name
    for run, model in enumerate(models, 1):
        log.info(f"{label}: predicting {len(files)} clips for run {run}.")
        with meter.measuring("evaluation"):
            raw = model.predict(files, raw=True)
            final = model.card.for_scores.apply(raw)
        if year == "2022":
            _write_lists(final, folder / rules.lists_folder(label))
            return
        for scores in (final, raw):
            whole = _with_2024_classes(scores) if year == "2024" else scores
            write_scores(whole, folder / rules.run_folder(label, run, scores is raw))
    if zeros := whole.classes[len(raw.classes) :]:
        log.warning(f"{label}: cannot detect {some(zeros, 3)}. Their scores are 0.")
    for run in rules.RUNS[len(models) :]:
        for is_raw in (False, True):
            first, again = (folder / rules.run_folder(label, n, is_raw) for n in (1, run))
            shutil.copytree(first, again)


def read_set(given: LabelledSet | None, classes: Sequence[str]) -> Labelled | None:
    return Labelled.read(given.audio, given.labels, classes, given.skip_missing) if given else None


def _scores(model: Detector, labelled: Labelled) -> Scores:
    return model.card.for_scores.apply(labelled.raw_scores(model))


def _devtest(
    models: Sequence[Detector], labelled: Labelled, year: str, meter: Meter
) -> tuple[float, float]:
    figures = []
    for model in models:
        with meter.measuring("devtest"):
            scores = _scores(model, labelled)
        result = score(scores, labelled.truth, grid=GRID_2022 if year == "2022" else None)
        figures.append((result.psds1, result.psds2))
    first, second = (round(fmean(each), 4) for each in zip(*figures, strict=True))
    return first, second


def _mpauc(models: Sequence[Detector], labelled: Labelled) -> float | None:
    truth = labelled.truth
    scored = set(maestro.SCORED) & set(truth.occurring)
    figures = [score(_scores(model, labelled), truth, classes=scored).mpauc for model in models]
    known = [figure for figure in figures if figure is not None]
    return round(fmean(known), 4) if known else None


def measure(
    entry: Entry,
    system: System,
    models: Sequence[Detector],
    sets: Sequence[Labelled | None],
    meter: Meter,
) -> dict[str, Any]:
    """Values by their keys in the meta file. Scores are the mean of the runs."""
    devtest, soft = sets
    members = list(networks(models[0]))
    psds = _devtest(models, devtest, entry.format, meter) if devtest else (None, None)
    measured = {
        meta.RATE: max(member.network.encoder.sample_rate for member in members) / 1000,
        "system.description.ensemble_method_subsystem_count": len(members),
        meta.PARAMETERS: count_parameters(models[0]),
        "system.complexity.MACS": count_macs(models[0]),
        f"{meta.ENERGY}.training": system.training_energy,
        f"{meta.ENERGY}.devtest": meter.kwh.get("devtest"),
        f"{meta.ENERGY}.evaluation": meter.kwh.get("evaluation"),
        meta.PSDS1: psds[0],
        "results.devtest.desed.PSDS2": psds[1],
    }
    if entry.format == "2024":
        measured[meta.MPAUC] = _mpauc(models, soft) if soft else None
    return measured
