"""Writing sets of synthetic scenes, with their labels."""

from pathlib import Path
from typing import Any

import soundfile
from pydantic import ValidationError

from sedkit.core.errors import InputError, choices, log
from sedkit.core.events import Event, Events
from sedkit.core.files import PathLike, atomic
from sedkit.core.parts import explain
from sedkit.formats.labels import write_events, write_tags
from sedkit.formats.table import write_table
from sedkit.metrics.criteria import require
from sedkit.synth.bank import Bank, read_backgrounds, read_events, split_bank
from sedkit.synth.mixer import Mixer, SceneSettings

SHARES = {"": 0.6, "val_": 0.2, "test_": 0.2}  # of the recordings
MAX_CLIPS = 1_000_000
SOURCES = ("filename", "from", "to", "class", "source", "snr")


def synthesise(
    foreground: PathLike,
    output: PathLike,
    background: PathLike | None = None,
    *,
    clips: int = 100,
    val_clips: int = 0,
    test_clips: int = 0,
    seed: int = 0,
    **settings: Any,
) -> Path:
    """Mix events, one folder per class, into backgrounds or generated noise.

    The new folder `output` gets audio/ and labels.tsv, and the same with val_ and test_ in front
    if such clips are asked for. The sets share no source recording. The other keywords are the
    fields of `SceneSettings`.
    """
    output, counts = Path(output), dict(zip(SHARES, (clips, val_clips, test_clips), strict=True))
    for prefix, count in counts.items():
        require(f"{prefix}clips", count, 0 if prefix else 1, MAX_CLIPS)
    require("seed", seed, 0, 2**63)
    for key in sorted(settings.keys() - SceneSettings.model_fields.keys()):
        raise InputError(f"{key}: unknown setting. {choices(key, SceneSettings.model_fields)}")
    try:
        checked = SceneSettings(**settings)
    except ValidationError as error:
        raise InputError(explain(error)) from error
    if output.exists() and (output.is_file() or any(output.iterdir())):
        raise InputError(f"{output}: already exists. Remove it, or choose another folder.")
    for source in filter(None, (foreground, background)):
        if output.resolve().is_relative_to(Path(source).resolve()):
            raise InputError(f"{output}: lies in {source}. Choose a folder outside it.")
    bank = Bank(read_events(Path(foreground)), read_backgrounds(background))
    banks = split_bank(bank, {prefix: SHARES[prefix] for prefix in counts if counts[prefix]}, seed)
    with atomic(output) as folder:
        for prefix, own in banks.items():
            mixer = Mixer(own, checked, (seed, list(SHARES).index(prefix)))
            audio, labels = folder / f"{prefix}audio", folder / f"{prefix}labels.tsv"
            write_set(mixer, counts[prefix], audio, labels, stem=f"{prefix}scene")
    return output


def write_set(
    mixer: Mixer,
    count: int,
    folder: Path,
    table: Path | None,
    weak: bool = False,
    stem: str | None = None,
) -> None:
    """Clips in a new folder, with a list of their sources beside it and their labels in `table`."""
    folder.mkdir(parents=True)
    labels: dict[str, list[Event]] = {}
    sources: list[tuple[object, ...]] = []
    unplaced = 0
    for number in range(count):
        name, scene = f"{stem or folder.name}_{number:04d}.wav", mixer.scene(number)
        soundfile.write(
            folder / name, (scene.audio * 32767).round().astype("int16"), mixer.settings.rate
        )
        labels[name], unplaced = scene.events, unplaced + scene.unplaced
        sources += [
            (name, round(e.onset, 6), round(e.offset, 6), e.label, str(s.path), round(snr, 2))
            for e, s, snr in scene.sources
        ]
    if unplaced and not sources:
        raise InputError("The foreground recordings are silent. Check the folder.")
    if unplaced > len(sources) / 10:
        log.warning(
            f"{folder.name}: {unplaced} of {unplaced + len(sources)} sounds found no room. "
            "Allow longer clips, more polyphony or fewer events."
        )
    write_table(folder.with_name(f"{folder.name}_sources.csv"), SOURCES, sources, "csv")
    if table is None:
        return
    if not weak:
        write_events(Events.from_clips(labels), table)
    else:
        write_tags({name: sorted({e.label for e in own}) for name, own in labels.items()}, table)
