"""Speech Commands and UrbanSound8K: their splits, and subsets of their labels.

A split is a table with a `filename` below the data set's folder, its `label`, and its `set`:
training, development or test. Files that a partial download lacks are left out.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from sedkit.core.audio import audio_info, find_audio
from sedkit.core.errors import InputError, log, some
from sedkit.formats.table import read_table, read_text

SETS = ("training", "development", "test")
WORDS = ("yes", "no", "up", "down", "left", "right", "on", "off", "stop", "go")
LISTS = {"development": "validation_list.txt", "test": "testing_list.txt"}
URBAN_TABLE = Path("metadata", "UrbanSound8K.csv")
URBAN_COLUMNS = ("slicefilename", "fold", "class")


def _require(path: Path, data_set: str) -> Path:
    if not path.exists():
        raise InputError(f"{path}: is missing. Give --data the folder of {data_set} itself.")
    return path


def _finished(folder: Path, table: pd.DataFrame) -> pd.DataFrame:
    known = table.label.isin(table.label[table["set"] == "training"])
    for name in SETS:
        if not (table["set"][known] == name).any():
            raise InputError(f"{folder}: this split has no {name} clips. Complete the download.")
    if not known.all():
        log.warning(f"Left out, having no training clips: {some(sorted({*table.label[~known]}))}.")
    return table[known].sort_values("filename", ignore_index=True)[["filename", "label", "set"]]


def speech_commands(
    folder: Path, split: Literal["official", "thesis"], words: Sequence[str] = WORDS
) -> pd.DataFrame:
    """The official lists keep speakers apart. The thesis's split does not: it drops clips shorter
    than a second, and deals out each word's clips 70 / 15 / 15 % at random."""
    present = [word for word in words if (folder / word).is_dir()]
    if len(present) < 2:
        raise InputError(
            f"{folder}: needs a folder for at least two of the words {some(words, len(words))}. "
            "Give --data the folder of Speech Commands itself."
        )
    if absent := [word for word in words if word not in present]:
        log.warning(f"{folder}: has no folder for {some(absent)}; {len(present)} words are used.")
    rows = [(f"{word}/{name}", word) for word in present for name in find_audio(folder / word)]
    table = pd.DataFrame(sorted(rows), columns=["filename", "label"]).assign(set="training")
    if split == "official":
        for name, file in LISTS.items():
            listed = read_text(_require(folder / file, "Speech Commands")).split()
            # By speaker, so that a converted or renumbered clip cannot slip into training.
            table.loc[_speakers(table.filename).isin(_speakers(pd.Series(listed))), "set"] = name
    else:
        table = table[[audio_info(folder / name).duration >= 1 for name in table.filename]]
        words_of = table.sample(frac=1, random_state=0).groupby("label")
        place = (words_of.cumcount() + 0.5) / words_of.label.transform("size")
        table = table.assign(set=pd.cut(place, [0, 0.7, 0.85, 1], labels=SETS).astype(str))
    return _finished(folder, table)


def _speakers(filenames: pd.Series) -> pd.Series:
    return filenames.astype(str).str.replace(r"^.*[/\\]|_nohash_.*$", "", regex=True)


def _urban_clips(folder: Path) -> pd.DataFrame:
    """The listed clips, with a column that says which are `present`."""
    listed = read_table(_require(folder / URBAN_TABLE, "UrbanSound8K"), URBAN_COLUMNS)
    folds = listed.numbers("fold").astype(int)
    files = zip(folds, listed.names("slicefilename"), strict=True)
    names = [f"audio/fold{fold}/{name}" for fold, name in files]
    table = pd.DataFrame({"filename": names, "label": listed.names("class"), "fold": folds})
    return table.assign(present=np.array([(folder / name).is_file() for name in names], bool))


def urban_folds(folder: Path) -> list[int]:
    """The folds of which any clip is present."""
    table = _urban_clips(folder)
    return sorted(map(int, table.fold[table.present].unique()))


def urbansound8k(folder: Path, test: int) -> pd.DataFrame:
    """The data set has no development fold: the last one present before `test` serves."""
    listed = _urban_clips(folder)
    table = listed[listed.present]
    folds = sorted(map(int, table.fold.unique()))
    if test not in folds or len(folds) < 3:
        raise InputError(
            f"{folder}: holds clips of the folds {folds}, but needs the test fold {test} and two "
            "others. Complete the download, or choose other folds=."
        )
    if len(table) < len(listed):
        log.warning(f"{folder}: only {len(table)} of the {len(listed)} listed clips are present.")
    roles = {test: "test", folds[folds.index(test) - 1]: "development"}
    return _finished(folder, table.assign(set=[roles.get(f, "training") for f in table.fold]))


def label_subset(labels: Sequence[str], amount: int | float, seed: int) -> np.ndarray:
    """The rising positions of a count (an int) or a share (a float) of the labels.

    Classes keep their proportions, and each has at least one. With the same seed, a larger subset
    contains a smaller one.
    """
    shuffled = pd.Series(labels).sample(frac=1, random_state=seed)
    classes = shuffled.groupby(shuffled)
    count = max(classes.ngroups, round(amount * len(labels))) if type(amount) is float else amount
    if not classes.ngroups <= count <= len(labels):
        raise InputError(
            f"labels: {amount} is not possible. Give from {classes.ngroups}, one for each class, "
            f"to {len(labels)}, all the training clips."
        )
    # Webster's method of apportionment, after a first seat for every class.
    rank = classes.cumcount()
    turn = ((rank + 0.5) / classes.transform("size")).where(rank > 0, 0)
    return np.sort(turn.sort_values(kind="stable").index[: int(count)])
