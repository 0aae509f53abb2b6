"""What one neuron does with its input, and the slopes that stand in for its spike's."""

from __future__ import annotations

from collections.abc import Iterator

import matplotlib as mpl
import torch
from matplotlib.figure import Figure

import devsim
from devsim.report import style


def pictures() -> Iterator[tuple[str, Figure]]:
    with mpl.rc_context(style.settings(8)):
        yield "layers_neuron", _neuron()
        yield "layers_surrogates", _surrogates()


def _neuron() -> Figure:
    layer = devsim.Neurons("vo2_bench")
    x = torch.tensor([0.4, 0.0, 0.8, 2.0]).repeat_interleave(torch.tensor([25, 10, 30, 20]))
    state, voltages, spikes = None, [], []
    for x_t in x.view(-1, 1, 1):
        spike, state = layer.step(x_t, state)
        voltages.append(state["v"].item())
        spikes.append(spike.item())
    figure = Figure(figsize=(4.7, 2.7), layout="constrained")
    given, inside, returned = figure.subplots(3, sharex=True, height_ratios=[2, 3, 1])
    steps, threshold = range(1, len(x) + 1), layer.profile.parameters["V_th"]
    given.stairs(x, baseline=None, linewidth=1.1)
    given.set(ylabel="Input x")
    inside.plot(steps, voltages, marker=".")
    inside.axhline(threshold, color=style.GREY, linestyle=":")
    inside.text(0, threshold * 1.03, "$V_{th}$", va="bottom")
    inside.set(ylabel="Voltage (V)", ylim=(None, threshold * 1.25))
    returned.vlines(steps, 0, spikes)
    dt = style.quantity(layer.profile.dt or 0, "s")
    returned.set(ylabel="Output", xlabel=f"Step, of {dt}", yticks=[0, 1], ylim=(0, 1.1))
    figure.align_ylabels()
    return figure


def _surrogates() -> Figure:
    figure = Figure(figsize=(4.7, 1.9), layout="constrained")
    forward, backward = figure.subplots(1, 2, sharex=True)
    x = torch.linspace(-3, 3, 601, requires_grad=True)
    forward.plot(x.detach(), devsim.ops.spike(x.detach()), color="black")
    for index, name in enumerate(("Sigmoid", "ATan", "FastSigmoid", "Triangle")):
        spikes = devsim.ops.spike(x, getattr(devsim.surrogate, name)(alpha=1))
        [slope] = torch.autograd.grad(spikes.sum(), x)
        backward.plot(x.detach(), slope, label=name, **style.line_look(index))
    forward.set(xlabel="x", ylabel="Spike", yticks=[0, 1])
    backward.set(xlabel="x", ylabel="Slope used in training")
    figure.legend(loc="outside right center")
    return figure
