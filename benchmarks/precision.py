"""What bfloat16 costs in accuracy, in prediction and in training.

    python benchmarks/precision.py --test-audio DIR --test-labels FILE --model MODEL...
    python benchmarks/precision.py --test-audio DIR --test-labels FILE --seeds 0 1 2 -- TRAIN...

The first scores given models in both precisions. The second also trains them in both; TRAIN stands
for the arguments of `sedkit train`, without its output and seed.
"""

import argparse
import tempfile
from contextlib import nullcontext

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

import sedkit
from sedkit.cli import main as command_line
from sedkit.models.device import has_bfloat16, pick_device

PRECISIONS = ("float32", "bfloat16")
PRODUCTS = ("convolution", "convolution_backward", "mm", "addmm", "bmm", "baddbmm")


class Rounded(TorchDispatchMode):
    """Products as bfloat16 hardware makes them: exact terms, summed in float32 and rounded once.
    Without that hardware, PyTorch's own are too slow to train with."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.overloadpacket.__name__
        if name not in PRODUCTS or tree_leaves(args)[0].dtype != torch.bfloat16:
            return function(*args, **kwargs)
        out = kwargs.pop("out", None)
        wide = tree_map_only(torch.Tensor, torch.Tensor.float, args)
        result = function.overloadpacket.default(*wide, **kwargs)
        result = tree_map_only(torch.Tensor, torch.Tensor.bfloat16, result)
        return result if out is None else out.copy_(result)


def computing_in(precision):
    native = precision == "float32" or has_bfloat16(pick_device())
    return nullcontext() if native else Rounded()


def print_scores(title, model, options):
    cells = []
    for precision in PRECISIONS:
        with computing_in(precision):
            scores = sedkit.load(model, precision=precision).predict(options.test_audio)
        result = sedkit.score(scores, options.test_labels)
        cells.append(f"{result.psds1:.4f} / {result.psds2:.4f}")
    print("|", " | ".join([title, *cells]), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--test-audio", required=True)
    parser.add_argument("--test-labels", required=True)
    parser.add_argument("--model", nargs="+", default=[])
    parser.add_argument("--seeds", nargs="+", default=[])
    parser.add_argument("train", nargs="*", metavar="TRAIN")
    options = parser.parse_args()
    print("| Model | PSDS1 / PSDS2, predicted in float32 | In bfloat16 |\n|---|---|---|")
    for model in options.model:
        print_scores(model, model, options)
    for seed in options.seeds:
        for precision in PRECISIONS:
            with tempfile.TemporaryDirectory() as run:
                own = ["-o", run, "--seed", seed, f"precision={precision}"]
                with computing_in(precision):
                    command_line(["train", *options.train, *own], standalone_mode=False)
                print_scores(f"Seed {seed}, trained in {precision}", f"{run}/model", options)


if __name__ == "__main__":
    main()
