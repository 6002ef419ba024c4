"""From data and a config to a saved model."""

import math
import random
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from sedkit.config import DEFAULT, Config, Overrides, load_config
from sedkit.core.errors import log
from sedkit.core.files import PathLike, remove
from sedkit.corpora import Corpus, Data, load_corpus
from sedkit.inference.model import Model, load
from sedkit.models.device import pick_device
from sedkit.models.network import Network
from sedkit.models.store import ModelCard, save_model
from sedkit.postprocess.tuning import tune_postprocessing
from sedkit.training.budget import Budget
from sedkit.training.cache import Cache
from sedkit.training.data import Sampler, WindowSet
from sedkit.training.loop import CLOSING, Loop
from sedkit.training.methods import METHODS, Method
from sedkit.training.module import TrainingModule
from sedkit.training.runs import Run
from sedkit.training.selection import Development
from sedkit.training.suit import suit

FEW_STEPS = 50
DECODING_SHARE = 0.1  # of a time budget, at most, goes to decoding unlabelled audio


def train(
    *,
    output: PathLike,
    config: PathLike = DEFAULT,
    overrides: Overrides = (),
    max_time: float | str | None = None,
    max_steps: int | None = None,
    seed: int | None = None,
    force: bool = False,
    started: float | None = None,
    **data: Any,
) -> Model:
    """Train a detector, or resume the same run, and leave it in `output`/model.

    The other keywords are the fields of `Data`: audio, labels, val_audio and so on. `max_time`
    is seconds or text such as "10m"; it counts from `started` (`time.monotonic`), or from now.
    """
    started = time.monotonic() if started is None else started
    flags = {"budget.time": max_time, "budget.steps": max_steps, "seed": seed}
    settings = load_config(config, overrides, {k: v for k, v in flags.items() if v is not None})
    device = pick_device(settings.device)
    corpus = load_corpus(Data(**data), settings.data.holdout, settings.data.weak_holdout)
    settings.postprocess.check_classes(corpus.classes)
    run = Run(Path(output))
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        settings = suit(settings, corpus)
        torch.manual_seed(settings.seed)
        network = Network(settings.encoder, settings.head, corpus.classes)
        network.place(device, settings.precision)
        windows = network.encoder.windows(settings.window)
        with run.claim(settings, corpus.fingerprint(), force):
            if run.model.exists():
                log.info(f"{run.folder} is already finished. Pass --force to train it again.")
            else:
                cache = Cache(settings.data.cache or run.cache, network, windows)
                _fit(run, cache, corpus, settings, started)
            remove(run.cache)
    return load(run.model, settings.device, settings.precision)


def _sampler(cache: Cache, corpus: Corpus, config: Config, method: Method) -> Sampler:
    sets, windows = {}, cache.windows
    for name, clips in corpus.training.items():
        deadline = math.inf
        if name == "unlabelled":
            if clips and not (method.uses_unlabelled and config.batch.unlabelled):
                log.warning("These settings make no use of the unlabelled recordings.")
                continue
            clips = random.Random(0).sample(clips, len(clips))
            deadline = time.monotonic() + DECODING_SHARE * (config.budget.time or math.inf)
        if not clips:
            continue
        cached = cache.get(clips, windows.training_starts, not method.needs_audio, deadline)
        sets[name] = WindowSet(cached, windows, corpus.classes, config.data)
        whole = sum(len(windows.training_starts(clip.info)) for clip in clips)
        if len(cached.places) < whole:
            log.warning(f"The time allows for {len(cached.places)} of {whole} unlabelled windows.")
        if name == "weak" and whole > len(clips):
            log.warning(
                f"Some weakly labelled recordings are longer than {config.window.seconds:g} s; "
                "each of their windows is given all their tags."
            )
    return Sampler(sets, config.batch.model_dump(), config.seed)


def _fit(run: Run, cache: Cache, corpus: Corpus, config: Config, started: float) -> None:
    network, windows = cache.network, cache.windows
    method = METHODS.build(config.method, network).to(network.device)
    log.info(
        f"Training {len(corpus.classes)} classes at {windows.rate} Hz, with frames of "
        f"{1000 * windows.hop / windows.rate:.3g} ms and windows of {config.window.seconds:.3g} s, "
        f"on {network.device} in {str(network.encoder.compute_dtype).removeprefix('torch.')}."
    )
    development = Development(corpus.development, cache, config) if corpus.development else None
    sampler = _sampler(cache, corpus, config, method)
    limits = config.budget.steps, (config.budget.epochs or 0) * sampler.steps_per_epoch
    budget = Budget(min(filter(None, limits), default=None), config.budget.time, started)
    module = TrainingModule(network, method, config, budget)
    loop = Loop(module, sampler, development, run)
    loop.fit()
    if budget.seconds and not budget.steps and module.step < FEW_STEPS:
        log.warning(f"The time allowed for only {module.step} steps. Expect little of this model.")

    network.load_state_dict(loop.best.weights)
    for_scores = for_events = config.postprocess
    if config.tune and development and len(development.truth):
        scores = loop.best_scores or development.raw_scores(network)
        for_scores, for_events = tune_postprocessing(
            scores, development.truth, config.postprocess, budget.deadline - CLOSING
        )
    card = ModelCard(
        classes=corpus.classes,
        encoder=config.encoder,
        head=config.head,
        window=config.window,
        for_scores=for_scores,
        for_events=for_events,
        provenance={
            "sedkit": version("sedkit"),
            "method": config.method,
            "seed": config.seed,
            "steps": module.step,
            "selected_step": loop.best.step,
            "development": loop.best.figures,
        },
    )
    save_model(run.model, network, card)
