"""Strongly labelled windows that are mixed anew for every step."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from sedkit.config import Config, validate
from sedkit.core.errors import InputError, log, some
from sedkit.corpora import Corpus
from sedkit.formats.labels import class_key
from sedkit.formats.table import read_table
from sedkit.synth.bank import Bank, read_backgrounds, read_events, recording_sources
from sedkit.synth.mixer import Mixer, SceneSettings
from sedkit.training.batch import Batch
from sedkit.training.cache import Cache, Depth
from sedkit.training.data import frame_targets, own_share, parted

STREAM = 1000  # sets these scenes apart from those that `sedkit synth` writes with the same seed


def _reserved(corpus: Corpus) -> Iterable[Path]:
    """The recordings in development and test scenes that `sedkit synth` wrote beside the data."""
    trained = {clip.path.parent for clips in corpus.training.values() for clip in clips}
    held = {clip.path.parent for clip in corpus.development} - trained
    lists = {folder.with_name(f"{folder.name}_sources.csv") for folder in held if folder.name}
    for folder in trained | held:
        lists |= {*folder.parent.glob("test*_sources.csv"), *folder.parent.glob("val*_sources.csv")}
    for table in filter(Path.is_file, lists):
        yield from map(Path, read_table(table, ("source",)).text("source"))


def training_bank(config: Config, corpus: Corpus) -> Bank:
    """The bank, under the corpus's class names and without development or test recordings."""
    assert config.synth is not None
    events = read_events(config.synth.foreground)
    names = {class_key(name): name for name in corpus.classes}
    if unknown := [name for name in events if class_key(name) not in names]:
        raise InputError(
            f"{config.synth.foreground}: the training labels have no class {some(unknown)}. "
            "Rename the folders, or move them out."
        )
    sources = recording_sources([stretch for own in events.values() for stretch in own])
    taken = {path.parts[-2:] for path in _reserved(corpus)}
    barred = {source for stretch, source in sources.items() if stretch.path.parts[-2:] in taken}
    kept = {
        names[class_key(c)]: [s for s in own if sources[s] not in barred]
        for c, own in events.items()
    }
    if left_out := len(sources) - sum(map(len, kept.values())):
        log.warning(f"{left_out} foreground files are in development or test scenes, and left out.")
    if left_out == len(sources):
        raise InputError(f"{config.synth.foreground}: holds no training recordings. Add some.")
    return Bank(
        {c: own for c, own in kept.items() if own}, read_backgrounds(config.synth.background)
    )


class Scenes:
    def __init__(self, config: Config, corpus: Corpus, cache: Cache, depth: Depth) -> None:
        assert config.synth is not None
        self.cache, self.depth, self.classes = cache, depth, corpus.classes
        self.size, self.data = config.batch.synthetic, config.data
        windows = cache.windows
        shape = {"seconds": windows.size / windows.rate, "rate": windows.rate}
        settings = validate(SceneSettings, config.synth.scene | shape, "synth.scene.")
        self.mixer = Mixer(training_bank(config, corpus), settings, (config.seed, STREAM))
        self.known = next((clip.known for clip in corpus.strong + corpus.weak), None)

    def batch(self, step: int) -> Batch:
        windows = self.cache.windows
        numbers = own_share(step * self.size + np.arange(self.size))
        scenes = list(map(self.mixer.scene, numbers.tolist()))
        scale, targets = windows.rate / windows.hop, []
        for scene in scenes:
            spans = [
                (e.onset * scale, e.offset * scale, self.classes.index(e.label))
                for e in scene.events
            ]
            shape = windows.frames, len(self.classes)
            apart = parted(np.reshape(spans, (-1, 3)), self.data.gap)
            targets.append(frame_targets(apart, *shape, self.data.targets))
        audio = torch.from_numpy(np.stack([scene.audio for scene in scenes]))
        frames = torch.from_numpy(np.stack(targets))
        known = torch.tensor([not self.known or c in self.known for c in self.classes])
        known = known.repeat(len(scenes), 1)
        masks = (known, torch.zeros(len(scenes), dtype=torch.bool)) if self.known else ()
        batch = Batch(audio, frames, (frames.amax(1) > 0).float(), known, known & False, *masks)
        batch = batch.to(self.cache.network.device)
        return replace(batch, inputs=self.cache.features(batch.inputs, self.depth))
