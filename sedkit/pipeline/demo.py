"""The demo recipe: synthetic sounds, a small detector trained with RCT, and its test scores."""

from pydantic import NonNegativeInt, PositiveInt

import sedkit
from sedkit.config import BUNDLED, Section, load_config, validate
from sedkit.core.files import atomic, remove, write_json
from sedkit.pipeline.stages import RESULTS, Context, Stage
from sedkit.synth.toy import write_toy_set

CONFIG = BUNDLED / "recipes" / "demo" / "train.yaml"


class Synthesis(Section):
    """The number of clips in each set."""

    strong: PositiveInt = 160
    weak: PositiveInt = 80
    unlabelled: PositiveInt = 160
    development: PositiveInt = 60
    test: PositiveInt = 120
    seed: NonNegativeInt = 0


def stages(context: Context) -> list[Stage]:
    """Keys under `synth` size the data; all others change the training config."""
    workdir, overrides = context.workdir, context.overrides
    changes = {key: value for key, value in overrides.items() if key != "synth"}
    synthesis = validate(Synthesis, overrides.get("synth", {}), "synth.")
    config = load_config(CONFIG, changes)
    data, run, scores = workdir / "data", workdir / "rct", workdir / "test_scores"

    def synth(_: bool) -> None:
        with atomic(data) as folder:
            for number, (name, count) in enumerate(synthesis.model_dump(exclude={"seed"}).items()):
                kind = name if name in ("weak", "unlabelled") else "strong"
                write_toy_set(folder / name, count, kind, seed=(synthesis.seed, number))

    def train(afresh: bool) -> None:
        if afresh:
            remove(run)
        sedkit.train(
            output=run,
            config=CONFIG,
            overrides=changes,
            audio=data / "strong",
            labels=data / "strong.tsv",
            weak_audio=data / "weak",
            weak_labels=data / "weak.tsv",
            unlabelled=data / "unlabelled",
            val_audio=data / "development",
            val_labels=data / "development.tsv",
            test_audio=data / "test",
        )

    def predict(_: bool) -> None:
        model = sedkit.load(run / "model", config.device, config.precision)
        sedkit.predict(model, data / "test", scores, format="scores", force=True)

    def score(_: bool) -> None:
        write_json(workdir / RESULTS, {"rct": sedkit.score(scores, data / "test.tsv").to_dict()})

    return [
        Stage("synth", synth, [data], settings=synthesis.model_dump()),
        Stage("train", train, [run, run / "model"], [data], config.model_dump(mode="json")),
        Stage("predict", predict, [scores], [run / "model", data / "test"]),
        Stage("score", score, [workdir / RESULTS], [scores, data / "test.tsv"]),
    ]
