"""python -m experiments.benchmarks [PART ...]: run the benchmarks, and exit 1 if a target is missed."""

import importlib
import platform
import sys
import warnings

import torch

from devsim.errors import DevsimWarning
from devsim.runs.folder import versions
from experiments.benchmarks.measure import print_table

PARTS = ("speed", "networks", "memory", "gradients", "sweeps", "circuits", "compiling", "reading")

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"No benchmark is called {unknown.pop()!r}. Write some of: {', '.join(PARTS)}.")
    warnings.simplefilter("ignore", DevsimWarning)
    print(
        platform.machine(),
        torch.get_num_threads(),
        "threads",
        versions("torch", "numba", "spikingjelly", "snntorch"),
    )
    targets = [
        t for part in sys.argv[1:] or PARTS for t in importlib.import_module(f"{__package__}.{part}").run()
    ]
    rows = [
        (
            t.name,
            f"{t.value:.3g}",
            f"{'at most' if t.at_most else 'at least'} {t.bound:g}",
            "met" if t.met else "MISSED",
        )
        for t in targets
    ]
    print_table(("figure", "measured", "target", ""), rows)
    sys.exit(0 if all(target.met for target in targets) else 1)
