"""The desed recipe: from the DESED folder to the ATST-RCT report's systems and a submission."""

from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import PositiveInt

import sedkit
from sedkit.config import Section, load_config, validate
from sedkit.core.errors import InputError
from sedkit.core.files import fingerprint
from sedkit.core.parts import Settings
from sedkit.pipeline import desed_data
from sedkit.pipeline.detection import (
    Experiment,
    chosen_models,
    download_stage,
    layered,
    set_aside,
    split_overrides,
    training_settings,
)
from sedkit.pipeline.stages import Context, Stage


class Row(NamedTuple):
    """Its config is report/NAME."""

    group: str
    atst: str | None = None
    takes_cnn: bool = False
    """From system 1."""


ROWS = {
    "crnn": Row("crnn"),
    "system1": Row("rct"),
    **{f"atst_rnn_{how}": Row("fusion", "small") for how in ("frozen", "tuned", "rct")},
    "frozen_atst": Row("fusion", "small", True),
    "frozen_atst_rct": Row("fusion", "small", True),
    "scratch_cnn": Row("fusion", "small"),
    "frozen_cnn": Row("fusion", "small", True),
    "system2": Row("fusion", "small", True),
    **{f"system{end}": Row("fusion", "base", True) for end in ("3", "4a", "4b", "4c", "4d")},
}
MEMBERS = ("system3", "system4a", "system4b", "system4c", "system4d")
SYSTEMS = ("system1", "system2", "system3", "system4")
MODELS = (*(name for name in ROWS if name not in MEMBERS[1:]), "system4")
ENCODERS = ("atst_tiny", "atst_small", "atst_base")
PRETRAINING_KEYS = ("budget", "batch", "device", "precision")  # of the changes to all models

SHORT_CLIPS = 24
SHORT = {
    "budget": {"steps": 2},
    "batch": {"strong": 2, "weak": 2, "unlabelled": 2},
    "selection": {"checks": 1},
    "head": {"rnn_size": 8},
}
SHORT_CNN = {"filters": [8, 8], "bands": 16, "n_fft": 512}


class Atst(Section):
    size: Literal["tiny", "small", "base"] | None = None
    small: Path | None = None
    base: Path | None = None
    audio: tuple[Path, ...] = ()


class Tuning(Section):
    method: Literal["median", "csebb"] | None = None
    metric: Literal["psds1", "psds2", "f1"] = "psds1"


class Options(Section):
    """docs/challenge.md explains each."""

    models: str | tuple[str, ...] = ("crnn", *SYSTEMS)
    short: bool = False
    clips: PositiveInt | None = None
    real_strong: bool = True
    atst: Atst = Atst()
    tuning: Tuning = Tuning()
    submission: Settings = {}  # noqa: RUF012

    def atst_size(self, published: str) -> str:
        tiny = self.short and not getattr(self.atst, published)
        return self.atst.size or ("tiny" if tiny else published)


