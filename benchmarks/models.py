"""Time sedkit's networks beside the same work in stock float32 PyTorch.

    python benchmarks/models.py [WORKLOAD...] [--device cuda] [--repeats N] [--kept-only]

Each form has a process of its own, and so its own allocator and peak memory. They take turns at
every call or, where they do not fit in memory together, run one after the other.
"""

import argparse
import os
from pathlib import Path
from statistics import median

from timing import Child, run_python

# A title, the GiB that the stock form needs, and the number of timed calls.
WORKLOADS = {
    "crnn": ("`crnn` step, 48 clips", 7, 5),
    "crnn_rct": ("`crnn_rct` step, 3 x 48 clips", 18, 3),
    "atst_crnn": ("`atst_crnn_small` step, 3 x 8 clips", 7, 5),
    "atst_crnn_half": ("`atst_crnn_small` step, 3 x 24 clips", 18, 3),
    "predict": ("CRNN prediction, 24 clips", 2, 7),
    "atst_small": ("ATST small features, 8 clips", 2, 7),
    "atst_base": ("ATST base features, 8 clips", 2, 5),
    "tcn": ("TCN step, 16 clips of 1 s", 4, 3),
    "ckcnn": ("CKCNN step, 16 clips of 1 s", 17, 9),  # its stock heap grows for several steps
}
MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
SCRIPT = Path(__file__).with_name("workloads.py")
HAS_BFLOAT16 = "from sedkit.models.device import *; print(+has_bfloat16(pick_device('{}')))"


def in_turn(name, forms, device, repeats):
    """Each form's median seconds and peak GiB."""
    children = {}
    for form in forms:
        children[form] = Child(SCRIPT, name, *form, device, repeats)
        children[form].read()
    turns = [[float(child.ask()) for child in children.values()] for _ in range(repeats)]
    medians = map(median, zip(*turns, strict=True))
    return {form: (next(medians), child.finish()[0]) for form, child in children.items()}


def measure(name, forms, device, repeats):
    _, stock_needs, usual = WORKLOADS[name]
    needs = sum(stock_needs * (1 if precision == "stock" else 0.5) for precision, _ in forms)
    results = {}
    for group in [forms] if needs < 0.9 * MEMORY else [[form] for form in forms]:
        if group[0][0] == "stock" and stock_needs > 0.9 * MEMORY:
            print(f"The stock form of {name} needs {stock_needs} GiB, and was not timed.")
        else:
            results |= in_turn(name, group, device, repeats or usual)
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--repeats", type=int, help="Timed calls of each form.")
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
        results = measure(name, forms, options.device, options.repeats)
        for form, (seconds, peak) in results.items():
            stocks = (results.get(("stock", heap)) for heap in ("kept", "shipped"))
            ratios = [f"{one[0] / seconds:.2f}" if one else "" for one in stocks]
            cells = WORKLOADS[name][0], *form, f"{seconds:.3g}", f"{peak:.1f}", *ratios
            print("|", " | ".join(cells), "|", flush=True)
    if not reduced:
        print("This device does not compute in bfloat16, so that form was not timed.")


if __name__ == "__main__":
    main()
