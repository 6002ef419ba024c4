"""From data and a config to a saved model."""

import gc
import json
import time
from collections.abc import Sequence
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sedkit.config import DEFAULT, Config, Overrides, load_config, split_stages
from sedkit.core.audio import stream_audio
from sedkit.core.errors import log
from sedkit.core.files import PathLike, remove
from sedkit.core.windows import Windows
from sedkit.corpora import Corpus, Data, load_corpus
from sedkit.inference.model import load
from sedkit.models import ranks
from sedkit.models.device import pick_device
from sedkit.models.encoders import Encoder
from sedkit.models.folder import CARD
from sedkit.models.network import Network
from sedkit.models.store import ModelCard, save_model
from sedkit.postprocess.tuning import tune_postprocessing
from sedkit.training import initial
from sedkit.training.budget import Budget
from sedkit.training.cache import Cache
from sedkit.training.feed import build_sampler, require_one_label
from sedkit.training.launch import joined, require_same
from sedkit.training.loop import CLOSING, Loop
from sedkit.training.methods import METHODS
from sedkit.training.module import TrainingModule
from sedkit.training.runs import Run
from sedkit.training.selection import Development
from sedkit.training.suit import suit

FEW_STEPS = 50
CALIBRATION_CLIPS = 256

Paths = PathLike | Sequence[PathLike]


def paths(given: Paths) -> list[Path]:
    return [Path(one) for one in ([given] if isinstance(given, str | Path) else given)]


def budgeted(
    config: PathLike,
    overrides: Overrides,
    max_time: float | str | None,
    max_steps: int | None,
    seed: int | None,
) -> Config:
    flags = {"budget.time": max_time, "budget.steps": max_steps, "seed": seed}
    return load_config(config, overrides, {k: v for k, v in flags.items() if v is not None})


def train(
    *,
    output: PathLike,
    config: PathLike = DEFAULT,
    overrides: Overrides = (),
    init: Paths = (),
    max_time: float | str | None = None,
    max_steps: int | None = None,
    seed: int | None = None,
    force: bool = False,
    alone: bool = False,
    started: float | None = None,
    **data: Any,
) -> Any:
    """Train a model, or resume the same run, leave it in `output`/model, and return it.

    `init` names model folders to start from. The other keywords are the fields of `Data`: audio,
    labels, val_audio and so on. `max_time` is seconds or text such as "10m"; it counts from
    `started` (`time.monotonic`), or from now. The processes of torchrun or srun train one model
    together, unless `alone`.
    """
    started = time.monotonic() if started is None else started
    settings = budgeted(config, overrides, max_time, max_steps, seed)
    with joined(settings.device, alone):
        corpus = load_corpus(Data(**data), settings.data.holdout, settings.data.weak_holdout)
        return fit(corpus, settings, output, init, force, started)


def fit(
    corpus: Corpus,
    config: Config,
    output: PathLike,
    init: Paths = (),
    force: bool = False,
    started: float | None = None,
) -> Any:
    """`train`, for a corpus and a config that are loaded already."""
    started = time.monotonic() if started is None else started
    device, run = pick_device(config.device), Run(Path(output))
    config.postprocess.check_classes(corpus.classes)
    folders = paths(init)
    gifts = initial.plan(config, folders)
    sources = [*folders, *map(Path, filter(None, [config.method.get("teacher")]))]
    run.refuse_own(sources)
    gpus = {} if device.type == "cpu" else {"devices": [device], "device_type": device.type}
    with torch.random.fork_rng(**{"devices": []} | gpus), ExitStack() as held:
        config = suit(initial.fitted(config, gifts), corpus)
        first, main = split_stages(config)
        first = first and suit(first, corpus)
        network = _network(first or main, corpus)
        if network.head.kind == "classifier":
            require_one_label(corpus)
        data, models = corpus.fingerprint(), [*map(initial.model_digest, sources)]
        require_same(output=run.folder.resolve(), settings=config, data=(data, models))
        ranks.on_first(lambda: held.enter_context(run.claim(config, data, force, models)))
        cache, early = config.data.cache or run.cache, Run(run.first)
        if ranks.on_first(run.model.exists):
            log.info(f"{run.folder} is already finished. Pass --force to train it again.")
        else:
            if first:
                if not ranks.on_first(early.model.exists):
                    log.info("First stage.")
                    _stage(early, network, gifts, cache, corpus, first, started)
                log.info("Second stage.")
                network, gifts = _network(main, corpus), initial.plan(main, [early.model])
            _stage(run, network, gifts, cache, corpus, main, started)
        # NFS and Windows keep a file that is still mapped, and Lightning's cycles hold the cache.
        ranks.from_each(gc.collect())
        ranks.on_first(lambda: remove(run.cache))
    return load(run.model, config.device, config.precision)


