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
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn

import devsim
from devsim.cli.doctor import examine
from devsim.engine import gpu
from devsim.engine.gpu_tiling import Tiling
from devsim.errors import DevsimWarning
from devsim.files import write_text
from experiments.benchmarks import peers
from experiments.benchmarks.measure import interleaved
from experiments.benchmarks.speed import forward_and_backward

SHAPE = (32, 128, 8192)
PARITY_TESTS = ("tests/engine/test_gpu.py", "tests/engine/test_learned.py")
TILINGS = [Tiling(window, block) for window in (4, 8, 16) for block in (128, 256, 512)]
# The least that any kernel moves, in floats for each neuron-step: x and spikes, then x and two gradients.
FLOATS_MOVED = 5
VERDICTS = {True: "ok", False: "failed", None: "not measured"}


def _python(*arguments: str, seconds: int) -> subprocess.CompletedProcess[str]:
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=seconds)


def parity() -> dict[str, Any]:
    done = _python("-m", "pytest", "-q", "--tb=short", "-n", "4", *PARITY_TESTS, seconds=300)
    return {"ok": done.returncode == 0, "output": (done.stdout + done.stderr)[-6000:]}


def demo() -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        done = _python("-m", "devsim", "run", "--json", "--out", folder, seconds=150)
    if done.returncode:
        return {"ok": False, "output": done.stderr[-4000:]}
    result = json.loads(done.stdout)
    return {"ok": result["backend"] == "gpu", "backend": result["backend"], "methods": result["methods"]}


def _has_spikingjelly() -> bool:
    return importlib.util.find_spec("spikingjelly") is not None


def _ratio(times: dict[str, float], rival: str) -> float | None:
    return times[rival] / times["devsim"] if rival in times else None


def _verdict(targets: dict[str, tuple[float | None, float]]) -> dict[str, Any]:
    """Judge {name: (value, least)}. `ok` is None, not True, if nothing is missed but something is not measured."""
    rows = [
        {"name": name, "value": value, "bound": bound, "at_most": False}
        | {"met": None if value is None else value >= bound}
        for name, (value, bound) in targets.items()
    ]
    met = [row["met"] for row in rows]
    found = {"ok": False if False in met else None if None in met else True, "targets": rows}
    return found | ({"note": "SpikingJelly is not installed. Run 'make peers'."} if None in met else {})


def speed(shape: tuple[int, ...] = SHAPE, device: str = "cuda") -> dict[str, Any]:
    """Time forward plus backward beside the peers, then ours under other tilings."""
    x, gradient = (2 * torch.rand(shape, device=device)).requires_grad_(), torch.rand(shape, device=device)
    layers = {"devsim": peers.ours("gpu"), "plain loop": peers.PlainLoop()}
    if _has_spikingjelly():
        layers["SpikingJelly"] = peers.SpikingJelly()
    cases = {
        name: functools.partial(forward_and_backward, m.to(device), x, gradient) for name, m in layers.items()
    }
    # A queue of calls hides the launch time, as it is hidden in training.
    queue = 20 if device == "cuda" else 1
    times = interleaved(cases | {"copy": functools.partial(torch.empty_like(x).copy_, gradient)}, 5, 2, queue)
    targets = {
        "share of copy bandwidth": (FLOATS_MOVED / 2 * times["copy"] / times["devsim"], 0.8),
        "times the plain loop": (_ratio(times, "plain loop"), 10.0),
        "times SpikingJelly's Triton LIF": (_ratio(times, "SpikingJelly"), 1.3),
    }
    tuning = {}
    for tiling in TILINGS:
        with mock.patch.object(gpu, "tiling_for", lambda *_, tiling=tiling: tiling):
            tuning[repr(tiling)] = interleaved({"ours": cases["devsim"]}, 1, 3, queue)["ours"]
    # With so little work, the device waits for the host.
    small = torch.rand(1, 1, 8, device=device, requires_grad=True)
    call = functools.partial(forward_and_backward, layers["devsim"], small, torch.ones_like(small))
    host = interleaved({"host": call}, 3, 2, queue)["host"]
    return _verdict(targets) | {"shape": shape, "seconds": times, "tilings": tuning, "host_seconds": host}


def _beside_the_peers(cases: dict[str, Callable[[], Any]], device: str) -> dict[str, Any]:
    rounds, queue = (5, 5) if device == "cuda" else (1, 1)
    times = interleaved(cases, rounds, 2 if device == "cuda" else 1, queue)
    targets = {f"times {rival}": (_ratio(times, rival), 1.0) for rival in ("SpikingJelly", "plain loop")}
    return _verdict(targets) | {"seconds": times}


