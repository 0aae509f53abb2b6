"""One layer of device neurons that compete for each sample, and learn by STDP."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from devsim.data.tasks import Samples
from devsim.experiment.unsupervised.settings import Experiment
from devsim.learn.stdp import STDP
from devsim.nn.encode import Poisson
from devsim.nn.initialize import initialize
from devsim.nn.neurons import Neurons
from devsim.nn.synapses import SynapseLinear, Synapses

_BATCH = 64
_HEADROOM = (
    4.0  # a full cell over the weights' root mean square: learned weights gather on a part of the inputs
)


class WinnerTakeAll(nn.Module):
    """Samples become Poisson spikes. The neurons that fire first win the sample, and the others' spikes are blocked.

    Its output is [B, classes + 1]: the spikes of the neurons named for each class, and a last column that is the
    largest where there are none, so that silence is never a right answer.
    """

    bias: Tensor  # which homeostasis moves
    names: Tensor  # each neuron's class; -1 for none

    def __init__(self, experiment: Experiment, samples: Samples, classes: int, seed: int) -> None:
        super().__init__()
        torch.manual_seed(seed)
        hardware, size, self.classes = experiment.hardware, experiment.network.neurons, classes
        x = samples.x[:_BATCH].flatten(1)
        self.encoder, plain = Poisson(experiment.network.steps), nn.Linear(x.shape[1], size, bias=False)
        self.linear, self.neurons = plain, Neurons(hardware.neurons, size, seed=seed)
        plain.requires_grad_(False).weight.copy_(nn.functional.normalize(torch.rand_like(plain.weight)))
        initialize(nn.Sequential(self.encoder, plain, self.neurons), x, experiment.network.initial_rate)
        self.scale, self.mean_input = plain.weight.square().mean().sqrt().item(), plain(x).mean().item()
        if hardware.synapses:
            cells = SynapseLinear(
                x.shape[1],
                size,
                hardware.synapses,
                False,
                update=hardware.update,
                w_max=_HEADROOM * self.scale,
                seed=seed,
            )
            cells.requires_grad_(False).weight.copy_(plain.weight)
            cells.write()
            self.linear = cells.eval()
        self.register_buffer("bias", torch.zeros(size))
        self.register_buffer("names", torch.full((size,), -1))

    def spikes(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the input's spikes and the winners', both [T, B, ...]."""
        pre = self.encoder(x.to(self.bias).flatten(1))
        fired = self.neurons(self.linear(pre) + self.bias)
        first = fired.amax(2).argmax(0)
        return pre, fired * fired[first, torch.arange(len(x))]

    def forward(self, x: Tensor) -> Tensor:
        named = nn.functional.one_hot(self.names + 1, self.classes + 1)[:, 1:].to(self.bias)
        return nn.functional.pad(self.spikes(x)[1].sum(0) @ named, (0, 1), value=0.5)

    def name_neurons(self, samples: Samples) -> Tensor:
        """Name each for the class that it fires most for. Return its spikes a sample, [neurons, classes]."""
        counts = torch.cat([self.spikes(x)[1].sum(0) for x, _ in samples.batches(_BATCH)])
        members = nn.functional.one_hot(samples.y, self.classes).to(counts)
        rates = counts.T @ (members / members.sum(0).clamp_min(1))
        self.names.copy_(torch.where(rates.amax(1) > 0, rates.argmax(1), -1))
        return rates


class Learner:
    """Takes a network through batches of inputs, and never sees a label. Unless `plastic`, only the biases move."""

    def __init__(self, net: WinnerTakeAll, experiment: Experiment, plastic: bool) -> None:
        self.net, self.training, self.plastic, rule = net, experiment.training, plastic, experiment.stdp
        self.rule = STDP(
            net.linear,
            net.neurons.circuit.dt,
            tau_pre=rule.tau_pre,
            tau_post=rule.tau_post,
            potentiation=rule.potentiation * net.scale,
            depression=rule.depression * net.scale,
        )

    def step(self, x: Tensor) -> None:
        net, weight = self.net, self.net.linear.weight
        pre, post = net.spikes(x)
        if self.plastic:
            # Each neuron's weights keep their length, so what one input gains the others lose.
            wanted = (weight + self.rule.change(pre, post)).clamp_min(0)
            weight.copy_(nn.functional.normalize(wanted) * net.scale * weight.shape[1] ** 0.5)
            if isinstance(net.linear, Synapses):
                net.linear.write()
        surplus = post.amax(0).sum(0) - self.training.winners * len(x) / len(weight)
        net.bias -= self.training.homeostasis * net.mean_input * surplus
