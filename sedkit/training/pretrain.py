"""Training an encoder on audio alone."""

import time
from collections.abc import Iterator

from sedkit.config import Overrides
from sedkit.core.audio import audio_info
from sedkit.core.clips import Clip
from sedkit.core.errors import InputError, log
from sedkit.core.files import PathLike
from sedkit.corpora import Corpus
from sedkit.corpora.leaks import Recordings
from sedkit.corpora.sets import read_unlabelled
from sedkit.inference.embedding import Embedder
from sedkit.training.fit import Paths, budgeted, fit, paths
from sedkit.training.launch import joined
from sedkit.training.methods import METHODS


def _clips(sources: Paths) -> Iterator[Clip]:
    for path in paths(sources):
        yield from (
            [Clip(path.name, path, audio_info(path))] if path.is_file() else read_unlabelled(path)
        )


def _corpus(audio: Paths, test_audio: Paths) -> Corpus:
    clips = {clip.path.resolve(): clip for clip in _clips(audio)}
    reserved = Recordings(_clips(test_audio))
    kept = [clip for clip in clips.values() if not reserved.twin(clip)]
    if len(kept) < len(clips):
        log.warning(f"{len(clips) - len(kept)} recordings are test recordings, and are left out.")
    if not kept:
        raise InputError("No audio is left to pretrain on. Give --audio a folder of recordings.")
    return Corpus((), [], [], kept, [], [])


def pretrain(
    *,
    audio: Paths,
    output: PathLike,
    test_audio: Paths = (),
    config: PathLike = "atst_frame_tiny",
    overrides: Overrides = (),
    init: Paths = (),
    max_time: float | str | None = None,
    max_steps: int | None = None,
    seed: int | None = None,
    force: bool = False,
    alone: bool = False,
    started: float | None = None,
) -> Embedder:
    """Pretrain an encoder on files and folders of audio, except copies of `test_audio`.

    The result, in `output`/model, is for `train`'s `init`. The rest is as in `train`.
    """
    started = time.monotonic() if started is None else started
    settings = budgeted(config, overrides, max_time, max_steps, seed)
    if METHODS.find(settings.method).uses_labels or settings.first:
        raise InputError(
            f"{config}: needs labels. Use it with `sedkit train`, or choose a config such as "
            "atst_frame_tiny; a file of your own can extend one."
        )
    with joined(settings.device, alone):
        return fit(_corpus(audio, test_audio), settings, output, init, force, started)
