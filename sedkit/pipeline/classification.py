"""The stages that the classification recipes share."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from sedkit.config import Config
from sedkit.core.audio import AudioInfo, audio_info
from sedkit.core.clips import Clip
from sedkit.core.download import download, unpack
from sedkit.core.errors import InputError
from sedkit.core.files import atomic, remove, write_json
from sedkit.corpora import Corpus
from sedkit.corpora.clip_sets import label_subset
from sedkit.pipeline.stages import RESULTS, Context, Stage
from sedkit.pipeline.study import Trial

COST, LABELLED = "cost.json", "labelled.txt"


@dataclass(frozen=True)
class Archive:
    url: str
    checksum: str
    inside: str = ""
    """The data set's folder within the archive."""

    def folder(self, context: Context) -> Path:
        if context.data is None:
            return context.workdir / "data" / self.inside
        if not context.data.is_dir():
            raise InputError(f"{context.data}: no such folder. Leave out --data to download.")
        nested = context.data / self.inside
        return nested if nested.is_dir() else context.data

    def stage(self, context: Context) -> Stage:
        """With --data there is nothing to fetch."""
        if context.data is not None:
            return Stage("download", lambda _: None, [], settings="given")
        data = context.workdir / "data"

        def fetch(_: bool) -> None:
            file = context.workdir / self.url.rpartition("/")[2]
            download(self.url, file, self.checksum)
            remove(data)
            unpack(file, data)

        return Stage("download", fetch, [data], settings=self.checksum)


@dataclass(frozen=True)
class Split:
    """How to make a table of `corpora.clip_sets`, and the settings that it depends on."""

    make: Callable[[], pd.DataFrame]
    settings: object = None


def accuracy_report(truth: Sequence[str], guesses: Sequence[str], classes: Sequence[str]) -> dict:
    """The confusion matrix has a row for each true class and a column for each guess."""
    counts = pd.crosstab(list(map(str, truth)), pd.Series(guesses))
    counts = counts.reindex(index=classes, columns=classes, fill_value=0).to_numpy()
    return {
        "clips": len(truth),
        "accuracy": float(counts.trace() / len(truth)),
        "classes": list(classes),
        "confusion": counts.tolist(),
    }


