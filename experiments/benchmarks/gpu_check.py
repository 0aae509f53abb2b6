"""python -m experiments.benchmarks.gpu_check FILE: parity, speed and the demo on a GPU, into one JSON file.

The file is rewritten after each stage, so that a stage that hangs or fails loses no other.
"""

from __future__ import annotations

import functools
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import traceback
import warnings
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from devsim.cli.doctor import examine
from devsim.engine import gpu
from devsim.errors import DevsimWarning
from devsim.files import write_text
from experiments.benchmarks import peers
from experiments.benchmarks.measure import Target, interleaved
from experiments.benchmarks.speed import forward_and_backward

SHAPE = (32, 128, 8192)
TILINGS = [gpu.Tiling(window, block) for window in (4, 8, 16) for block in (128, 256, 512)]
# The least that any kernel moves, in floats for each neuron-step: x and spikes, then x and two gradients.
FLOATS_MOVED = 5


def _python(*arguments: str, seconds: int) -> subprocess.CompletedProcess[str]:
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=seconds)


def parity() -> dict[str, Any]:
    done = _python("-m", "pytest", "-q", "--tb=short", "-n", "4", "tests/engine/test_gpu.py", seconds=180)
    return {"ok": done.returncode == 0, "output": (done.stdout + done.stderr)[-6000:]}


def demo() -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        done = _python("-m", "devsim", "run", "--json", "--out", folder, seconds=150)
    if done.returncode:
        return {"ok": False, "output": done.stderr[-4000:]}
    result = json.loads(done.stdout)
    return {"ok": result["backend"] == "gpu", "backend": result["backend"], "methods": result["methods"]}


def speed(shape: tuple[int, ...] = SHAPE, device: str = "cuda") -> dict[str, Any]:
    """Time forward plus backward beside the peers, then ours under other tilings."""
    x, gradient = (2 * torch.rand(shape, device=device)).requires_grad_(), torch.rand(shape, device=device)
    layers = {"devsim": peers.ours("gpu"), "plain loop": peers.PlainLoop()}
    if importlib.util.find_spec("spikingjelly"):
        layers["SpikingJelly"] = peers.SpikingJelly()
    cases = {
        name: functools.partial(forward_and_backward, m.to(device), x, gradient) for name, m in layers.items()
    }
    # A queue of calls hides the launch time, as it is hidden in training.
    queue = 20 if device == "cuda" else 1
    times = interleaved(cases | {"copy": functools.partial(torch.empty_like(x).copy_, gradient)}, 5, 2, queue)
    targets = [
        Target("share of copy bandwidth", FLOATS_MOVED / 2 * times["copy"] / times["devsim"], 0.8),
        Target("times the plain loop", times["plain loop"] / times["devsim"], 10),
    ]
    if "SpikingJelly" in times:
        targets.append(
            Target("times SpikingJelly's Triton LIF", times["SpikingJelly"] / times["devsim"], 1.3)
        )
    tuning = {}
    for tiling in TILINGS:
        with mock.patch.object(gpu, "tiling_for", lambda *_, tiling=tiling: tiling):
            tuning[repr(tiling)] = interleaved({"ours": cases["devsim"]}, 1, 3, queue)["ours"]
    rows = [asdict(target) | {"met": target.met} for target in targets]
    return {
        "ok": all(t.met for t in targets),
        "shape": shape,
        "seconds": times,
        "targets": rows,
        "tilings": tuning,
    }


def main(path: Path) -> int:
    if not torch.cuda.is_available():
        sys.exit("gpu-check needs a CUDA device, and torch sees none. See 'devsim doctor'.")
    os.environ["SJ_LIF_CUDA_IMPLEMENTATION"] = "triton"
    warnings.simplefilter("ignore", DevsimWarning)
    results: dict[str, Any] = {"machine": examine()}
    stages: list[Callable[[], dict[str, Any]]] = [parity, speed, demo]
    for stage in stages:
        try:
            results[stage.__name__] = stage()
        except Exception:
            results[stage.__name__] = {"ok": False, "output": traceback.format_exc()[-4000:]}
        print(stage.__name__, json.dumps(results[stage.__name__], indent=1), flush=True)
        write_text(path, json.dumps(results, indent=1) + "\n")
    return 0 if all(results[stage.__name__]["ok"] for stage in stages) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
