import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import devsim
from tests.support import profile

RERAM = profile("reram_synapse")


def layer_of(size=(40, 30), options=None, **changes):
    return devsim.SynapseLinear(*size, RERAM.replace(**changes), **options or {})


@pytest.mark.parametrize(
    ("start", "pulses", "expected"),
    [
        *((1e-6, [n], g) for n, g in {1: 1.4575875e-6, 16: 6.1666431e-6, 64: 1e-5, 70: 1e-5}.items()),
        *((1e-5, [-n], g) for n, g in {1: 9.1421113e-6, 16: 2.8051139e-6, 64: 1e-6}.items()),
        (1e-6, [1, -1] * 500, 3.962243e-6),
    ],
)
def test_pulse_response(start, pulses, expected):
    cells = layer_of((1, 1)).half().cells
    cells.conductance.fill_(start)
    for count in pulses:
        cells.pulse(torch.tensor(count))
    assert cells.conductance[0].item() == pytest.approx(expected, rel=1e-6, abs=0)


def test_the_solver_follows_the_same_equations():
    table = devsim.simulate(RERAM.replace(nu=0.05, age="24 h"), "pulse:0V:1V:1us:2us", "31.5us").to_frame()
    assert [table.G.iloc[-1], (table.conductance / table.G).iloc[-1]] == pytest.approx(
        [6.1666431e-6, 0.65799988], rel=1e-6, abs=0
    )


def test_drift_acts_on_each_cell():
    layer = layer_of(nu=0.05, t_0=20, age=86400)
    assert layer.conductances().max().item() == pytest.approx(6.5799988e-6, rel=1e-6, abs=0)
    layer = layer_of(nu={"value": 0.05, "spread": "30 %"}, age=86400)
    exponents = -(layer.conductances()[:, layer.weight < 0][0] / 1e-6).log() / np.log(86400 / 20)
    assert [exponents.mean(), exponents.std()] == pytest.approx([0.05, 0.015], rel=0.15)


@pytest.mark.parametrize("convolution", [False, True])
def test_without_defects_it_is_the_plain_layer(convolution):
    arguments, options = (
        ((4, 6, 3), {"stride": 2, "padding": 1, "groups": 2}) if convolution else ((5, 7), {})
    )
    ours, plain = (
        kind(*arguments, **options)
        for kind in ((devsim.SynapseConv2d, nn.Conv2d) if convolution else (devsim.SynapseLinear, nn.Linear))
    )
    ours.load_state_dict(plain.state_dict(), strict=False)
    x = torch.randn(3, 4, 5, 5)
    assert torch.equal(ours(x), plain(x))
    for layer in (ours, plain):
        layer(x).square().sum().backward()
    assert torch.equal(ours.weight.grad, plain.weight.grad)
    torch.testing.assert_close(ours.effective_weight(), plain.weight)
    assert ours.conductances().amin(0).unique().tolist() == pytest.approx([1e-6])


@given(st.integers(2, 40))
def test_weights_go_to_the_nearest_level_and_gradients_pass_through(levels):
    layer, x = layer_of(options={"w_max": 0.1}, levels=levels), torch.randn(4, 40)
    grid = torch.linspace(-0.1, 0.1, 2 * levels - 1)
    nearest = grid[(layer.weight[..., None] - grid).abs().argmin(-1)]
    torch.testing.assert_close(out := layer(x), x @ nearest.T + layer.bias)
    out.sum().backward()
    torch.testing.assert_close(layer.weight.grad, x.sum(0).expand(30, -1))


def test_programming_noise_stays_and_read_noise_does_not():
    layer, x = layer_of((200, 100), {"w_max": 0.1}, program_noise="2 %").eval(), torch.rand(1, 200)
    errors = (layer.conductances()[0] - 1e-6) / 9e-6 - layer.weight / 0.1
    assert errors[layer.weight > 0.02].std().item() == pytest.approx(0.02, rel=0.05)
    assert torch.equal(before := layer(x), layer(x)) and not torch.equal(layer.train()(x), layer(x))
    layer.write()
    assert not torch.equal(before, layer.eval()(x))

    layer = layer_of((20, 3), {"w_max": 0.3}, read_noise="5 %").eval()
    x, cells = torch.rand(1, 20), layer.conductances()
    reads = cells * (1 + 0.05 * torch.randn(20_000, *cells.shape))
    expected = (reads[:, 0] - reads[:, 1]) * 0.3 / 9e-6 @ x[0]
    torch.testing.assert_close(layer(x.expand(20_000, -1)).std(0), expected.std(0), rtol=0.03, atol=0)


def test_write_noise_scatters_each_step():
    cells = layer_of((100, 100), write_noise="20 %").cells
    cells.pulse(torch.tensor(1))
    steps = (cells.conductance - 1e-6) / 0.4575875e-6
    assert [steps.mean(), steps.std()] == pytest.approx([1, 0.2], rel=0.02)


@pytest.mark.parametrize("update", ["program", "pulses"])
def test_a_defective_layer_learns_in_a_plain_loop_and_stuck_cells_stay(update):
    layer = layer_of(
        (16, 50), {"update": update, "seed": 3}, stuck_low=0.03, stuck_high=0.01, write_noise=0.1, levels=32
    )
    layer = copy.deepcopy(layer)
    stuck, optimizer = layer.cells.stuck, torch.optim.Adam(layer.parameters(), 5e-3)
    assert [(stuck == -1).float().mean(), (stuck == 1).float().mean()] == pytest.approx(
        [0.03, 0.01], abs=0.01
    )
    x, target, losses = torch.randn(256, 16), 0.2 * torch.randn(16, 50), []
    for _ in range(300):
        optimizer.zero_grad()
        losses.append((layer(x) - x @ target).square().mean())
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < 0.35 * losses[0]  # most of what is left is from the cells stuck high
    held = layer.conductances()
    assert held[stuck == -1].unique().tolist() == pytest.approx([1e-6]) and held[
        stuck == 1
    ].unique().tolist() == pytest.approx([1e-5])
    assert (layer.cells.w_max > 0) == (update == "pulses")


def test_refusals():
    for make, message in (
        (lambda: devsim.SynapseLinear(2, 2, "vo2_rc"), "is no synapse"),
        (lambda: layer_of(levels=2.5), "whole number from 2"),
        (lambda: layer_of(options={"update": "pulse"}), "Did you mean 'pulses'"),
        (lambda: devsim.Neurons("reram_synapse"), "never fires"),
    ):
        with pytest.raises(devsim.DevsimError, match=message):
            make()
