"""From a corpus to the sets of windows that a method is fed."""

import math
import random
import time
from dataclasses import replace

from sedkit.config import Config
from sedkit.core.clips import Clip
from sedkit.core.errors import InputError, log, some
from sedkit.corpora import Corpus
from sedkit.models import ranks
from sedkit.training.cache import Cache, Depth
from sedkit.training.data import Sampler, WindowSet
from sedkit.training.methods import Method
from sedkit.training.scenes import Scenes

UNLABELLED_SHARE = 0.1  # of a time budget, at most, goes to preparing unlabelled audio
FROZEN_SHARE = 0.25  # and this, for each labelled set, to running frozen layers


def require_one_label(corpus: Corpus) -> None:
    """A classifier picks one class for a whole recording."""
    clips = corpus.strong + corpus.soft + corpus.weak + corpus.development
    if odd := [clip.id for clip in clips if len(clip.tags or ()) != 1]:
        raise InputError(
            f"A classifier needs exactly one label for each recording, and no times; {some(odd)} "
            "have others. Give one folder per class, or train a detector with --config quick."
        )


def _sets(corpus: Corpus, config: Config, method: Method) -> dict[str, list[Clip]]:
    sets = dict(corpus.training)
    if method.pools_labelled or not method.uses_labels:
        by_path = {clip.path: clip for clips in sets.values() for clip in clips}
        every = map(by_path.__getitem__, sorted(by_path))  # one cache entry for any labelling
        pool = [replace(clip, events=None, tags=None, confidences=None) for clip in every]
        sets = {**(sets if method.uses_labels else {}), "unlabelled": pool}
    if not (method.uses_labels or config.batch.unlabelled):
        raise InputError("batch.unlabelled: this method uses no labels. Give more than 0.")
    if not (method.uses_unlabelled and config.batch.unlabelled):
        del sets["unlabelled"]
        if corpus.unlabelled:
            log.warning("These settings make no use of the unlabelled recordings.")
    return {name: clips for name, clips in sets.items() if clips}


def build_sampler(cache: Cache, corpus: Corpus, config: Config, method: Method) -> Sampler:
    sets, windows = {}, cache.windows
    depth: Depth = "audio" if method.needs_audio else "frozen" if method.takes_frozen else "front"
    slow = depth == "frozen" and cache.frozen_weights is not None
    if slow:
        log.info("Running the frozen layers once over the data.")
    for name, clips in _sets(corpus, config, method).items():
        deadline = math.inf
        if name == "unlabelled" or slow:
            clips = random.Random(0).sample(clips, len(clips))
            share = UNLABELLED_SHARE if name == "unlabelled" else FROZEN_SHARE
            deadline = time.monotonic() + share * (config.budget.time or math.inf)
        cached = cache.get(clips, windows.training_starts, depth, deadline)
        used = [clip for clip, start in cached.places if not start]
        taught = method.label(used) if name in ("weak", "unlabelled") else None
        sets[name] = WindowSet(cached, windows, corpus.classes, config.data, taught)
        whole = sum(len(windows.training_starts(clip.info)) for clip in clips)
        if len(cached.places) < whole:
            log.warning(f"The time allows for {len(cached.places)} of {whole} {name} windows.")
        if name == "weak" and whole > len(clips) and cache.network.head.kind == "detector":
            log.warning(
                f"Some weakly labelled recordings are longer than {config.window.seconds:g} s; "
                "each of their windows is given all their tags."
            )
    if config.synth and cache.network.head.kind == "classifier":
        raise InputError("synth: scenes hold several events, so they train detectors only.")
    scenes = config.synth and method.uses_labels and Scenes(config, corpus, cache, depth).batch
    sampler = Sampler(sets, config.batch.model_dump(), config.seed, scenes or None)
    if uneven := [f"{n} {name}" for name, n in sampler.sizes.items() if n % ranks.count()]:
        log.warning(
            f"{some(uneven)} windows do not divide among {ranks.count()} processes, so some count "
            "twice in each step. Batch sizes that are multiples of it avoid that."
        )
    return sampler
