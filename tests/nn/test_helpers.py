"""Surrogates, encoders and weight initialisation."""

import math

import pytest
import torch
from torch import nn

import devsim
from devsim import surrogate
from tests.support import assert_close


@pytest.mark.parametrize(
    ("kind", "step"),
    [
        (surrogate.Sigmoid, torch.sigmoid),
        (surrogate.ATan, lambda x: 0.5 + torch.atan(math.pi / 2 * x) / math.pi),
        (surrogate.FastSigmoid, lambda x: 0.5 + nn.functional.softsign(x) / 2),
        (surrogate.Triangle, lambda x: 0.5 + x.clamp(-1, 1) * (1 - x.clamp(-1, 1).abs() / 2)),
        (lambda alpha: surrogate.Custom("0.5 + 0.5 * tanh(x)", alpha), lambda x: 0.5 + 0.5 * torch.tanh(x)),
    ],
)
def test_surrogates_are_their_formulas_on_the_default_scale(kind, step, backend):
    device = devsim.load_profile("ideal_if").replace(V_th=4)
    x = torch.linspace(-9.05, 12, 60, dtype=torch.float64).view(1, -1).requires_grad_()
    spikes, state = devsim.Neurons(device, surrogate=kind(3), reset_grad="smooth", backend=backend).step(x)
    soft = step(3 * (x - 4) / 4)
    for ours, truth in ((spikes, soft), (state["v"], x * (1 - soft))):
        assert_close(*(torch.autograd.grad(out.sum(), x, retain_graph=True) for out in (ours, truth)), 1e-10)


def test_a_custom_surrogate_is_checked():
    with pytest.raises(devsim.DevsimError, match="slope="):
        surrogate.Custom("exp(-x**2)")
    with pytest.raises(devsim.DevsimError, match="not a function"):
        surrogate.Custom("open(x)")
    x = torch.full((1, 1, 1), 0.5, requires_grad=True)
    devsim.Neurons("ideal_if", surrogate=surrogate.Custom(slope="exp(-x**2)"))(x).backward()
    assert x.grad.item() == pytest.approx(2 / math.e)


def test_encoders():
    x = torch.tensor([[0.0, 0.25, 1.0]])
    assert devsim.encode.Poisson(4000)(x).mean(0)[0].tolist() == pytest.approx([0, 0.25, 1], abs=0.02)
    assert devsim.encode.Latency(5)(x)[:, 0].nonzero().tolist() == [[0, 2], [3, 1]]
    assert devsim.encode.Direct(5)(x).data_ptr() == x.data_ptr()
    encoder = devsim.encode.Latency(5)
    with devsim.carry(encoder, single_step=True):
        stepped = torch.stack([encoder(x) for _ in range(5)])
    assert torch.equal(stepped, encoder(x))
    with pytest.raises(devsim.DevsimError, match="between 0 and 1"):
        encoder(255 * x)


def test_a_silent_network_is_named_and_then_brought_to_fire():
    layers = [module for _ in range(4) for module in (nn.Linear(40, 40), devsim.Neurons("vo2_rc"))]
    net, x = nn.Sequential(devsim.Repeat(16), *layers), 0.05 * torch.rand(32, 40)
    with devsim.Monitor(net) as before:
        net(x)
    assert before.diagnosis().startswith("Layer '2' is silent: its drive was -")
    assert "needs a steady 801 mV" in before.diagnosis()
    reached = devsim.initialize(net, x, rate=0.15)
    with devsim.Monitor(net) as after:
        net(x)
    assert after.diagnosis() is None
    assert after.to_frame().groupby("layer").spike_rate.mean().to_dict() == pytest.approx(reached)
    assert list(reached.values()) == pytest.approx([0.15] * 4, abs=0.01)