def _network(config: Config, corpus: Corpus) -> Network:
    torch.manual_seed(config.seed)
    network = Network(config.encoder, config.head, corpus.classes)
    network.encoder.windows(config.window)
    return network.place(pick_device(config.device), config.precision)


def _calibrate(network: Network, windows: Windows, corpus: Corpus) -> None:
    encoder = network.encoder
    if type(encoder).calibrate is not Encoder.calibrate:
        clips = [clip for clips in corpus.training.values() for clip in clips]
        sample = clips[:: -(-len(clips) // CALIBRATION_CLIPS)]
        audio = [next(windows.cut(stream_audio(clip.path, windows.rate), [0])) for clip in sample]
        encoder.calibrate(encoder.front(torch.from_numpy(np.stack(audio)).to(network.device)))


def _card(config: Config, corpus: Corpus, kind: Any, **provenance: object) -> ModelCard:
    return ModelCard(
        kind=kind,
        classes=corpus.classes,
        encoder=config.encoder,
        head=config.head,
        window=config.window,
        for_scores=config.postprocess,
        for_events=config.postprocess,
        provenance={
            "sedkit": version("sedkit"),
            "method": config.method,
            "seed": config.seed,
            **provenance,
        },
    )


def _keep_best(folder: Path, network: Network, card: ModelCard, count: int) -> None:
    """Add a checkpoint, and drop all but the best; the later wins a tie."""

    def merit(model: Path) -> tuple[float, int]:
        stored = json.loads((model / CARD).read_bytes())["provenance"]
        return sum(stored["development"].values()), stored["steps"]

    save_model(folder / f"step_{card.provenance['steps']}", network, card)
    for model in sorted(folder.glob("step_*"), key=merit)[:-count]:
        remove(model)


def _stage(
    run: Run,
    network: Network,
    gifts: list[initial.Gift],
    cache_folder: Path,
    corpus: Corpus,
    config: Config,
    started: float,
) -> None:
    windows = network.encoder.windows(config.window)
    initial.initialise(network, gifts)
    if not gifts:
        _calibrate(network, windows, corpus)
    method = METHODS.build(config.method, network).to(network.device)
    kind = network.head.kind if method.uses_labels else "encoder"
    log.info(
        f"{'Pretraining' if kind == 'encoder' else f'Training {len(corpus.classes)} classes'} at "
        f"{windows.rate} Hz, with frames of {1000 * windows.hop / windows.rate:.3g} ms and windows "
        f"of {config.window.seconds:.3g} s, on {network.device} in "
        f"{str(network.encoder.compute_dtype).removeprefix('torch.')}."
    )
    cache, development = Cache(cache_folder, network, windows), None
    if corpus.development and kind != "encoder":
        development = Development(corpus.development, cache, config)
    sampler = build_sampler(cache, corpus, config, method)
    epoch_steps = sampler.steps_per_epoch(config.schedule.epoch)
    limits = config.budget.steps, (config.budget.epochs or 0) * epoch_steps
    budget = Budget(min(filter(None, limits), default=None), config.budget.time, started)
    module = TrainingModule(network, method, config, budget, epoch_steps)

    def keep(checked: Network, step: int, figures: dict[str, float]) -> None:
        if config.selection.keep:
            card = _card(config, corpus, kind, steps=step, development=figures)
            _keep_best(run.kept, checked, card, config.selection.keep)

    loop = Loop(module, sampler, development, run, keep)
    loop.fit()
    if budget.seconds and not budget.steps and module.step < FEW_STEPS:
        log.warning(f"The time allowed for only {module.step} steps. Expect little of this model.")

    network.load_state_dict(loop.best.weights)
    course = {"steps": module.step, "selected_step": loop.best.step}
    epochs = {"epochs": loop.history.epochs()} if loop.history.totals else {}
    card = _card(config, corpus, kind, **course, development=loop.best.figures, **epochs)
    if config.tune and kind == "detector" and development and len(development.truth):
        scores = loop.best_scores or development.raw_scores(network)
        tuning = scores, development.truth, config.postprocess, budget.deadline - CLOSING
        for_scores, for_events = ranks.on_first(lambda: tune_postprocessing(*tuning))
        card = card.model_copy(update={"for_scores": for_scores, "for_events": for_events})
    ranks.on_first(lambda: save_model(run.model, network, card))
