"""State, shapes and modes."""

import copy
import gc
import io
import pickle
import weakref

import psutil
import pytest
import torch
from torch import nn

import devsim
from tests.support import assert_close, edited, long_but, profile, small_network


def test_batches_of_any_size_need_no_reset(backend):
    net, probe = small_network(backend=backend), torch.rand(5, 6)
    before = net(probe)
    for size in (13, 3, 1):
        net(torch.rand(size, 6)).sum().backward()
    assert torch.equal(net(probe), before) and net[0].weight.grad.abs().sum() > 0


def test_state_of_the_wrong_shape_is_never_broadcast():
    layer = devsim.Neurons("vo2_rc")
    _, state = layer.run(torch.rand(4, 1, 6))
    with pytest.raises(devsim.DevsimError, match=r"\[1, 6\].*\[3, 6\]"):
        layer.run(torch.rand(4, 3, 6), state)
    with devsim.carry(layer) as stream:
        layer(torch.rand(4, 1, 6))
        with pytest.raises(devsim.DevsimError, match=r"\[1, 6\].*\[3, 6\]"):
            layer(torch.rand(4, 3, 6))
        stream.reset()
        assert layer(torch.rand(4, 3, 6)).shape == (4, 3, 6)
    with pytest.raises(devsim.DevsimError, match="Did you mean 'v'"):
        layer.run(torch.rand(4, 1, 6), {"V": 0.1})


def test_a_missing_time_axis_is_caught(recwarn):
    layer = devsim.Neurons("ideal_lif")
    with pytest.raises(devsim.DevsimError, match=r"\[8, 6\].*\[T, B, \.\.\.\].*Repeat"):
        layer(torch.rand(8, 6))
    with pytest.raises(devsim.DevsimError, match="time axis"):
        devsim.Neurons("ideal_lif", (3, 1, 1))(torch.rand(8, 3, 5, 5))
    devsim.Neurons("ideal_lif", (5, 5))(torch.rand(8, 3, 5, 5))
    assert not recwarn
    layer(torch.rand(8, 3, 5, 5)), layer(torch.rand(8, 2, 5, 5))
    assert len(recwarn) == 1 and "[B, C, H, W]" in str(recwarn[0].message)


@pytest.mark.parametrize("name", long_but(["vo2_rc", "switch"], ["vo2_rc", "switch", "pulsed", "nonlinear"]))
def test_pieces_equal_the_whole_in_spikes_and_gradient(name, backend):
    layer, x = devsim.Neurons(profile(name), backend=backend), (2 * torch.rand(20, 2, 9)).requires_grad_()
    state, stepped = None, []
    for x_t in x:
        spikes, state = layer.step(x_t, state)
        stepped.append(spikes)
    with devsim.carry(layer):
        carried = torch.cat([layer(piece) for piece in x.split(7)])
    whole, *others = (
        [out, *torch.autograd.grad(out.sum(), x)] for out in (layer(x), torch.stack(stepped), carried)
    )
    for other in others:
        assert_close(other, whole, 1e-5)


def test_a_layer_used_twice_has_two_states_and_detach_cuts_the_graph():
    layer = devsim.Neurons("ideal_lif")
    net, x = nn.Sequential(layer, nn.Linear(5, 5), layer), (2 * torch.rand(12, 3, 5)).requires_grad_()
    with devsim.carry(net) as stream:
        early = net(x[:5])
        stream.detach()
        late = net(x[5:])
    assert torch.equal(torch.cat([early, late]), net(x)) and late.any()
    late.sum().backward()
    assert not x.grad[:5].any() and x.grad[5:].any()
    assert not net._forward_hooks and not net._forward_pre_hooks


def test_a_loop_inside_forward_can_open_its_own_carry():
    class Looping(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = devsim.Neurons("vo2_rc")

        def forward(self, x):
            with devsim.carry(self, single_step=True):
                return torch.stack([self.layer(x_t) for x_t in x])

    net, x = Looping(), 2 * torch.rand(12, 3, 5)
    with devsim.Monitor(net):
        assert torch.equal(net(x), net.layer(x))


def test_batch_norm_step_by_step_and_at_once():
    norm = nn.BatchNorm2d(4)
    net = nn.Sequential(
        devsim.PerStep(nn.Conv2d(2, 4, 3), norm), devsim.Neurons("ideal_lif", (4, 1, 1))
    ).double()
    x = 3 * torch.rand(6, 3, 2, 7, 7, dtype=torch.float64)
    assert net[0](x).mean((0, 1, 3, 4)).abs().max() < 1e-9  # training averages over time, batch and space
    net.eval()
    with devsim.carry(net, single_step=True):
        stepped = torch.stack([net(x_t) for x_t in x])
    assert torch.equal(stepped, net(x)) and stepped.any()
    with pytest.raises(devsim.DevsimError, match="outside PerStep"):
        devsim.PerStep(nn.Sequential(net[1]))


def test_a_changed_equation_runs_in_every_mode(backend):
    x = 2 * torch.rand(30, 2, 8)
    layer = devsim.Neurons(edited("adaptive", "v / R_d", "v * abs(v) / V_th / R_d"), backend=backend)
    v, a, expected = torch.zeros(2, 8), torch.zeros(2, 8), []
    for x_t in x:
        rate = v.abs() / 0.5 / 10
        v = v + (0.25 * x_t - rate * v)
        a = a * torch.exp(torch.tensor(-1 / 30))
        expected.append(fired := v > 0.5 + a)
        v, a = v * ~fired, a + 0.1 * fired
    with torch.no_grad():
        quiet = layer(x)
    for spikes in (layer.train()(x), layer.eval()(x), quiet):
        assert torch.equal(spikes, torch.stack(expected).float())
    assert not torch.equal(quiet, devsim.Neurons(profile("adaptive"))(x))


@pytest.mark.long
def test_deleted_networks_are_freed():
    def cycle():
        net = small_network("ideal_lif", sizes=(6, 300, 300))
        with devsim.carry(net), devsim.Monitor(net):
            net(torch.rand(16, 6)).sum().backward()
        return weakref.ref(net[2])

    cycle(), gc.collect()
    before = psutil.Process().memory_info().rss
    layers = [cycle() for _ in range(200)]
    gc.collect()
    assert not any(layer() for layer in layers)
    assert psutil.Process().memory_info().rss - before < 60e6  # kept, they would hold 150 MB


def test_every_kind_of_copy_fires_alike_and_is_its_own():
    def build(capacitance):
        return small_network("adaptive", learn=["V_th"], parameters={"C_m": capacitance})

    net, x = build("15 pF"), torch.rand(9, 6)
    net(x).sum().backward()
    torch.optim.Adam(net.parameters(), 0.05).step()
    torch.save(net, saved := io.BytesIO())
    loaded = build("40 pF")
    loaded.load_state_dict(net.state_dict())
    expected = net(x)
    for other in (
        copy.deepcopy(net),
        pickle.loads(pickle.dumps(net)),
        torch.load(io.BytesIO(saved.getvalue()), weights_only=False),
        loaded,
    ):
        assert torch.equal(other(x), expected)
        for parameter in other[2].parameters():
            parameter.data += 1
        assert not torch.equal(other(x), expected) and torch.equal(net(x), expected)