def stages(context: Context) -> list[Stage]:
    own, common, single = split_overrides(
        context.overrides, Options.model_fields, [*ROWS, *ENCODERS]
    )
    if (options := validate(Options, own)).short:
        options = validate(Options, {"clips": SHORT_CLIPS} | own)
        common = layered(SHORT, common)
    workdir, root = context.workdir, context.data or context.workdir / "download"
    # A subset has a folder of its own, so that no later run takes it for the whole.
    data = workdir / (f"data_{options.clips}" if options.clips else "data")
    durations = root / desed_data.DURATIONS
    experiment = Experiment(workdir, data, common, durations if durations.exists() else None)
    chosen = chosen_models(options.models, MODELS)
    needed = {*chosen, *(MEMBERS if "system4" in chosen else ())}
    needed |= {"system1"} if any(ROWS[name].takes_cnn for name in needed & ROWS.keys()) else set()
    models = {name: workdir / name / "model" for name in (*ROWS, "system4")}

    def tested(group: str, name: str) -> list[Stage]:
        return [experiment.test(f"{group}/{name}/test", name, models[name])] * (name in chosen)

    def tuned(stage: str, name: str) -> Stage:
        return experiment.tune(stage, models[name], workdir / "tuned" / name, dict(options.tuning))

    plan = [
        download_stage(context, root, lambda root: desed_data.fetch(root, options.real_strong)),
        _check(root, data, options),
    ]
    encoders: dict[str, Stage] = {}
    fusion: list[Stage] = []
    for name, row in ((name, row) for name, row in ROWS.items() if name in needed):
        init = [models["system1"]] * row.takes_cnn
        if size := row.atst and options.atst_size(row.atst):
            changes = {key: common[key] for key in PRETRAINING_KEYS if key in common}
            encoders[size] = _atst(
                size, options, experiment, layered(changes, single[f"atst_{size}"])
            )
            init.append(encoders[size].outputs[-1])
        changes = layered(_encoder(name, size, options.short), common, single[name])
        stage = f"{row.group}/{name}/train"
        (fusion if size else plan).extend(
            [
                experiment.train(stage, workdir / name, f"report/{name}", changes, init),
                *tested(row.group, name),
            ]
        )
    plan += [*encoders.values(), *fusion]
    plan += [tuned(f"tune/{name}", name) for name in chosen if name in ROWS]
    if "system4" in chosen:
        members = [models[name] for name in MEMBERS]
        plan += [
            experiment.ensemble("ensemble/system4/mean", members, models["system4"]),
            *tested("ensemble", "system4"),
            tuned("ensemble/system4/tune", "system4"),
        ]
    plan += [
        experiment.retest(f"evaluate/{name}", name, workdir / "tuned" / name, f"{name}_tuned")
        for name in chosen
    ]
    scores = {n + end: experiment.scores(n + end) for n in chosen for end in ("", "_tuned")}
    systems = [
        {"models": [workdir / "tuned" / name], **({"template": name} if name in SYSTEMS else {})}
        for name in [name for name in chosen if name in SYSTEMS] or chosen[:4]
    ]
    return [
        *plan,
        experiment.score("evaluate/score", scores),
        experiment.report("evaluate/report", scores, "DESED"),
        experiment.submit("submit", systems, context.eval_audio, options.submission),
    ]


def _check(root: Path, data: Path, options: Options) -> Stage:
    parts = desed_data.layout(root)
    if not (options.real_strong and any(parts["real"].audio.glob("*"))):
        del parts["real"]
    inputs = [path for part in parts.values() for path in (part.audio, part.table)]

    def work(_: bool) -> None:
        desed_data.arrange(parts, data, options.clips)

    return Stage("check", work, [data], inputs, [options.clips, fingerprint(root.resolve())])


def _encoder(name: str, size: str | None, short: bool) -> Settings:
    """The changes that give a row's encoder this size of ATST and, if `short`, a tiny CNN."""
    cnn, atst = SHORT_CNN if short else {}, {"size": size}
    by_type = {"crnn": cnn, "atst": atst, "fusion": {"cnn": cnn, "pretrained": atst}}
    return {"encoder": by_type[load_config(f"report/{name}").encoder["type"]]}


def _atst(size: str, options: Options, experiment: Experiment, changes: Settings) -> Stage:
    """Takes the encoder that the user gives, or else pretrains one."""
    run, data, config = experiment.workdir / f"atst_{size}", experiment.data, f"atst_clip_{size}"
    given: Path | None = getattr(options.atst, size, None)
    for path in filter(None, (given, *options.atst.audio)):
        if not path.exists():
            raise InputError(f"atst: {path} does not exist. Check the path.")
    audio = [data / "strong", data / "weak", data / "unlabelled", *options.atst.audio]
    reserved = [data / "development", data / "test"]

    def work(afresh: bool) -> None:
        if afresh or given:
            set_aside(run)
        if given is None:
            sedkit.pretrain(
                audio=audio,
                test_audio=reserved,
                output=run,
                config=config,
                overrides=changes,
                alone=True,
            )
        elif given.is_dir():
            sedkit.load(given).save(run / "model")
        else:
            sedkit.import_checkpoint(given, run / "model")

    inputs = [given] if given else [*audio, *(reserved if options.atst.audio else ())]
    settings = None if given else training_settings(config, changes)
    return Stage(f"atst/{size}", work, [run, run / "model"], inputs, settings)
