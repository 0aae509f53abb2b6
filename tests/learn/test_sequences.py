"""Sequences [N, T, C] in the trainer, against loops written with plain autograd."""

import copy
import itertools
import math

import pytest
import torch
from torch import nn

import devsim
from devsim.data import Samples, Task

STEPS, CHANNELS, CLASSES = 7, 3, 4


def sequences(count=STEPS, seed=0):
    """As many samples as steps, so that mixing the two axes up raises nothing."""
    generator = torch.Generator().manual_seed(seed)
    x = 3 * torch.rand(count, STEPS, CHANNELS, generator=generator, dtype=torch.float64)
    samples = Samples(x, torch.arange(count) % CLASSES)
    return Task("random", samples, samples, samples, CLASSES, sequential=True)


def network(chunk=None, recurrent=False):
    torch.manual_seed(0)
    neurons = devsim.Recurrent("ideal_lif", 12) if recurrent else devsim.Neurons("ideal_lif", 12)
    steps = [nn.Linear(CHANNELS, 12), neurons]
    time = [devsim.Chunked(*steps, chunk=chunk, readout="rate")] if chunk else [*steps, devsim.Rate()]
    net = nn.Sequential(devsim.TimeFirst(), *time, nn.Linear(12, CLASSES)).double()
    devsim.initialize(net, sequences().train.x, 0.3)
    return net


def gradients(net, task, **options):
    devsim.Trainer(net, optimizer=lambda p: torch.optim.SGD(p, 0.0), **options).fit(task)
    return [parameter.grad for parameter in net.parameters()]


@pytest.mark.parametrize(("chunk", "window"), list(itertools.product([None, 2], [3, STEPS])))
def test_a_window_takes_its_own_piece_of_the_sequence(chunk, window):
    task, net = sequences(), network()
    (_, linear, neurons, _, readout), state = net, None
    for piece in task.train.x.split(window, 1):
        spikes = []
        for x_t in piece.unbind(1):
            fired, state = neurons.step(linear(x_t), state)
            spikes.append(fired)
        loss = nn.functional.cross_entropy(readout(torch.stack(spikes).mean(0)), task.train.y)
        (loss * piece.shape[1] / STEPS).backward()
        state = {name: value.detach() for name, value in state.items()}
    wanted = [parameter.grad for parameter in net.parameters()]
    assert all(gradient.any() for gradient in wanted)
    options = {"gradient": "truncated", "window": window} if window < STEPS else {}
    torch.testing.assert_close(gradients(network(chunk), task, **options), wanted)


@pytest.mark.parametrize("recurrent", [False, True])
def test_eligibility_takes_one_step_of_the_sequence_at_a_time(recurrent):
    task, net = sequences(), network(recurrent=recurrent)
    plain = copy.deepcopy(net)[1:]
    with devsim.eligibility(plain):
        for x_t in task.train.x.unbind(1):
            (nn.functional.cross_entropy(plain(x_t), task.train.y) / STEPS).backward()
    wanted = [parameter.grad for parameter in plain.parameters()]
    torch.testing.assert_close(gradients(net, task, gradient="eligibility"), wanted)


@pytest.mark.parametrize(("chunk", "recurrent"), list(itertools.product([None, 3], [False, True])))
def test_the_fisher_information_is_that_of_each_sequence_alone(chunk, recurrent):
    samples, plain = sequences().train, network(recurrent=recurrent)
    wanted = [torch.zeros_like(parameter) for parameter in plain.parameters()]
    for x, y in samples.batches(1):
        found = torch.autograd.grad(nn.functional.cross_entropy(plain(x), y), list(plain.parameters()))
        wanted = [total + gradient**2 / len(samples) for total, gradient in zip(wanted, found, strict=True)]
    ewc = devsim.EWC(network(chunk, recurrent), 1.0)
    ewc.consolidate(samples.batches(STEPS), labels="data")
    torch.testing.assert_close(list(ewc.importance.values()), wanted)


@pytest.mark.parametrize("count", [STEPS, 20])
def test_neurons_never_take_the_batch_for_time(count):
    with pytest.raises(devsim.DevsimError, match=r"devsim\.TimeFirst"):
        devsim.Trainer(network()[1:]).fit(sequences(count))


def test_a_network_may_turn_the_axes_itself():
    class Own(nn.Sequential):
        def forward(self, x):
            return super().forward(x.transpose(0, 1))

    torch.testing.assert_close(gradients(Own(*network()[1:]), sequences()), gradients(network(), sequences()))


def test_sequences_are_not_held_as_static_inputs_without_a_word():
    layers = [
        nn.Linear(STEPS * CHANNELS, CLASSES),
        devsim.Repeat(2),
        devsim.Neurons("ideal_lif"),
        devsim.Rate(),
    ]
    with pytest.warns(devsim.DevsimWarning, match="holds each as one static input"):
        devsim.Trainer(nn.Sequential(nn.Flatten(), *layers)).fit(sequences())


@pytest.mark.parametrize(("chunk", "tau"), list(itertools.product([2, 3, STEPS], [None, 0.5, 4.0])))
def test_a_leaky_readout_is_its_recurrence_whatever_the_chunks_and_passes(chunk, tau):
    _, linear, neurons, _, _ = network()
    x, kept = sequences().train.x.transpose(0, 1), math.exp(-1 / tau) if tau else 0
    wanted = 0
    for spikes in neurons(linear(x)):
        wanted = kept * wanted + (1 - kept) * spikes
    layer = devsim.Chunked(linear, neurons, chunk=chunk, readout="leaky" if tau else "last", tau=tau)
    with devsim.carry(layer):
        in_pieces = [layer(piece) for piece in x.split(4)][-1]
    with devsim.carry(layer, single_step=True):
        in_steps = [layer(x_t) for x_t in x][-1]
    [gradient] = torch.autograd.grad(wanted.square().sum(), linear.weight)
    assert gradient.any()
    for found in (layer(x), in_pieces, in_steps):
        torch.testing.assert_close(found, wanted)
        torch.testing.assert_close(torch.autograd.grad(found.square().sum(), linear.weight)[0], gradient)
