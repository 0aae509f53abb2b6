"""Peak memory of a training step over many time steps, with and without chunks."""

from __future__ import annotations

import functools

import torch
from torch import Tensor, nn

import devsim
from devsim.learn.saved_tensors import SavedBytes
from experiments.benchmarks import peers
from experiments.benchmarks.measure import Target, interleaved, print_table
from experiments.benchmarks.peak import in_new_process, measured

KINDS = {
    "chunked": peers.ours,
    "unchunked": peers.ours,
    "SpikingJelly": peers.SpikingJelly,
    "plain loop": peers.PlainLoop,
}


def _gradients(kind: str, steps: int, batch: int = 128) -> tuple[Tensor, ...]:
    net = peers.network(KINDS[kind], steps)
    if kind == "chunked":
        net = nn.Sequential(net[0], devsim.Chunked(*net[2:-1], repeat=steps, readout="rate"))
    loss = nn.functional.cross_entropy(net(torch.rand(batch, 784)), torch.randint(10, (batch,)))
    return torch.autograd.grad(loss, list(net.parameters()))


def one_step(kind: str, steps: int) -> dict[str, float]:
    _gradients(kind, 40, batch=2)
    return measured(lambda: _gradients(kind, steps))


def _saved_per_neuron_step() -> float:
    spikes = (torch.rand(100, 128, 400) < 0.2).float().requires_grad_()
    net = nn.Sequential(devsim.SpikeLinear(400, 400), peers.ours())
    with (saved := SavedBytes()):
        net(spikes)
    return (saved.total - net[0].weight.nbytes) / spikes.numel()


def run() -> list[Target]:
    cases = [*((kind, 1000) for kind in KINDS), ("chunked", 10_000)]
    found = {case: in_new_process(one_step, *case) for case in cases}
    rows = [
        (*case, f"{result['megabytes']:.0f}", f"{result['seconds']:.1f}") for case, result in found.items()
    ]
    print_table(("784-400-400-10, batch 128", "T", "peak, MB", "seconds"), rows)
    peak = {case: result["megabytes"] for case, result in found.items()}
    ours = {kind: functools.partial(_gradients, kind, 1000) for kind in ("chunked", "unchunked")}
    times = interleaved(ours, rounds=3, repeats=1)
    pairs = zip(ours["chunked"](), ours["unchunked"](), strict=True)
    error = max(((a - b).norm() / b.norm()).item() for a, b in pairs)
    return [
        *(
            Target(f"T = 1000: times less memory than {k}", peak[k, 1000] / peak["chunked", 1000], 40)
            for k in list(KINDS)[2:]
        ),
        Target(
            "T = 1000: chunked time over unchunked", times["chunked"] / times["unchunked"], 1.5, at_most=True
        ),
        Target("T = 1000: relative error of the chunked gradients", error, 1e-4, at_most=True),
        Target("T = 10,000: peak, MB", peak["chunked", 10_000], 300, at_most=True),
        Target(
            "bytes saved per neuron-step, SpikeLinear and neurons",
            _saved_per_neuron_step(),
            4.3,
            at_most=True,
        ),
    ]
