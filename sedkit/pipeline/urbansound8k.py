"""The urbansound8k recipe: city sounds, classified from few labels."""

from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field

from sedkit.corpora.clip_sets import urban_folds, urbansound8k
from sedkit.pipeline.accuracy_table import Published, accuracy_table
from sedkit.pipeline.classification import Archive, Split, classification_stages
from sedkit.pipeline.stages import Context, Stage
from sedkit.pipeline.study import OneOrMore, Study, read_study

ARCHIVE = Archive(
    "https://zenodo.org/records/1203745/files/UrbanSound8K.tar.gz",
    "md5:9aa69802bbf37fb986f71ec1483a196e",
    "UrbanSound8K",
)
PUBLISHED: Published = {
    ("tcn", ""): {0.01: (22.58, 21.74), 0.1: (28.55, 43.49), 1.0: (68.82, None)},
    ("ckcnn", ""): {0.01: (16.13, 24.61), 0.1: (29.99, 31.54), 1.0: (40.50, None)},
    ("gabor", ""): {0.01: (17.20, 21.03), 0.1: (28.91, 33.21), 1.0: (36.08, None)},
    ("m11", ""): {0.01: (27.72, 42.77), 0.1: (51.61, 62.84), 1.0: (74.43, None)},
}


class UrbanStudy(Study):
    """The thesis tests on fold 10, and the official protocol on each fold in turn. `folds` names
    other test folds."""

    split: Literal["official", "thesis"] = "thesis"
    folds: OneOrMore[Annotated[int, Field(ge=1, le=10)]] | None = None


def stages(context: Context) -> list[Stage]:
    study, changes = read_study(UrbanStudy, context.overrides)
    folder, folds = ARCHIVE.folder(context), study.folds or [10]
    if study.split == "official" and not study.folds:
        folds = (context.data and urban_folds(folder)) or list(range(1, 11))
    splits = {f"fold{fold}": Split(partial(urbansound8k, folder, fold)) for fold in folds}
    trials = study.trials("urbansound8k", list(splits), changes)
    return classification_stages(context, ARCHIVE, splits, trials)


def summary(results: dict[str, Any]) -> str:
    return accuracy_table(results, PUBLISHED, {79: 0.01, 790: 0.1})
