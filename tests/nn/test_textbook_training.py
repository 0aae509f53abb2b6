"""The textbook neurons as layers, at their profiles' own steps."""

import warnings

import pytest
import torch
from torch import nn

import devsim

NEURONS = ["cuba_lif", "izhikevich", "adex", "hodgkin_huxley"]


def accuracy(name, hidden_learns, steps=8):
    torch.manual_seed(0)
    data = devsim.data.load("digits")
    hidden = [nn.Flatten(), nn.Linear(64, 32), devsim.Repeat(steps), devsim.Neurons(name), devsim.Rate()]
    net = nn.Sequential(*hidden, nn.Linear(32, 10))
    devsim.initialize(net, next(iter(data.train.batches(64)))[0])
    net[1].requires_grad_(hidden_learns)
    optimizer = torch.optim.Adam(net.parameters(), 1e-2)
    for _ in range(3):
        for x, y in data.train.batches(32):
            optimizer.zero_grad()
            nn.functional.cross_entropy(net(x), y).backward()
            optimizer.step()
    x, y = next(iter(data.test.batches(1000)))
    return (net(x).argmax(1) == y).float().mean().item()


@pytest.mark.long
@pytest.mark.parametrize(
    "name", [NEURONS[0], *(pytest.param(n, marks=pytest.mark.long) for n in NEURONS[1:])]
)
def test_gradients_through_the_neurons_beat_a_trained_read_out_alone(name):
    trained, control = accuracy(name, True), accuracy(name, False)
    assert trained > max(0.85, control + 0.1)


@pytest.mark.long
@pytest.mark.parametrize("name", NEURONS)
def test_the_step_follows_the_accurate_solver_without_a_warning(name):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        layer, inputs = devsim.Neurons(name), [0.0, 0.2, 0.4]
        counts = layer(torch.tensor(inputs).expand(100, 1, -1)).sum(0)[0].tolist()
    profile = layer.profile
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", devsim.DevsimWarning)
        runs = [devsim.simulate(profile, x * profile.input_scale, 100 * profile.dt) for x in inputs]
    assert counts[0] == 0 < counts[1]
    assert counts == pytest.approx([len(run.spike_times) for run in runs], rel=0.08, abs=1)


@pytest.mark.long
@pytest.mark.parametrize("name", NEURONS)
def test_gradients_stay_finite_under_any_input(name):
    torch.manual_seed(0)
    sizes = torch.logspace(-2, 2, 32)
    x = (torch.cat([-sizes, sizes]) * (1 + torch.randn(64, 2, 64))).requires_grad_()
    spikes = devsim.Neurons(name)(x)
    spikes.sum().backward()
    assert spikes.isfinite().all() and x.grad.isfinite().all() and x.grad.any()


def test_the_squid_axon_stays_finite_in_float32_where_its_rates_are_0_over_0():
    """Every float32 near -40 and -55 mV is a start, and then 2,000 steps take each neuron past them again."""
    layer = devsim.Neurons(devsim.load_profile("hodgkin_huxley").replace(dt="20 us", substeps=1))
    starts = torch.cat([level + 2.0**-28 * torch.arange(-2048, 2048) for level in (-0.040, -0.055)])
    x = torch.linspace(0, 1, len(starts)).expand(2000, 1, -1)
    with torch.no_grad():
        spikes, last = layer.run(x, {"v": starts[None]})
    assert 0 < spikes.sum() < torch.inf and all(state.isfinite().all() for state in last.values())
