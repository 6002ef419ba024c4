"""One form of one workload in this process, for models.py.

It waits for a line on standard input before each timed call, and then prints the seconds.
"""

import sys
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import stock
import torch
from stock_waveform import plain_ckcnn, plain_tcn

import sedkit
from sedkit.cli.process import keep_freed_memory
from sedkit.config import load_config
from sedkit.models.device import pick_dtype
from sedkit.models.encoders import ENCODERS
from sedkit.models.network import Network
from sedkit.models.store import ModelCard
from sedkit.synth.toy import write_toy_set


@dataclass
class Form:
    precision: str
    """Or `stock`."""
    device: torch.device
    repeats: int
    folder: Path
    calls: int = 0
    started: float = 0.0

    def lap(self, parts=1):
        """Call at the end of each piece of work. The first one only warms up."""
        if self.device.type != "cpu":
            torch.accelerator.synchronize()
        print((time.perf_counter() - self.started) / parts if self.calls else "ready", flush=True)
        sys.stdin.readline()
        self.calls, self.started = self.calls + 1, time.perf_counter()

    def time(self, work, parts=1):
        for _ in range(1 + self.repeats):
            work()
            self.lap(parts)

    def encoder(self, **settings):
        encoder = ENCODERS.build(settings).to(self.device)
        if self.precision != "stock":
            encoder.compute_dtype = pick_dtype(self.precision, self.device)
        return encoder


def training(form, config, labelled=12, copies=1, atst=0):
    """sedkit's form is the time from one update to the next in `sedkit.train`."""
    if form.precision == "stock":
        return form.time(stock.training_step(4 * labelled * copies, form.device, atst))
    from torch.optim.optimizer import register_optimizer_step_post_hook

    sets = {"audio": "strong", "weak_audio": "weak", "unlabelled": "none", "val_audio": "strong"}
    data = {key: form.folder / key for key in sets}
    for seed, (key, kind) in enumerate(sets.items()):
        write_toy_set(data[key], 2 if key == "val_audio" else 2 * labelled, kind, seed, seconds=10)
        if kind != "none":
            data[key.replace("audio", "labels")] = data[key].with_suffix(".tsv")
    batch = {"strong": labelled, "weak": labelled, "unlabelled": 2 * labelled}
    changes = {"batch": batch, "device": str(form.device), "precision": form.precision}
    changes |= {"selection.checks": 1, "data.weak_holdout": 0}
    register_optimizer_step_post_hook(lambda *_: form.lap())
    run = {"output": form.folder / "run", "max_steps": 1 + form.repeats}
    sedkit.train(config=config, overrides=changes, **run, **data)


def prediction(form, batches=4):
    """Seconds for 24 clips. sedkit's form goes from WAV files to a table of events."""
    if form.precision == "stock":
        work = stock.prediction(24, form.device)
        return form.time(lambda: [work() for _ in range(batches)], batches)
    config, classes = load_config("crnn"), tuple("abcdefghij")
    parts = {"encoder": config.encoder, "head": config.head, "classes": classes}
    post = {"for_scores": config.postprocess, "for_events": config.postprocess}
    network = Network(**parts).place(form.device, form.precision).eval()
    model = sedkit.Model(network, ModelCard(window=config.window, **parts, **post))
    write_toy_set(form.folder / "audio", 24 * batches, "none", 0, seconds=10)
    paths = form.folder / "audio", form.folder / "events.tsv"
    return form.time(lambda: sedkit.predict(model, *paths, force=True), batches)


def features(form, size, width):
    if form.precision == "stock":
        return form.time(stock.features(8, form.device, width))
    encoder = form.encoder(type="atst", kind="frame", size=size, taps=1, tuned_blocks=0)
    return form.time(partial(encoder, stock.noise(8, form.device)))


def classifier_step(form, name, plain):
    encoder, audio = form.encoder(type=name), 10 * stock.noise(16, form.device, 16000)
    optimiser = torch.optim.Adam(encoder.parameters())

    def step():
        optimiser.zero_grad()
        plainly = form.precision == "stock"
        last = plain(encoder, audio)[..., -1] if plainly else encoder.last_step(audio)
        last.square().mean().backward()
        optimiser.step()

    return form.time(step)


fused_training = partial(training, config="atst_crnn_small", copies=3, atst=384)
WORKLOADS = {
    "crnn": partial(training, config="crnn"),
    "crnn_rct": partial(training, config="crnn_rct", copies=3),
    "atst_crnn": partial(fused_training, labelled=2),
    "atst_crnn_half": partial(fused_training, labelled=6),
    "predict": prediction,
    "atst_small": partial(features, size="small", width=384),
    "atst_base": partial(features, size="base", width=768),
    "tcn": partial(classifier_step, name="tcn", plain=plain_tcn),
    "ckcnn": partial(classifier_step, name="ckcnn", plain=plain_ckcnn),
}

if __name__ == "__main__":
    name, precision, heap, device, repeats = sys.argv[1:]
    if heap == "kept":
        keep_freed_memory()
    with tempfile.TemporaryDirectory() as folder:
        WORKLOADS[name](Form(precision, torch.device(device), int(repeats), Path(folder)))
