"""The demo recipe: from generated sounds to a small detector, its report and a submission."""

from sedkit.config import BUNDLED, Section, merge, validate
from sedkit.core.errors import InputError
from sedkit.core.files import atomic
from sedkit.core.parts import Settings
from sedkit.pipeline.detection import Experiment, split_overrides
from sedkit.pipeline.stages import Context, Stage
from sedkit.pipeline.synthetic import SETS, Synthesis
from sedkit.synth.bank import Bank, read_events, split_bank
from sedkit.synth.toy import write_toy_bank

CONFIG = BUNDLED / "recipes" / "demo" / "train.yaml"
SOUNDS = 100  # of each class
SHARES = {"training": 0.6, "development": 0.2, "test": 0.2}
DEFAULTS = {
    "synth": {
        **{"strong": 160, "weak": 80, "unlabelled": 160, "development": 60, "test": 120},
        "scene": {"seconds": 5, "events": (1, 3), "snr": (-6, 12)},
    },
    "submission": {},
}


class Options(Section):
    synth: Synthesis
    submission: Settings


def stages(context: Context) -> list[Stage]:
    if context.data:
        raise InputError("The demo makes its own data. Leave out --data, or use `sedkit train`.")
    own, changes, _ = split_overrides(context.overrides, Options.model_fields, ())
    options, workdir = validate(Options, merge(DEFAULTS, own)), context.workdir
    sounds, data, run, scores = (workdir / n for n in ("sounds", "data", "rct", "test_scores"))

    def synth(_: bool) -> None:
        with atomic(sounds) as folder:
            write_toy_bank(folder, SOUNDS, options.synth.seed)
        banks = split_bank(Bank(read_events(sounds), []), SHARES, options.synth.seed)
        options.synth.write({name: banks.get(name, banks["training"]) for name in SETS}, data)

    experiment, audio = Experiment(workdir, data, changes), context.eval_audio or data / "test"
    return [
        Stage("synth", synth, [sounds, data], settings=options.synth.model_dump()),
        experiment.train("train", run, CONFIG, changes),
        experiment.predict("predict", run / "model", scores),
        experiment.score("score", {"rct": scores}),
        experiment.report("report", {"rct": scores}, "The sedkit demo"),
        experiment.submit("submit", [{"models": [run / "model"]}], audio, options.submission),
    ]
