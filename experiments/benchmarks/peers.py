"""The vo2_rc neuron in each library, as modules from [T, B, N] to spikes, and a network of them.

All have the same leak, threshold, hard reset and sigmoid surrogate.
"""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor, nn

import devsim

PROFILE = devsim.load_profile("vo2_rc")
R_D, C_M, R_S, V_TH = (PROFILE.parameters[name] for name in ("R_d", "C_m", "R_s", "V_th"))
DT = PROFILE.dt
TAU_STEPS = C_M / (1 / R_S + 1 / R_D) / DT
SURROGATE = devsim.surrogate.Sigmoid(2.0, scale="1 V")


def ours(backend: str = "auto") -> nn.Module:
    return devsim.Neurons(PROFILE, surrogate=SURROGATE, backend=backend)


class PlainLoop(nn.Module):
    """The usual hand-written neuron: forward Euler with a straight-through spike."""

    def forward(self, x: Tensor) -> Tensor:
        v, spikes = torch.zeros_like(x[0]), []
        for x_t in x:
            v = v + DT * ((x_t - v) / R_S - v / R_D) / C_M
            soft = torch.sigmoid(2 * (v - V_TH))
            spike = ((v > V_TH).to(v.dtype) - soft).detach() + soft
            v = v * (1 - spike)
            spikes.append(spike)
        return torch.stack(spikes)


class SpikingJelly(nn.Module):
    def __init__(self) -> None:
        from spikingjelly.activation_based import neuron, surrogate

        super().__init__()
        self.node = neuron.LIFNode(
            TAU_STEPS, v_threshold=V_TH, surrogate_function=surrogate.Sigmoid(2.0), step_mode="m"
        )

    def forward(self, x: Tensor) -> Tensor:
        spikes = self.node(x)
        self.node.reset()
        return spikes


class SpikingJellyRecurrent(nn.Module):
    """Its single-step neuron with feedback, which is half the product of its LinearRecurrentContainer."""

    def __init__(self, weight: Tensor, compiled: bool = False) -> None:
        super().__init__()
        self.weight, self.node = nn.Parameter(weight.detach().clone()), SpikingJelly().node
        self.step = torch.compile(self._step, dynamic=False) if compiled else self._step

    def _step(self, x_t: Tensor, spikes: Tensor) -> Tensor:
        return self.node.single_step_forward(x_t + nn.functional.linear(spikes, self.weight))

    def forward(self, x: Tensor) -> Tensor:
        spikes, self.node.v = [torch.zeros_like(x[0])], torch.zeros_like(x[0])
        for x_t in x:
            spikes.append(self.step(x_t, spikes[-1]))
        self.node.reset()
        return torch.stack(spikes[1:])


class SnnTorch(nn.Module):
    def __init__(self) -> None:
        import snntorch
        from snntorch import surrogate

        super().__init__()
        # Its input is not scaled by the leak, so the threshold is instead.
        self.node = snntorch.Leaky(
            1 - 1 / TAU_STEPS,
            V_TH * TAU_STEPS,
            spike_grad=surrogate.sigmoid(2 / TAU_STEPS),
            reset_mechanism="zero",
        )

    def forward(self, x: Tensor) -> Tensor:
        v, spikes = torch.zeros_like(x[0]), []
        for x_t in x:
            spike, v = self.node(x_t, v)
            spikes.append(spike)
        return torch.stack(spikes)


def network(neurons: Callable[[], nn.Module], steps: int) -> nn.Sequential:
    """Return 784-400-400-10 with the first linear layer computed once, and weights that make it fire."""
    torch.manual_seed(0)
    linear = [nn.Linear(784, 400), nn.Linear(400, 400), nn.Linear(400, 10)]
    with torch.no_grad():
        for layer in linear:
            layer.weight *= 6
    return nn.Sequential(
        linear[0], devsim.Repeat(steps), neurons(), linear[1], neurons(), linear[2], neurons(), devsim.Rate()
    )
