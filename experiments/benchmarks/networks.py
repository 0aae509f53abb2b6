"""Whole networks beside SpikingJelly's, with the same weights: a training step, inference, and a recurrent layer."""

from __future__ import annotations

import copy
import functools
import itertools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

import devsim
from experiments.benchmarks import peers
from experiments.benchmarks.measure import Target, interleaved, print_table

STEPS, RATES, AIMED_AT = 32, (0.02, 0.1, 0.3), 0.1  # the last two in spikes a step
# Widths, batch, and the target for a training step.
NETWORKS = (((784, 400, 400, 10), 128, 3.5), ((784, 1024, 1024, 1024, 10), 64, 2.4))
RECURRENT = {(100, 32, 256): 6, (1000, 16, 128): 25}
PEERS = ("SpikingJelly", "compiled")


def _ours(widths: Sequence[int], x: Tensor, rate: float) -> nn.Sequential:
    first, *others = itertools.pairwise(widths)
    layers = [module for sizes in others for module in (devsim.SpikeLinear(*sizes), peers.ours())]
    net = nn.Sequential(nn.Linear(*first), devsim.Repeat(STEPS), peers.ours(), *layers, devsim.Rate())
    devsim.initialize(net, x, rate)
    return net


def _twin(net: nn.Sequential, neurons: Callable[[], nn.Module]) -> nn.Sequential:
    def twin(module: nn.Module) -> nn.Module:
        if not isinstance(module, nn.Linear):
            return neurons() if isinstance(module, devsim.Neurons) else copy.deepcopy(module)
        linear = nn.Linear(module.in_features, module.out_features)
        linear.load_state_dict(module.state_dict())
        return linear

    return nn.Sequential(*map(twin, net))


def _spike_rate(net: nn.Module, x: Tensor) -> float:
    with torch.no_grad(), devsim.Monitor(net) as monitor:
        net(x)
    table = monitor.to_frame()
    return float((table.spike_rate * table.neurons).sum() / table.neurons.sum())


def _training_step(net: nn.Module, x: Tensor, y: Tensor) -> Callable[[], None]:
    optimizer = torch.optim.Adam(net.parameters(), lr=1e-7, fused=True)  # so small that the rate stays

    def step() -> None:
        optimizer.zero_grad()
        nn.functional.cross_entropy(net(x), y).backward()
        optimizer.step()

    return step


def _dense_remainder(widths: Sequence[int], x: Tensor) -> Callable[[], object]:
    """The products that no sparsity saves: the first layer's two, and the others' input gradients."""
    first, held = torch.rand(widths[0], widths[1]), torch.rand(len(x), widths[1])
    pairs = [(x, first), (x.T, held)]
    pairs += [(torch.rand(STEPS * len(x), b), torch.rand(b, a)) for a, b in itertools.pairwise(widths[1:])]
    outputs = [a @ b for a, b in pairs]
    return lambda: [torch.mm(a, b, out=out) for (a, b), out in zip(pairs, outputs, strict=True)]


def _row(work: str, rate: float, times: dict[str, float]) -> list[str]:
    ratios = [f"{times[name] / times['devsim']:.1f}" for name in PEERS]
    limit = f"{times['limit'] / times['devsim']:.0%}" if "limit" in times else ""
    return [work, f"{rate:.1%}", f"{times['devsim'] * 1e3:.2f}", *ratios, limit]


