"""Times a training step of the TCN and the CKCNN beside their plain forms.

    python benchmarks/waveform_encoders.py [--clips 16] [--repeats 3]

The plain forms use the same weights, and follow the papers word for word: the TCN computes every
sample, and CKConv transforms all its kernels and forms a (batch, out, in, frequency) product.
Each runs in a process of its own, so that its peak memory is its own. The tests use them too.
"""

import argparse
import multiprocessing
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor

import torch
import torch.nn.functional as F

from sedkit.cli.process import keep_freed_memory
from sedkit.models.encoders.ckcnn import CkcnnEncoder
from sedkit.models.encoders.tcn import TcnEncoder


def plain_tcn(encoder, audio):
    """(batch, channel, time), at every sample."""
    x = encoder.scaled(audio)[:, None]
    for depth, block in enumerate(encoder.blocks):
        y = x
        for conv in (block.first, block.second):
            y = F.pad(y, ((conv.kernel_size[0] - 1) * 2**depth, 0))
            y = F.conv1d(y, conv.weight, conv.bias, dilation=2**depth).relu()
        x = (y + block.skip(x.mT).mT).relu()
    return x


def plain_kernel(conv, length):
    """(out, in, time), with the oldest sample first."""
    positions = torch.linspace(-1, 1, length).to(conv.bias)[:, None]
    return conv.kernel.last(conv.kernel(positions)).T.reshape(len(conv.bias), -1, length)


def plain_ckcnn(encoder, audio):
    x, length = encoder.scaled(audio)[:, None], audio.shape[1]
    for block in encoder.blocks:
        y = x
        for conv, norm in zip(block.convolutions, block.norms, strict=True):
            kernel = torch.fft.rfft(plain_kernel(conv, length).flip(2), 2 * length)
            y = torch.fft.irfft((torch.fft.rfft(y, 2 * length)[:, None] * kernel).sum(2))
            y = norm(y[..., :length] + conv.bias[:, None]).relu()
        x = (y + block.skip(x)).relu()
    return x


ENCODERS = {"tcn": (TcnEncoder, plain_tcn), "ckcnn": (CkcnnEncoder, plain_ckcnn)}


def measure(name, plainly, clips, repeats):
    """The median CPU seconds of a step on clips of 16,000 samples, and the peak memory in GiB."""
    keep_freed_memory()
    build, plain = ENCODERS[name]
    encoder, audio, seconds = build(), torch.randn(clips, 16000), []
    optimiser = torch.optim.Adam(encoder.parameters())
    for _ in range(1 + repeats):  # the first step warms up
        start = time.process_time()
        optimiser.zero_grad()
        last = plain(encoder, audio)[..., -1] if plainly else encoder.last_step(audio)
        last.square().mean().backward()
        optimiser.step()
        seconds.append(time.process_time() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return statistics.median(seconds[1:]), peak


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--clips", type=int, default=16)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for name in ENCODERS:
            for form in ("plain", "sedkit"):
                job = pool.submit(measure, name, form == "plain", options.clips, options.repeats)
                print("{:<6} {:<7} {:6.2f} s {:6.2f} GiB".format(name, form, *job.result()))


if __name__ == "__main__":
    main()
