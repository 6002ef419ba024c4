"""The five sets of a recipe that makes its own scenes."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import NonNegativeInt, PositiveInt

from sedkit.config import Section
from sedkit.core.files import atomic
from sedkit.synth.bank import Bank
from sedkit.synth.mixer import Mixer, SceneSettings
from sedkit.synth.scenes import write_set

SETS = ("strong", "weak", "unlabelled", "development", "test")


class Synthesis(Section):
    """The number of clips in each set, and what they are like."""

    strong: PositiveInt
    weak: PositiveInt
    unlabelled: PositiveInt
    development: PositiveInt
    test: PositiveInt
    seed: NonNegativeInt = 0
    scene: SceneSettings

    def write(self, banks: Mapping[str, Bank], data: Path) -> None:
        """`banks` has one for each set, which must be apart in training, development and test."""
        with atomic(data) as folder:
            for number, name in enumerate(SETS):
                mixer = Mixer(banks[name], self.scene, (self.seed, number))
                table = None if name == "unlabelled" else folder / f"{name}.tsv"
                write_set(mixer, getattr(self, name), folder / name, table, weak=name == "weak")
