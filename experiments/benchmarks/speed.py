"""Forward plus backward of one layer, and a whole training step."""

from __future__ import annotations

import functools
import statistics
from collections.abc import Callable

import torch
from torch import Tensor, nn

import devsim
from experiments.benchmarks import peers
from experiments.benchmarks.measure import Target, interleaved, print_table

SHAPES = ((8, 64, 4096), (32, 64, 512), (128, 64, 512), (1000, 16, 128))
COMPILED_SHAPE = (32, 64, 512)  # compiling unrolls time, which takes minutes at larger T


def forward_and_backward(layer: Callable[[Tensor], Tensor], x: Tensor, gradient: Tensor) -> None:
    torch.autograd.grad(layer(x), x, gradient)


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
            layers["compiled"] = torch.compile(peers.SpikingJelly())
        cases = {
            name: functools.partial(forward_and_backward, layer, x, gradient)
            for name, layer in layers.items()
        }
        times = interleaved(cases | {"copy": functools.partial(copy.copy_, gradient)})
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
        "one copy",
    )
    print_table(header, rows)
    with devsim.Monitor(layers["devsim"]) as monitor:
        layers["devsim"](x)
    return [
        *targets,
        Target("geometric mean: times eager SpikingJelly", statistics.geometric_mean(ratios), 15),
        Target(
            "bytes saved per neuron-step", monitor.to_frame().saved_bytes.sum() / x.numel(), 4.1, at_most=True
        ),
    ]


def _training_step(net: nn.Module, x: Tensor, y: Tensor) -> Callable[[], None]:
    optimizer = torch.optim.Adam(net.parameters(), lr=1e-4, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        nn.functional.cross_entropy(net(x), y).backward()
        optimizer.step()

    return step


def training_speed() -> list[Target]:
    torch.manual_seed(0)
    x, y = torch.rand(128, 784), torch.randint(10, (128,))
    kinds = {
        "devsim": peers.ours,
        "SpikingJelly": peers.SpikingJelly,
        "snnTorch": peers.SnnTorch,
        "plain loop": peers.PlainLoop,
    }
    times = interleaved(
        {name: _training_step(peers.network(kind, 32), x, y) for name, kind in kinds.items()}, rounds=15
    )
    print_table(("training step", *times), [["ms", *(f"{seconds * 1e3:.1f}" for seconds in times.values())]])
    return [
        Target("training step: times SpikingJelly", times["SpikingJelly"] / times["devsim"], 2.5),
        Target("training step: times the plain loop", times["plain loop"] / times["devsim"], 3),
    ]


def run() -> list[Target]:
    return [*layer_speed(), *training_speed()]
