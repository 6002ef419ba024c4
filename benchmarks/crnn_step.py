"""Time a training step of a published config beside the same step in stock float32 layers.

    python benchmarks/crnn_step.py [crnn|crnn_rct] [--rounds N]

A step is the front end, teacher, student, backward pass, Adam and the moving average, on 48
clips of 10 s. The forms take turns in one process, with freed memory kept in the heap for all.
"""

import argparse
import time

import torch
import torchaudio
from timing import print_ratios

from sedkit.cli.process import keep_freed_memory
from sedkit.config import load_config
from sedkit.models.device import has_bfloat16
from sedkit.models.encoders import Encoder
from sedkit.models.frontend import scaled_decibels
from sedkit.models.network import Network
from sedkit.training.batch import Batch
from sedkit.training.budget import Budget
from sedkit.training.methods import METHODS
from sedkit.training.module import TrainingModule

CPU = torch.device("cpu")


class StockEncoder(Encoder):
    """The same blocks in their plain form and PyTorch's default layout."""

    def __init__(self, encoder):
        super().__init__()
        self.blocks, self.frames = encoder.blocks, encoder.frames
        self.sample_rate, self.hop = encoder.sample_rate, encoder.hop
        self.mel = torchaudio.transforms.MelSpectrogram(
            16000, 2048, hop_length=256, power=1, window_fn=lambda n: torch.hamming_window(n, False)
        )

    def front(self, audio):
        return self.mel(audio).mT

    def body(self, features):
        x = scaled_decibels(features, "unit")[:, None]
        for block in self.blocks:
            x = block.plain(x)
        return x[..., 0].mT


def make_step(name, form):
    config = load_config(name)
    network = Network(config.encoder, config.head, list("abcdefghij"))
    if form == "stock":
        network.encoder = StockEncoder(network.encoder)
    else:
        network.place(CPU, form)
    method = METHODS.build(config.method, network)
    module = TrainingModule(network, method, config, Budget(1000, None, time.monotonic()))
    audio, frames = 0.1 * torch.randn(48, 160000), torch.rand(48, 156, 10).round()
    kind = (torch.arange(48) // 12)[:, None].expand(48, 10)

    def step():
        inputs = audio if method.needs_audio else network.encoder.front(audio)
        batch = Batch(inputs, frames, frames.amax(1), kind == 0, kind == 1)
        module.training_step(batch, 0).backward()
        module.optimiser.step()
        method.after_step(network)
        module.step += 1

    return step


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("config", nargs="?", default="crnn", choices=["crnn", "crnn_rct"])
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    keep_freed_memory()
    forms = ["stock", "float32", *["bfloat16"] * has_bfloat16(CPU)]
    steps = {form: make_step(arguments.config, form) for form in forms}
    print_ratios(steps, arguments.rounds)


if __name__ == "__main__":
    main()
