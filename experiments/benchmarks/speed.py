"""Forward plus backward of one layer, and the time to build one."""

from __future__ import annotations

import functools
import itertools
import statistics
from collections.abc import Callable

import torch
from torch import Tensor

import devsim
from experiments.benchmarks import peers
from experiments.benchmarks.measure import Target, interleaved, print_table

SHAPES = ((8, 64, 4096), (32, 64, 512), (128, 64, 512), (1000, 16, 128))
COMPILED_SHAPE = (32, 64, 512)  # compiling unrolls time, which takes minutes at larger T


def forward_and_backward(layer: Callable[[Tensor], Tensor], x: Tensor, gradient: Tensor) -> None:
    torch.autograd.grad(layer(x), x, gradient)


def _moving(x: Tensor, gradient: Tensor, out: Tensor) -> None:
    """The least that a layer can do: forward reads one array and writes one, and backward reads two."""
    torch.neg(x, out=out)
    torch.add(x, gradient, out=out)


def layer_speed() -> list[Target]:
    rows, ratios, targets = [], [], []
    for shape in SHAPES:
        torch.manual_seed(0)
        x, gradient, copy = (2 * torch.rand(shape)).requires_grad_(), torch.rand(shape), torch.empty(shape)
        layers = {
            "devsim": peers.ours("cpu"),
            "SpikingJelly": peers.SpikingJelly(),
            "snnTorch": peers.SnnTorch(),
            "plain loop": peers.PlainLoop(),
        }
        if shape == COMPILED_SHAPE:
            torch.compiler.reset()  # after too many other shapes it would fall back to eager
            layers["compiled"] = torch.compile(peers.SpikingJelly())
        cases = {
            name: functools.partial(forward_and_backward, layer, x, gradient)
            for name, layer in layers.items()
        }
        times = interleaved(cases | {"copy": functools.partial(_moving, x.detach(), gradient, copy)})
        columns = ("devsim", "SpikingJelly", "compiled", "snnTorch", "plain loop", "copy")
        rows.append([shape, *(f"{times[name] * 1e3:.2f}" if name in times else "" for name in columns)])
        ratios.append(times["SpikingJelly"] / times["devsim"])
        targets.append(Target(f"{shape}: times eager SpikingJelly", ratios[-1], 8))
        if "compiled" in times:
            targets.append(
                Target(f"{shape}: times compiled SpikingJelly", times["compiled"] / times["devsim"], 2)
            )
    header = (
        "T, B, N",
        "devsim, ms",
        "SpikingJelly",
        "SpikingJelly, compiled",
        "snnTorch",
        "plain loop",
        "moving its data",
    )
    print_table(header, rows)
    with devsim.Monitor(layers["devsim"]) as monitor:
        layers["devsim"](x)
    return [
        *targets,
        Target("geometric mean: times eager SpikingJelly", statistics.geometric_mean(ratios), 18),
        Target(
            "bytes saved per neuron-step", monitor.to_frame().saved_bytes.sum() / x.numel(), 4.1, at_most=True
        ),
    ]


def building() -> list[Target]:
    """Each layer has values that no cache has seen."""
    profiles = (peers.PROFILE.replace(R_s=1.5 + 0.01 * k) for k in itertools.count())
    ready = iter(list(itertools.islice(profiles, 40)))
    seconds = interleaved({"new": lambda: devsim.Neurons(next(ready))})["new"]
    return [Target("building a layer with new values, ms", seconds * 1e3, 10, at_most=True)]


def run() -> list[Target]:
    return [*layer_speed(), *building()]
