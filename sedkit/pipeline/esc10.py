"""The esc10 recipe: real sounds in synthetic scenes, and three ways to train on them."""

from pathlib import Path
from typing import Literal

from sedkit.config import BUNDLED, Section, merge, validate
from sedkit.core.download import download, unpack
from sedkit.core.errors import InputError, log, some
from sedkit.core.parts import Settings
from sedkit.formats.labels import class_key
from sedkit.formats.table import read_table
from sedkit.pipeline.detection import (
    Experiment,
    chosen_models,
    download_stage,
    layered,
    split_overrides,
)
from sedkit.pipeline.stages import Context, Stage
from sedkit.pipeline.synthetic import SETS, Synthesis
from sedkit.synth.bank import (
    ESC_NAME,
    Bank,
    Stretch,
    read_backgrounds,
    read_events,
    split_backgrounds,
    whole,
)

URL = "https://github.com/karolpiczak/ESC-50/archive/master.zip"  # no checksum is published
UNPACKED, TABLE = "ESC-50-master", "meta/esc50.csv"
MODELS = ("supervised", "mean_teacher", "rct", "mean_teacher_labelled", "rct_labelled")
FOLDS = dict(zip("12345", SETS, strict=True))
SUSTAINED = ("chainsaw", "clock_tick", "crackling_fire", "helicopter", "rain", "sea_waves")
BACKGROUND_SHARES = {"training": 0.6, "development": 0.2, "test": 0.2}
DEFAULTS = {
    "synth": {
        **{"strong": 400, "weak": 200, "unlabelled": 600, "development": 200, "test": 400},
        "scene": {"trim": 20, "shortest": 0.25, "sustained": SUSTAINED},
    }
}


class Options(Section):
    synth: Synthesis
    background: Literal["noise"] | Path | None = None
    models: str | tuple[str, ...] = MODELS[:3]
    submission: Settings = {}  # noqa: RUF012


def _events(root: Path) -> dict[str, list[Stretch]]:
    """From ESC-50 as published, or from a bank with a folder for each class."""
    if (root / "foreground").is_dir():
        return read_events(root / "foreground")
    folder = next((f for f in (root, root / UNPACKED) if (f / TABLE).exists()), None)
    if folder is None:
        raise InputError(
            f"{root}: has neither {TABLE} nor foreground/. Give the folder of ESC-50 as --data, "
            "or download it there with --stage download."
        )
    table = read_table(folder / TABLE, columns := ("filename", "category", "esc10"))
    events: dict[str, list[Stretch]] = {}
    for name, label, chosen in sorted(zip(*map(table.names, columns), strict=True)):
        if chosen.lower() in ("true", "1"):
            events.setdefault(class_key(label), []).append(whole(folder / "audio" / name))
    if not events:
        raise InputError(f"{folder / TABLE}: no row has True under esc10. Use the published table.")
    return events


def fold_banks(root: Path, background: Path | None, seed: int) -> dict[str, Bank]:
    """One fold for each set. A source recording that is in two stays in the later one."""
    events, named, last = _events(root), {}, dict[str, str]()
    for sound in (sound for sounds in events.values() for sound in sounds):
        if not (match := ESC_NAME.fullmatch(sound.path.stem)):
            raise InputError(
                f"{sound.path}: its name gives no fold. Name it FOLD-ID-TAKE, as in 1-100032-A, "
                "or use `sedkit synth`."
            )
        named[sound] = fold, source = match["fold"], match["source"]
        last[source] = max(last.get(source, fold), fold)
    if shared := [
        sound.path.name for sound, (fold, source) in named.items() if fold < last[source]
    ]:
        log.warning(f"Left out {some(shared)}: a later fold has the same source recording.")
    backgrounds = split_backgrounds(read_backgrounds(background), BACKGROUND_SHARES, seed)
    banks = {}
    for fold, name in FOLDS.items():
        own = {
            label: [s for s in sounds if named[s][0] == last[named[s][1]] == fold]
            for label, sounds in events.items()
        }
        if lacking := [label for label, sounds in own.items() if not sounds]:
            raise InputError(f"{root}: fold {fold} has no clip of {some(lacking)}. Add some.")
        banks[name] = Bank(own, backgrounds.get(name, backgrounds["training"]))
    return banks


def _download(root: Path) -> None:
    if not (root / UNPACKED).exists():
        unpack(download(URL, root / "ESC-50.zip"), root / UNPACKED, inside=UNPACKED)


def stages(context: Context) -> list[Stage]:
    own, changes, single = split_overrides(context.overrides, Options.model_fields, MODELS)
    options, workdir = validate(Options, merge(DEFAULTS, own)), context.workdir
    root, data = context.data or workdir / "download", workdir / "data"
    background = options.background if isinstance(options.background, Path) else None
    if options.background is None and (root / "background").is_dir():
        background = root / "background"

    def synth(_: bool) -> None:
        options.synth.write(fold_banks(root, background, options.synth.seed), data)

    sources = [root / part for part in ("foreground", "audio", TABLE, UNPACKED)]
    sources += [background] if background else []
    plan = [
        download_stage(context, root, _download),
        Stage("synth", synth, [data], sources, options.synth.model_dump()),
    ]
    experiment, models = Experiment(workdir, data, changes), {}
    for name in chosen_models(options.models, MODELS):
        run, config = workdir / name, BUNDLED / "recipes" / "esc10" / f"{name}.yaml"
        plan.append(experiment.train(f"train/{name}", run, config, layered(changes, single[name])))
        models[name] = run / "model"
    if len(models) > 1:
        mean, tuned = workdir / "ensemble" / "mean", workdir / "ensemble" / "model"
        plan.append(experiment.ensemble("ensemble/mean", list(models.values()), mean))
        plan.append(experiment.tune("ensemble/tune", mean, tuned, {}))
        models["ensemble"] = tuned
    scores = {name: experiment.scores(name) for name in models}
    systems = [{"models": [list(models.values())[-1]]}]
    return [
        *plan,
        *(experiment.test(f"evaluate/{name}", name, models[name]) for name in models),
        experiment.score("evaluate/score", scores),
        experiment.report("evaluate/report", scores, "ESC-10 scenes"),
        experiment.submit(
            "submit", systems, context.eval_audio or data / "test", options.submission
        ),
    ]
