"""The stages that the detection recipes share."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import sedkit
from sedkit.config import Config, load_config, merge
from sedkit.core.errors import InputError, choices, log
from sedkit.core.files import PathLike, remove, write_json
from sedkit.core.parts import Settings
from sedkit.formats.scores import read_scores, write_store
from sedkit.metrics import GRID_2022
from sedkit.pipeline.stages import RESULTS, Context, Stage
from sedkit.submission.entry import read_entry

BOOTSTRAP = 200
ENTRY = {"format": 2022, "team": "Lastname_Institute"}


def split_overrides(
    overrides: Settings, own: Collection[str], models: Collection[str]
) -> tuple[Settings, Settings, dict[str, Settings]]:
    """The recipe's `own` keys, the changes to every training config, and those to each model's."""
    for key, value in overrides.items():
        if key not in (known := [*own, *models, *Config.model_fields]):
            raise InputError(f"{key}: unknown key. {choices(key, known)}")
        if key in models and not isinstance(value, dict):
            raise InputError(f"{key}: is a model. Name one of its keys, as in {key}.seed=1.")
    return (
        {key: value for key, value in overrides.items() if key in own},
        {key: value for key, value in overrides.items() if key not in (*own, *models)},
        {name: overrides.get(name, {}) for name in models},
    )


def chosen_models(names: str | Sequence[str], known: Collection[str]) -> list[str]:
    if names == "all":
        return list(known)
    names = [name.strip() for name in names.split(",")] if isinstance(names, str) else names
    for name in names or [""]:
        if name not in known:
            raise InputError(f"models: '{name}' is no model of this recipe. {choices(name, known)}")
    return [name for name in known if name in names]


def layered(*changes: Settings) -> Settings:
    """Later changes outrank earlier ones, and a later budget replaces an earlier one whole."""
    budgets = [{"budget": each["budget"]} for each in changes if "budget" in each]
    return reduce(merge, changes) | (budgets[-1] if budgets else {})


def training_sets(data: Path) -> Settings:
    """Keywords for `sedkit.train`."""
    sets = {"unlabelled": data / "unlabelled"}
    for prefix, name in (("", "strong"), ("weak_", "weak"), ("val_", "development")):
        sets |= {f"{prefix}audio": data / name, f"{prefix}labels": data / f"{name}.tsv"}
    return sets


def training_settings(config: PathLike, changes: Settings) -> Settings:
    """What decides a run's result. Another device, or a later release's new keys, do not."""
    movable = {"device": True, "precision": True, "data": {"cache"}}
    loaded = load_config(config, changes)
    settings = loaded.model_dump(mode="json", exclude=movable, exclude_defaults=True)  # type: ignore[arg-type]
    return {key: value for key, value in settings.items() if value != {}}


def set_aside(run: Path) -> None:
    """Make room for a new run. A finished one is kept, until the next is replaced."""
    if (run / "model").exists():
        previous = run.with_name(f"{run.name}.previous")
        remove(previous)
        run.rename(previous)
        log.info(f"The earlier run is now {previous}.")
    remove(run)


def download_stage(context: Context, root: Path, fetch: Callable[[Path], None]) -> Stage:
    """A folder given as --data is only written to on request."""
    if context.data is None:
        return Stage("download", lambda _: fetch(root), [root])
    return Stage("download", lambda _: fetch(root), [], [], root.resolve(), "--data is given")


def summary(results: Mapping[str, Any]) -> str:
    lines = []
    for model, scores in results.items():
        clips, listed, grid = scores["clips"], scores["listed_clips"], scores.get("grid_2022")
        count = f"{clips} clips" if clips == listed else f"{clips} of {listed} clips"
        lines.append(
            f"{model}: test PSDS1 {scores['psds1']:.3f}, PSDS2 {scores['psds2']:.3f} "
            f"({scores['psds_mode']}, {count})"
        )
        if grid:
            lines[-1] += f"; on the 2022 grid {grid['psds1']:.3f}, {grid['psds2']:.3f}"
    return "\n".join(lines)


@dataclass(frozen=True)
class Experiment:
    """Makes stages for the sets in `data`: the folders strong, weak, unlabelled, development and
    test, with a table of the same name beside each labelled one. The stage that makes them keeps
    them apart, so training does not depend on the test set."""

    workdir: Path
    data: Path
    changes: Settings
    """To every training config. Its device and precision also serve for prediction."""
    durations: Path | None = None
    """Of the test clips, if there is such a table."""

    def _set(self, name: str) -> tuple[Path, Path]:
        return self.data / name, self.data / f"{name}.tsv"

    def _load(self, model: Path) -> Any:
        return sedkit.load(
            model, **{k: v for k, v in self.changes.items() if k in ("device", "precision")}
        )

    def train(
        self, name: str, run: Path, config: PathLike, changes: Settings, init: Sequence[Path] = ()
    ) -> Stage:
        data = training_sets(self.data)

        def work(afresh: bool) -> None:
            if afresh:
                set_aside(run)
            sedkit.train(
                output=run, config=config, overrides=changes, init=init, alone=True, **data
            )

        inputs = [*data.values(), *init]
        return Stage(name, work, [run, run / "model"], inputs, training_settings(config, changes))

    def tune(self, name: str, model: Path, output: Path, options: Settings) -> Stage:
        audio, labels = self._set("development")

        def work(_: bool) -> None:
            remove(output)
            sedkit.tune(self._load(model), audio=audio, labels=labels, output=output, **options)

        return Stage(name, work, [output], [model, audio, labels], options)

    def ensemble(self, name: str, members: Sequence[Path], output: Path) -> Stage:
        def work(_: bool) -> None:
            remove(output)
            sedkit.ensemble(members, output)

        return Stage(name, work, [output], members)

    def predict(self, name: str, model: Path, scores: Path) -> Stage:
        def work(_: bool) -> None:
            sedkit.predict(self._load(model), self.data / "test", scores, "scores", force=True)

        return Stage(name, work, [scores], [model, self.data / "test"])

    def scores(self, model_name: str) -> Path:
        return self.workdir / "scores" / f"{model_name}.store"

    def test(self, name: str, model_name: str, model: Path) -> Stage:
        """Stores the test scores, also raw, and tells the result."""
        raw, scores = self.scores(f"{model_name}.raw"), self.scores(model_name)

        def work(_: bool) -> None:
            loaded = self._load(model)
            found = loaded.predict(self.data / "test", raw=True)
            write_store(found, raw)
            write_store(loaded.card.for_scores.apply(found), scores)
            log.info(summary({model_name: self._scored(scores, bootstrap=0)}))

        return Stage(name, work, [raw, scores], [model, self.data / "test"])

    def retest(self, name: str, model_name: str, tuned: Path, tuned_name: str) -> Stage:
        """Gives a tested model's raw scores the post-processing of its tuned form."""
        raw, scores = self.scores(f"{model_name}.raw"), self.scores(tuned_name)

        def work(_: bool) -> None:
            write_store(sedkit.load(tuned, "cpu").card.for_scores.apply(read_scores(raw)), scores)

        return Stage(name, work, [scores], [raw, tuned])

    def _scoring(self) -> tuple[Settings, list[Path]]:
        truth = self._set("test")[1]
        options = {"truth": truth, "durations": self.durations, "skip_missing": True}
        return options, [truth, *filter(None, [self.durations])]

    def _scored(self, scores: Path, bootstrap: int = BOOTSTRAP) -> Settings:
        options = self._scoring()[0]
        grid = sedkit.score(scores, grid=GRID_2022, **options)
        exact = sedkit.score(scores, bootstrap=bootstrap * (grid.clips > 1), **options).to_dict()
        return exact | {"grid_2022": {"psds1": grid.psds1, "psds2": grid.psds2}}

    def score(self, name: str, scores: Mapping[str, Path]) -> Stage:
        """Writes results.json."""

        def work(_: bool) -> None:
            write_json(self.workdir / RESULTS, {m: self._scored(s) for m, s in scores.items()})

        inputs = [*scores.values(), *self._scoring()[1]]
        return Stage(name, work, [self.workdir / RESULTS], inputs, list(scores))

    def report(self, name: str, scores: Mapping[str, Path], title: str) -> Stage:
        page, audio = self.workdir / "report.html", self.data / "test"
        options, inputs = self._scoring()

        def work(_: bool) -> None:
            sedkit.report(scores, output=page, audio=audio, title=title, force=True, **options)
            log.info(f"Wrote {page}")

        return Stage(name, work, [page], [*scores.values(), audio, *inputs], list(scores))

    def submit(
        self, name: str, systems: Sequence[Settings], audio: Path | None, changes: Settings
    ) -> Stage:
        """`systems` and `changes` are parts of an entry file. With no `audio`, it cannot run."""
        package, (test, truth) = self.workdir / "submission", self._set("test")
        devtest = {"audio": test, "labels": truth, "skip_missing": True}
        entry: Settings = {**ENTRY, "audio": audio, "devtest": devtest, "systems": systems}
        entry |= changes
        # A wrong key must not wait for the end of the training.
        read_entry({**ENTRY, "audio": ".", "systems": [{"models": "."}], **changes})

        def work(_: bool) -> None:
            if audio is None:
                raise InputError("A submission needs audio. Give its folder as --eval-audio.")
            remove(package)
            log.info(f"Wrote {sedkit.submit(entry, package)}")

        models = [Path(model) for system in systems for model in system["models"]]
        files = [Path(file) for file in (audio, changes.get("report")) if file]
        settings = [changes, [system.get("template") for system in systems]]
        reason = "there is no --eval-audio" if audio is None else ""
        return Stage(name, work, [package], [*models, test, truth, *files], settings, reason)
