import os

import pytest
from factories import TINY

import sedkit
from sedkit.synth.toy import write_toy_set

os.environ["SEDKIT_DEVICE"] = "cpu"  # where runs repeat bit for bit


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """Keywords for `sedkit.train`: a few clips of 2 s in each kind of set."""
    root = tmp_path_factory.mktemp("toy")
    sets = {"strong": 16, "weak": 6, "unlabelled": 6, "dev": 8}
    for seed, (name, count) in enumerate(sets.items()):
        write_toy_set(root / name, count, "strong" if name == "dev" else name, seed, seconds=2)
    return {
        "audio": root / "strong",
        "labels": root / "strong.tsv",
        "weak_audio": root / "weak",
        "weak_labels": root / "weak.tsv",
        "unlabelled": root / "unlabelled",
        "val_audio": root / "dev",
        "val_labels": root / "dev.tsv",
    }


@pytest.fixture(scope="session")
def trained(toy, tmp_path_factory):
    """A finished run folder."""
    run = tmp_path_factory.mktemp("trained") / "run"
    sedkit.train(output=run, max_steps=150, overrides=TINY["quick"], **toy)
    return run