@dataclass(frozen=True)
class _Work:
    data: Path
    workdir: Path

    def table(self, split: str) -> Path:
        return self.workdir / "splits" / f"{split}.tsv"

    def run(self, trial: Trial) -> Path:
        return self.workdir / "runs" / trial.name

    def pretraining(self, trial: Trial) -> list[Path]:
        return [self.workdir / "simclr" / trial.first_name] if trial.first else []

    def scores(self, trial: Trial) -> Path:
        return self.workdir / "scores" / f"{trial.name}.json"

    def prepare(self, name: str, split: Split, _: bool) -> None:
        table = split.make()
        infos = [audio_info(self.data / file) for file in table.filename]
        table = table.assign(samples=[i.samples for i in infos], rate=[i.rate for i in infos])
        with atomic(self.table(name)) as temporary:
            table.to_csv(temporary, sep="\t", index=False)

    def clips(self, split: str, purpose: str) -> list[Clip]:
        table = pd.read_csv(self.table(split), sep="\t", dtype={"label": str}, na_filter=False)
        rows = table[table["set"] == purpose][["filename", "label", "samples", "rate"]]
        return [
            Clip(name, self.data / name, AudioInfo(samples, rate), tags=(label,))
            for name, label, samples, rate in rows.itertuples(index=False)
        ]

    def corpus(self, trial: Trial, labelled: bool) -> Corpus:
        clips = self.clips(trial.split, "training")
        labels = [min(clip.labels) for clip in clips]
        # Drawn for SimCLR too, so that an impossible count is refused before it starts.
        chosen = set(label_subset(labels, trial.labels, trial.seed))
        weak = [clip for row, clip in enumerate(clips) if labelled and row in chosen]
        pool = [replace(clip, tags=None) for clip in clips]
        unused = labelled and not trial.main.batch.unlabelled
        development = self.clips(trial.split, "development") if labelled else []
        return Corpus(tuple(sorted(set(labels))), [], weak, [] if unused else pool, development, [])

    def fit(
        self, corpus: Corpus, config: Config, run: Path, init: list[Path], afresh: bool
    ) -> None:
        from sedkit.training.fit import fit

        if afresh:
            remove(run)
        data = config.data.model_copy(update={"cache": config.data.cache or self.workdir / "cache"})
        start = time.process_time()
        model = fit(corpus, config.model_copy(update={"data": data}), run, init)
        seconds = round(time.process_time() - start, 1)
        write_json(run / COST, {"steps": model.card.provenance["steps"], "cpu_seconds": seconds})

    def pretrain(self, trial: Trial, afresh: bool) -> None:
        assert trial.first
        self.fit(self.corpus(trial, False), trial.first, self.pretraining(trial)[0], [], afresh)

    def train(self, trial: Trial, afresh: bool) -> None:
        corpus, config = self.corpus(trial, True), trial.main
        if trial.first and config.budget.time and trial.first.budget.time:
            rest = {"time": config.budget.time - trial.first.budget.time}
            config = config.model_copy(update={"budget": config.budget.model_copy(update=rest)})
        models = [run / "model" for run in self.pretraining(trial)]
        self.fit(corpus, config, self.run(trial), models, afresh)
        with atomic(self.run(trial) / LABELLED) as temporary:
            temporary.write_text("".join(f"{clip.id}\n" for clip in corpus.weak), "utf-8")

    def evaluate(self, trial: Trial, _: bool) -> None:
        from sedkit.inference.model import load

        run, test = self.run(trial), self.clips(trial.split, "test")
        model = load(run / "model", trial.main.device, trial.main.precision)
        guesses = model.classify([clip.path for clip in test]).label
        course = model.card.provenance
        costs = [json.loads((one / COST).read_bytes()) for one in (*self.pretraining(trial), run)]
        keys = ("config", "variant", "split", "labels", "method", "seed")
        scores = {
            **{key: getattr(trial, key) for key in keys},
            "labelled_clips": len((run / LABELLED).read_text("utf-8").splitlines()),
            **accuracy_report([min(clip.labels) for clip in test], guesses, model.classes),
            "development_accuracy": course["development"]["accuracy"],
            "accepted": [one["accepted"] for one in course.get("epochs", ()) if "accepted" in one],
            **{key: sum(cost[key] for cost in costs) for key in costs[0]},
        }
        write_json(self.scores(trial), scores)

    def gather(self, trials: list[Trial], _: bool) -> None:
        scores = {trial.name: json.loads(self.scores(trial).read_bytes()) for trial in trials}
        write_json(self.workdir / RESULTS, scores)


def _settings(config: Config) -> dict[str, Any]:
    return config.model_dump(mode="json", exclude={"data": {"cache"}})


def classification_stages(
    context: Context, archive: Archive, splits: Mapping[str, Split], trials: list[Trial]
) -> list[Stage]:
    """Trials that differ only after SimCLR share that stage."""
    work = _Work(archive.folder(context), context.workdir)
    plan = [archive.stage(context)]
    for name, split in splits.items():
        prepare = partial(work.prepare, name, split)
        plan += [Stage(f"prepare/{name}", prepare, [work.table(name)], [work.data], split.settings)]
    for trial in trials:
        table, run, models = work.table(trial.split), work.run(trial), []
        for early in work.pretraining(trial):
            assert trial.first
            name, models = f"simclr/{trial.first_name}", [early / "model"]
            if all(stage.name != name for stage in plan):
                pretrain, settings = partial(work.pretrain, trial), _settings(trial.first)
                plan += [Stage(name, pretrain, [early, *models], [table], settings)]
        name = f"{'supervised' if trial.method == 'supervised' else 'fixmatch'}/{trial.name}"
        train, evaluate = partial(work.train, trial), partial(work.evaluate, trial)
        plan += [
            Stage(name, train, [run, run / "model"], [table, *models], _settings(trial.main)),
            Stage(f"evaluate/{trial.name}", evaluate, [work.scores(trial)], [table, run / "model"]),
        ]
    scores, names = list(map(work.scores, trials)), [trial.name for trial in trials]
    gather = partial(work.gather, trials)
    return [*plan, Stage("evaluate/results", gather, [work.workdir / RESULTS], scores, names)]
