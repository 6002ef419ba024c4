"""Time sedkit's networks beside the same work in stock float32 PyTorch.

    python benchmarks/models.py [WORKLOAD...] [--device cuda] [--rounds N] [--repeats N]

The forms take turns, each in a new process, so that its allocator and its peak memory are its own.
"""

import argparse
import json
from pathlib import Path
from statistics import median

from timing import run_python

WORKLOADS = {
    "crnn": "`crnn` step, 48 clips",
    "crnn_rct": "`crnn_rct` step, 3 x 48 clips",
    "atst_crnn": "`atst_crnn_small` step, 3 x 16 clips",
    "predict": "CRNN prediction, 24 clips",
    "atst_small": "ATST small features, 8 clips",
    "atst_base": "ATST base features, 8 clips",
    "tcn": "TCN step, 16 clips of 1 s",
    "ckcnn": "CKCNN step, 16 clips of 1 s",
}
SCRIPT = Path(__file__).with_name("workloads.py")
HAS_BFLOAT16 = "from sedkit.models.device import *; print(+has_bfloat16(pick_device('{}')))"


def measure(name, forms, options):
    """Each form's median seconds and highest GiB. A form that fails, as for want of memory, is
    reported and left out."""
    seconds, peaks = {form: [] for form in forms}, {}
    for _ in range(options.rounds):
        for form in list(seconds):
            try:
                _, peak, printed = run_python(SCRIPT, name, *form, options.device, options.repeats)
            except ChildProcessError as error:
                print(error)
                del seconds[form]
                continue
            seconds[form] += json.loads(printed)
            peaks[form] = max(peak, peaks.get(form, 0))
    return {form: (median(times), peaks[form]) for form, times in seconds.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=1, help="Turns that each form takes.")
    parser.add_argument("--repeats", type=int, default=3, help="Timed calls in a turn.")
    parser.add_argument("--kept-only", action="store_true", help="Leave out the shipped heap.")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"no workload {min(unknown)}. Choose from: {', '.join(WORKLOADS)}.")
    reduced = int(run_python("-c", HAS_BFLOAT16.format(options.device))[2])
    heaps = ["kept"] if options.kept_only or options.device != "cpu" else ["kept", "shipped"]
    precisions = ["stock", "float32", *["bfloat16"] * reduced]
    forms = [(precision, heap) for heap in heaps for precision in precisions]
    print("| Workload | Form | Heap | Seconds | Host GiB | Against stock, kept | Shipped |")
    print("|---" * 7 + "|")
    for name in options.workloads or WORKLOADS:
        results = measure(name, forms, options)
        for form, (seconds, peak) in results.items():
            stocks = (results.get(("stock", heap)) for heap in ("kept", "shipped"))
            ratios = [f"{one[0] / seconds:.2f}" if one else "" for one in stocks]
            cells = WORKLOADS[name], *form, f"{seconds:.3g}", f"{peak:.1f}", *ratios
            print("|", " | ".join(cells), "|", flush=True)
    if not reduced:
        print("This device does not compute in bfloat16, so that form was not timed.")


if __name__ == "__main__":
    main()
