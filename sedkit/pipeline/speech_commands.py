"""The speech_commands recipe: spoken words, classified from few labels."""

from functools import partial
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from sedkit.corpora.clip_sets import WORDS, speech_commands
from sedkit.pipeline.accuracy_table import Published, accuracy_table
from sedkit.pipeline.classification import Archive, Split, classification_stages
from sedkit.pipeline.stages import Context, Stage
from sedkit.pipeline.study import Study, read_study

ARCHIVE = Archive(
    "https://storage.googleapis.com/download.tensorflow.org/data/speech_commands_v0.02.tar.gz",
    "sha256:af14739ee7dc311471de98f5f9d2c9191b18aedfe957f4a6ff791c709868ff58",
)
PUBLISHED: Published = {
    ("tcn", ""): {0.01: (12.34, 26.91), 0.1: (61.25, 77.58), 1.0: (94.77, None)},
    ("ckcnn", ""): {0.01: (13.84, 14.12), 0.1: (20.34, 23.48), 1.0: (71.66, None)},
    ("gabor", ""): {0.01: (12.39, 12.92), 0.1: (25.58, 34.10), 1.0: (80.96, None)},
    ("m11", ""): {0.01: (78.76, 72.19), 0.1: (92.56, 91.92), 1.0: (97.27, None)},
    ("ckcnn", "cooldown10"): {0.1: (None, 26.91)},
    ("ckcnn", "cooldown50"): {0.1: (None, 25.56)},
}


def _word(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("put quotes round yes, no, on and off")
    return value


class SpeechStudy(Study):
    words: list[Annotated[str, BeforeValidator(_word), Field(pattern=r"^\w+$")]] = Field(
        default=list(WORDS)
    )


def stages(context: Context) -> list[Stage]:
    study, changes = read_study(SpeechStudy, context.overrides)
    words = sorted(set(study.words))
    split = Split(partial(speech_commands, ARCHIVE.folder(context), study.split, words), words)
    trials = study.trials("speech_commands", [study.split], changes)
    return classification_stages(context, ARCHIVE, {study.split: split}, trials)


def summary(results: dict[str, Any]) -> str:
    return accuracy_table(results, PUBLISHED, {245: 0.01, 2448: 0.1})
