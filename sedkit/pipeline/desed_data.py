"""Getting DESED, and laying it out as the five sets of a detection recipe."""

import filecmp
import json
import re
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import chdir
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from sedkit.core.clips import Clip
from sedkit.core.download import download, unpack
from sedkit.core.errors import InputError, log, some
from sedkit.core.events import Events
from sedkit.core.files import atomic
from sedkit.core.ids import match_ids
from sedkit.corpora import check
from sedkit.corpora.leaks import Recordings
from sedkit.corpora.sets import read_labelled, read_unlabelled
from sedkit.formats.labels import write_events, write_tags
from sedkit.formats.table import read_table, read_text
from sedkit.pipeline.detection import training_sets

ZENODO = "https://zenodo.org"
SYNTHETIC = "dcase_synth/{kind}/{split}/synthetic21_{split}/soundscapes"
DURATIONS = "metadata/validation/validation_durations.tsv"
AUDIOSET_NAME = re.compile(r"Y([\w-]{11})_[\d.]+_[\d.]+")  # the video, and the times in it


@dataclass(frozen=True)
class Part:
    audio: Path
    table: Path

    def read(self) -> list[Clip]:
        if not self.table.exists():
            raise InputError(f"{self.table}: no such file. Give DESED's folder as --data.")
        return read_labelled(self.audio, self.table, skip_missing=True)

    def read_unlabelled(self) -> list[Clip]:
        """Its table is a heading and a name a line, and serves only to count what is missing."""
        clips = read_unlabelled(self.audio)
        listed = set(read_text(self.table).split()[1:]) if self.table.exists() else set()
        if missing := listed - match_ids(listed, (clip.id for clip in clips)).keys():
            log.warning(f"{self.table}: {len(missing)} of {len(listed)} recordings are missing.")
        return clips


def layout(root: Path) -> dict[str, Part]:
    """The official layout. The baseline's 16 kHz copies serve where the originals are gone."""

    def part(audio: str, table: str) -> Part:
        copies = root / f"{audio}_16k"
        gone = copies.exists() and not (root / audio).exists()
        return Part(copies if gone else root / audio, root / f"{table}.tsv")

    def synthetic(split: str) -> Part:
        return part(*(SYNTHETIC.format(kind=kind, split=split) for kind in ("audio", "metadata")))

    return {
        "synthetic": synthetic("train"),
        "real": part("audio/train/strong_label_real", "metadata/train/audioset_strong"),
        "weak": part("audio/train/weak", "metadata/train/weak"),
        "unlabelled": part("audio/train/unlabel_in_domain", "metadata/train/unlabel_in_domain"),
        "development": synthetic("validation"),
        "test": part("audio/validation/validation", "metadata/validation/validation"),
    }


def _from_zenodo(record: int, name: str, folder: Path) -> Path:
    listing = download(f"{ZENODO}/api/records/{record}", folder / f".zenodo_{record}.json")
    try:
        checksum = {f["key"]: f["checksum"] for f in json.loads(listing.read_bytes())["files"]}[
            name
        ]
    except (ValueError, KeyError, TypeError) as error:
        listing.unlink()
        raise InputError(f"Zenodo's record {record} lists no {name}. Try again later.") from error
    return download(f"{ZENODO}/records/{record}/files/{name}", folder / name, checksum)


def fetch(root: Path, real_strong: bool) -> None:
    try:
        desed = import_module("desed")
    except ImportError as error:
        raise InputError(
            f"Downloading DESED needs the desed package ({error}). Install sedkit[desed], "
            "or give a folder that holds the data as --data."
        ) from error
    root = root.resolve()
    if not (root / "dcase_synth").exists():
        archive = _from_zenodo(6026841, "dcase_synth.zip", root)
        unpack(archive, root / "dcase_synth", inside="dcase_synth")
    # The package deletes any folder named tmp in the current one, and logs missing clips there.
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        desed.download_audioset_data(str(root), audioset=real_strong)
        shutil.copytree("missing_files", root / "missing_files", dirs_exist_ok=True)


def _video(clip: Clip) -> str | None:
    return match[1] if (match := AUDIOSET_NAME.fullmatch(clip.path.stem)) else None


def _without(clips: list[Clip], reserved: Recordings, videos: set[str], what: str) -> list[Clip]:
    """Two downloads of one video can differ in every sample, so its name counts too."""
    leaked = {clip.id for clip in clips if _video(clip) in videos or reserved.twin(clip)}
    if leaked:
        log.warning(
            f"{len(leaked)} of {len(clips)} {what} clips also occur in the test or development "
            f"set, and are left out: {some(sorted(leaked))}."
        )
    return [clip for clip in clips if clip.id not in leaked]


def _few(clips: Sequence[Clip], limit: int | None) -> list[Clip]:
    """Clips that bring a new class come first."""
    first = {label: clip.id for clip in reversed(clips) for label in clip.labels}
    needed = set(first.values())
    ranked = sorted(clips, key=lambda clip: clip.id not in needed)
    return ranked[: limit and max(limit, len(needed))]


def _sets(parts: dict[str, Part], limit: int | None) -> dict[str, list[Clip]]:
    sets = {"test": parts["test"].read()}
    test = read_unlabelled(parts["test"].audio)
    listed = read_table(parts["test"].table, ("filename", "event_label")).text("filename")
    names = [Path(name).stem for name in (*listed, *(clip.id for clip in test))]
    videos = {match[1] for name in names if (match := AUDIOSET_NAME.fullmatch(name))}
    development = _without(parts["development"].read(), Recordings(test), videos, "development")
    sets["development"], reserved = _few(development, limit), Recordings(test + development)
    for name in ("synthetic", "real", "weak", "unlabelled"):
        if part := parts.get(name):
            clips = part.read_unlabelled() if name == "unlabelled" else part.read()
            sets[name] = _few(_without(clips, reserved, videos, name), limit)
    return sets


def arrange(parts: dict[str, Part], data: Path, limit: int | None) -> None:
    """Link the clips that are there, and that leak nothing, into `data`, and write their tables.

    `limit` is the most clips to take from each part but the test set.
    """
    sets = _sets(parts, limit)
    strong = {f"{part}/{c.id}": c for part in ("synthetic", "real") for c in sets.pop(part, [])}
    named = {"strong": strong} | {name: {c.id: c for c in own} for name, own in sets.items()}
    with atomic(data) as folder:
        for name, clips in named.items():
            if not clips:
                raise InputError(f"All {name} clips are test clips. Check the folder in --data.")
            for key, clip in clips.items():
                (folder / name / key).parent.mkdir(parents=True, exist_ok=True)
                (folder / name / key).symlink_to(clip.path.resolve())
        for name in ("strong", "development"):
            events = {key: clip.events or () for key, clip in named[name].items()}
            write_events(Events.from_clips(events), folder / f"{name}.tsv")
        write_tags({key: c.tags or () for key, c in named["weak"].items()}, folder / "weak.tsv")
        shutil.copyfile(parts["test"].table, folder / "test.tsv")  # whole, for "N of M"
        corpus = check(**training_sets(folder))
        for table in folder.glob("*.tsv"):
            old = data / table.name
            if old.exists() and filecmp.cmp(old, table, shallow=False):
                shutil.copystat(old, table)  # so that what was trained on it stays finished
    log.info(corpus.summary())