def training(steps: int = 32, batch: int = 128, device: str = "cuda") -> dict[str, Any]:
    """Time a whole step of 784-400-400-10 with Adam, from the same weights; ours also with learned devices."""
    kinds: dict[str, Callable[[], nn.Module]] = {
        "devsim": functools.partial(peers.ours, "gpu"),
        "devsim, learning C_m and V_th": functools.partial(_ours, devsim.Neurons, learn=["C_m", "V_th"]),
        "plain loop": peers.PlainLoop,
    }
    if _has_spikingjelly():
        kinds["SpikingJelly"] = peers.SpikingJelly
    x, y = torch.rand(batch, 784, device=device), torch.randint(10, (batch,), device=device)

    def step(net: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        optimizer.zero_grad()
        nn.functional.cross_entropy(net(x), y).backward()
        optimizer.step()

    nets = {name: peers.network(kind, steps).to(device) for name, kind in kinds.items()}
    cases: dict[str, Callable[[], Any]] = {
        name: functools.partial(step, net, torch.optim.Adam(net.parameters(), lr=1e-4, fused=True))
        for name, net in nets.items()
    }
    return _beside_the_peers(cases, device) | {"steps": steps, "batch": batch}


def _ours(kind: Callable[..., Any], *size: int, **options: Any) -> Any:
    surrogate = devsim.surrogate.Sigmoid(2.0, scale="1 V")
    return kind(peers.PROFILE, *size, surrogate=surrogate, backend="gpu", **options)


def _plain_recurrent(weight: Tensor, x: Tensor) -> Tensor:
    v, spikes = torch.zeros_like(x[0]), [torch.zeros_like(x[0])]
    for x_t in x:
        drive = x_t + nn.functional.linear(spikes[-1], weight)
        v = v + peers.DT * ((drive - v) / peers.R_S - v / peers.R_D) / peers.C_M
        soft = torch.sigmoid(2 * (v - peers.V_TH))
        spikes.append(((v > peers.V_TH).to(v.dtype) - soft).detach() + soft)
        v = v * (1 - spikes[-1])
    return torch.stack(spikes[1:])


def _spikingjelly_recurrent(node: Any, weight: Tensor, x: Tensor) -> Tensor:
    spikes = [torch.zeros_like(x[0])]
    for x_t in x:
        spikes.append(node(x_t + nn.functional.linear(spikes[-1], weight)))
    node.reset()
    return torch.stack(spikes[1:])


def recurrent(shape: tuple[int, ...] = (100, 32, 256), device: str = "cuda") -> dict[str, Any]:
    """Time a recurrent layer, forward and backward to its input and weights, which all share."""
    torch.manual_seed(0)
    ours = _ours(devsim.Recurrent, shape[-1]).to(device)
    weight = ours.feedback.weight
    layers = {"devsim": ours, "plain loop": functools.partial(_plain_recurrent, weight)}
    if _has_spikingjelly():
        node = peers.SpikingJelly().node.to(device)
        node.step_mode = "s"
        layers["SpikingJelly"] = functools.partial(_spikingjelly_recurrent, node, weight)
    x, gradient = (1.7 * torch.rand(shape, device=device)).requires_grad_(), torch.rand(shape, device=device)

    def both_ways(layer: Callable[[Tensor], Tensor]) -> None:
        torch.autograd.grad(layer(x), [x, weight], gradient)

    with torch.no_grad():
        rates = {name: layer(x).mean().item() for name, layer in layers.items()}
    cases: dict[str, Callable[[], Any]] = {
        name: functools.partial(both_ways, m) for name, m in layers.items()
    }
    return _beside_the_peers(cases, device) | {"shape": shape, "spike_rates": rates}


def main(path: Path) -> int:
    if not torch.cuda.is_available():
        sys.exit("gpu-check needs a CUDA device, and torch sees none. See 'devsim doctor'.")
    os.environ["SJ_LIF_CUDA_IMPLEMENTATION"] = "triton"
    warnings.simplefilter("ignore", DevsimWarning)
    results: dict[str, Any] = {"machine": examine()}
    stages: list[Callable[[], dict[str, Any]]] = [parity, speed, training, recurrent, demo]
    for stage in stages:
        try:
            results[stage.__name__] = stage()
        except Exception:
            results[stage.__name__] = {"ok": False, "output": traceback.format_exc()[-4000:]}
        print(stage.__name__, json.dumps(results[stage.__name__], indent=1), flush=True)
        write_text(path, json.dumps(results, indent=1) + "\n")
    for stage in stages:
        print(f"{stage.__name__}: {VERDICTS[results[stage.__name__]['ok']]}")
    return 0 if all(results[stage.__name__]["ok"] for stage in stages) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
