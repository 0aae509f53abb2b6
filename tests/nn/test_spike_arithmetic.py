import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import devsim
from devsim import ops
from devsim.learn.saved_tensors import SavedBytes
from devsim.nn.bits import pack, unpack
from tests.support import assert_close, straight_through_loop


def spikes_of(*shape, binary=True):
    spikes = (torch.rand(shape) < 0.3).double()
    if not binary:
        spikes.view(-1)[-1] = 0.5
    return spikes


def outcome(function, *inputs, parameters=()):
    output = function(*inputs)
    wanted = [tensor for tensor in (*inputs, *parameters) if tensor.requires_grad]
    mix = torch.randn(output.shape, generator=torch.Generator().manual_seed(0)).to(output)
    return [output, *torch.autograd.grad(output.mul_(1), wanted, mix)]


@given(st.lists(st.integers(0, 9), max_size=3), st.sampled_from([torch.float32, torch.bfloat16, torch.bool]))
def test_bits_read_back(shape, dtype):
    spikes = spikes_of(*shape).to(dtype).transpose(0, -1)
    assert torch.equal(unpack(pack(spikes), spikes.shape, dtype), spikes)
    assert all(
        pack(torch.tensor([0, odd], dtype=torch.bfloat16).to(d)) is None
        for odd in (2, -1, torch.nan)
        for d in (torch.float32, torch.bfloat16)
    )


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize(
    ("kind", "options", "shape"),
    [
        ("Linear", {}, (3, 2, 4)),
        ("Linear", {"bias": False}, (4,)),
        ("Conv2d", {"kernel_size": 3, "stride": 2, "padding": 1}, (2, 4, 7, 6)),
        (
            "Conv2d",
            {"kernel_size": 2, "padding": "same", "dilation": 2, "groups": 2, "bias": False},
            (2, 4, 7, 6),
        ),
        ("Conv2d", {"kernel_size": 3, "padding": 1, "padding_mode": "reflect"}, (4, 7, 6)),
    ],
)
def test_spike_layers_equal_their_twins(kind, options, shape, binary):
    ours, twin = (
        getattr(devsim, f"Spike{kind}")(4, 6, **options).double(),
        getattr(nn, kind)(4, 6, **options).double(),
    )
    ours.load_state_dict(twin.state_dict())
    x = spikes_of(*shape, binary=binary).requires_grad_()
    assert_close(*(outcome(layer, x, parameters=layer.parameters()) for layer in (ours, twin)), 1e-12)
    found = []
    for layer in (ours.float(), twin.float()):
        found.append(outcome(torch.autocast("cpu")(layer.forward), x.float(), parameters=layer.parameters()))
    assert_close(*found, 0.02)


def test_a_spike_layer_and_neurons_keep_four_bytes_and_a_bit():
    for layer, shape in (
        (devsim.SpikeLinear(64, 64), (64,)),
        (devsim.PerStep(devsim.SpikeConv2d(4, 4, 1)), (4, 4, 4)),
    ):
        x = spikes_of(50, 8, *shape).float()
        with (saved := SavedBytes()):
            devsim.Neurons("ideal_lif")(layer(x))
        assert (saved.total - next(layer.parameters()).nbytes) / x.numel() == pytest.approx(4.125, abs=0.01)


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("needs", [(True, True), (True, False), (False, True)])
@pytest.mark.parametrize(
    ("ours", "plain"),
    [
        (lambda v, s, p: ops.mul(v, s), lambda v, s, p: v * s),
        (lambda v, s, p: ops.sub(ops.add(v, s), s) * p, lambda v, s, p: (v + s - s) * p),
        (ops.hard_reset, lambda v, s, p: v * (1 - s) + p * s),
        (ops.soft_reset, lambda v, s, p: v - p * s),
    ],
)
def test_ops_are_plain_arithmetic(ours, plain, needs, binary):
    v, s = (
        torch.randn(3, 7).double().requires_grad_(needs[0]),
        spikes_of(1, 7, binary=binary).requires_grad_(needs[1]),
    )
    p = torch.rand(7).double().requires_grad_(needs[0])
    assert_close(
        *(
            outcome(lambda *given, f=f: f(*given) + 0 * given[2] + 0 * given[1], v, s, p)
            for f in (ours, plain)
        ),
        1e-12,
    )


def test_ops_save_only_masks():
    v, s = torch.randn(800, requires_grad=True), spikes_of(800).float()
    for op, expected in (
        (ops.mul, 100),
        (ops.hard_reset, 100),
        (ops.add, 0),
        (ops.sub, 0),
        (ops.soft_reset, 0),
    ):
        with (saved := SavedBytes()):
            op(v, s)
        assert saved.total == expected
    assert torch.equal(ops.hard_reset(v, s.bool(), 0.2), torch.where(s.bool(), 0.2, v))


def test_your_own_neuron_from_the_pieces():
    def neuron(x):
        v, spikes = torch.zeros_like(x[0]), []
        for x_t in x:
            v = v + 1e-6 * ((x_t - v) / 1.5 - v / 5e3) / 3e-6
            spikes.append(ops.spike(v - 0.8, devsim.surrogate.Sigmoid(1.0, "500 mV")))
            v = ops.hard_reset(v, spikes[-1])
        return torch.stack(spikes)

    x = (2 * torch.rand(20, 3, 9).double()).requires_grad_()
    assert_close(outcome(neuron, x), outcome(lambda x: straight_through_loop(x, "surrogate"), x), 1e-10)
    assert ops.spike(torch.tensor([torch.nan])).isnan()


def test_a_recurrent_layer_is_its_loop_in_one_piece_or_many():
    layer = devsim.Recurrent("ideal_lif", 6).double()
    x = torch.rand(14, 2, 6, dtype=torch.float64, requires_grad=True)

    def by_hand(x):
        spikes, state = [torch.zeros_like(x[0])], None
        for x_t in x:
            fired, state = layer.neurons.step(x_t + spikes[-1] @ layer.feedback.weight.T, state)
            spikes.append(fired)
        return torch.stack(spikes[1:])

    def stepwise(x):
        with devsim.carry(layer, single_step=True):
            return torch.stack([layer(x_t) for x_t in x])

    expected = outcome(by_hand, x, parameters=layer.parameters())
    for run in (layer, stepwise, devsim.Chunked(layer, chunk=4)):
        assert_close(outcome(run, x, parameters=layer.parameters()), expected, 1e-10)
    with devsim.Monitor(layer) as monitor:
        layer(x)
    assert monitor.to_frame()[["layer", "step"]].values.tolist() == [["neurons", t] for t in range(14)]
