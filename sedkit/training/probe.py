"""How much a frozen encoder knows: a linear classifier on its features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sedkit.core.clips import Clip
from sedkit.core.errors import InputError
from sedkit.core.files import PathLike
from sedkit.corpora import Corpus, Data, load_corpus
from sedkit.inference.embedding import Embedder
from sedkit.inference.model import load
from sedkit.models.network import Network
from sedkit.training.feed import require_one_label

PENALTY = 1e-3  # times the squared weights, on standardised features


@dataclass(frozen=True)
class Probe:
    accuracy: float
    random_accuracy: float
    """The same probe on the same network with random weights."""
    clips: int
    """The held-out recordings that both were scored on."""


def logistic_accuracy(x: Tensor, y: Tensor, held_x: Tensor, held_y: Tensor) -> float:
    mean, deviation = x.mean(0), x.std(0, correction=0) + 1e-6
    x, held_x = (x - mean) / deviation, (held_x - mean) / deviation
    weight = torch.zeros(int(y.max()) + 1, x.shape[1], requires_grad=True)
    bias = torch.zeros(len(weight), requires_grad=True)
    search = torch.optim.LBFGS([weight, bias], max_iter=300, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        search.zero_grad()
        value = F.cross_entropy(F.linear(x, weight, bias), y) + PENALTY * weight.square().sum()
        value.backward()
        return value.detach()

    search.step(loss)
    return float((F.linear(held_x, weight, bias).argmax(1) == held_y).float().mean())


def _examples(embedder: Embedder, clips: list[Clip], classes: Sequence[str]) -> list[Tensor]:
    vectors = np.stack(list(embedder.embed([clip.path for clip in clips]).values()))
    numbers = {name: number for number, name in enumerate(classes)}
    labels = [numbers.get(min(clip.labels), -1) for clip in clips]
    return [torch.from_numpy(vectors), torch.tensor(labels)]


def probe_corpus(model: PathLike, corpus: Corpus, device: str = "auto") -> Probe:
    require_one_label(corpus)
    if not corpus.development:
        raise InputError("The probe has no recordings to score on. Pass --val-labels.")
    loaded = load(model, device)
    if not hasattr(loaded, "network"):
        raise InputError(f"{model}: is an ensemble. Probe one of its members.")
    card = loaded.card
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        untrained = Network(card.encoder, card.head, card.classes)
    accuracies = []
    for network in (loaded.network, untrained.place(loaded.network.device).eval()):
        sets = (
            _examples(Embedder(network, card), clips, corpus.classes)
            for clips in (corpus.weak, corpus.development)
        )
        accuracies.append(logistic_accuracy(*next(sets), *next(sets)))
    return Probe(accuracies[0], accuracies[1], len(corpus.development))


def probe(model: PathLike, **data: Any) -> Probe:
    """Fit on clips with one label each, and score on the development or held-out ones.

    The keywords are the fields of `Data`.
    """
    return probe_corpus(model, load_corpus(Data(**data)))