def _feed_forward(rows: list[list[str]]) -> list[Target]:
    targets = []
    for (widths, batch, bound), rate in itertools.product(NETWORKS, RATES):
        torch.manual_seed(0)
        x, y = torch.rand(batch, widths[0]), torch.randint(widths[-1], (batch,))
        net, name = _ours(widths, x, rate), "-".join(map(str, widths))
        nets = {"devsim": net, "SpikingJelly": _twin(net, peers.SpikingJelly)}
        nets["compiled"] = _twin(net, lambda: torch.compile(peers.SpikingJelly(), dynamic=False))
        steps = {key: _training_step(each, x, y) for key, each in nets.items()}
        training = interleaved(steps | {"limit": _dense_remainder(widths, x)}, rounds=5)
        with torch.no_grad():
            inference = interleaved({key: functools.partial(each, x) for key, each in nets.items()}, rounds=5)
        for work, times, least in (("training step", training, bound), ("inference", inference, 4)):
            rows.append(_row(f"{work}, {name}", _spike_rate(net, x), times))
            ratio = times["SpikingJelly"] / times["devsim"]
            targets += [Target(f"{work}, {name}: times SpikingJelly", ratio, least)] * (rate == AIMED_AT)
    return targets


def _input_for(layer: nn.Module, noise: Tensor, rate: float) -> Tensor:
    """Scale it until the layer fires at `rate`."""
    low, high = 0.0, 16.0
    for _ in range(12):
        middle = (low + high) / 2
        with torch.no_grad():
            low, high = (low, middle) if layer(middle * noise).mean() > rate else (middle, high)
    return (high * noise).requires_grad_()


def _forward_and_backward(layer: nn.Module, x: Tensor, gradient: Tensor) -> None:
    torch.autograd.grad(layer(x), [x, *layer.parameters()], gradient)


def _recurrent(rows: list[list[str]]) -> list[Target]:
    targets = []
    for (shape, bound), rate in itertools.product(RECURRENT.items(), RATES):
        torch.manual_seed(0)
        ours = devsim.Recurrent(peers.PROFILE, shape[2], surrogate=peers.SURROGATE)
        x, gradient, weight = (
            _input_for(ours, torch.rand(shape), rate),
            torch.rand(shape),
            ours.feedback.weight,
        )
        layers = {name: peers.SpikingJellyRecurrent(weight, name == "compiled") for name in PEERS}
        cases = {
            name: functools.partial(_forward_and_backward, layer, x, gradient)
            for name, layer in {"devsim": ours, **layers}.items()
        }
        times = interleaved(
            cases | {"limit": functools.partial(torch.matmul, gradient, weight.detach())}, rounds=4
        )
        rows.append(_row(f"Recurrent, {shape}", ours(x).mean().item(), times))
        ratio = times["SpikingJelly"] / times["devsim"]
        targets += [Target(f"Recurrent, {shape}: times SpikingJelly", ratio, bound)] * (rate == AIMED_AT)
    return targets


def _never_slower() -> list[Target]:
    """Forward and backward of one layer, from sparse spikes to input that is no spikes at all."""
    torch.manual_seed(0)
    noise, gradient, rows = torch.rand(STEPS, 128, 400), torch.rand(STEPS, 128, 400), []
    inputs = {f"{share:.0%}": (noise < share).float() for share in (*RATES, 0.5, 0.9)} | {"analogue": noise}
    for x in inputs.values():
        layers = {"ours": devsim.SpikeLinear(400, 400), "dense": nn.Linear(400, 400)}
        times = interleaved(
            {
                k: functools.partial(_forward_and_backward, each, x.requires_grad_(), gradient)
                for k, each in layers.items()
            }
        )
        rows.append(times["ours"] / times["dense"])
    print_table(
        ("spikes", *inputs), [["SpikeLinear's time over nn.Linear's", *(f"{each:.2f}" for each in rows)]]
    )
    return [Target("SpikeLinear's time over nn.Linear's, at worst", max(rows), 1.05, at_most=True)]


@torch.compiler.config.patch(recompile_limit=32)  # or it would fall back to eager for the later shapes
def run() -> list[Target]:
    rows: list[list[str]] = []
    targets = [*_feed_forward(rows), *_recurrent(rows)]
    header = (
        "work",
        "spike rate",
        "devsim, ms",
        "times SpikingJelly",
        "times compiled",
        "share of the limit",
    )
    print_table(header, rows)
    return [*targets, *_never_slower()]
