import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import devsim
from tests.support import assert_close, long_but, profile


def body(name="vo2_rc", backend="auto"):
    first, second = (devsim.Neurons(profile(name), 5, learn=["C_m"], backend=backend) for _ in range(2))
    mixer = devsim.SpikeLinear(5, 5)
    mixer.weight.data *= 5
    return nn.Sequential(first, mixer, second, mixer, first).double()


def outcome(run, x, module):
    output = run(x := x.detach().requires_grad_())
    mix = torch.randn(output.shape, generator=torch.Generator().manual_seed(0)).to(output)
    return [output, *torch.autograd.grad(output, [x, *module.parameters()], mix, materialize_grads=True)]


@pytest.mark.parametrize("name", long_but(["vo2_rc"], ["vo2_rc", "pulsed"]))
@given(steps=st.integers(1, 20), chunk=st.integers(1, 9), held=st.booleans(), rate=st.booleans())
def test_output_and_gradient_are_those_of_the_body(name, backend, steps, chunk, held, rate):
    layers, x = body(name, backend), 3 * torch.rand(*[steps] * (not held), 3, 5, dtype=torch.float64)
    whole = nn.Sequential(*[devsim.Repeat(steps)] * held, layers, *[devsim.Rate()] * rate)
    chunked = devsim.Chunked(
        *layers, chunk=chunk, repeat=steps if held else None, readout="rate" if rate else None
    )
    before = list(map(id, layers.parameters()))
    assert_close(outcome(chunked, x, layers), outcome(whole, x, layers), 1e-9)
    assert list(map(id, layers.parameters())) == before


def test_draws_and_statistics_are_those_of_one_pass_chunk_by_chunk():
    stateful = devsim.PerStep(nn.utils.parametrizations.spectral_norm(nn.Linear(5, 5)), nn.BatchNorm1d(5))
    layers = nn.Sequential(nn.Dropout(0.3, inplace=True), stateful, body()).double()
    twin, x = copy.deepcopy(layers), torch.rand(12, 4, 5, dtype=torch.float64)

    def by_hand(x):
        with devsim.carry(twin):
            return torch.cat([twin(piece.clone()) for piece in x.split(5)])

    def chunked(x):
        output = devsim.Chunked(layers, chunk=5)(x)
        layers.eval()  # backward must still replay the training pass
        return output

    found = []
    with pytest.warns(devsim.DevsimWarning, match="BatchNorm in training mode averages over one chunk"):
        for run, module in ((chunked, layers), (by_hand, twin)):
            torch.manual_seed(1)
            results = outcome(run, x, module)
            del results[3]  # the bias in front of BatchNorm has no gradient but rounding
            found.append([*results, *(buffer.double() for buffer in module.buffers()), torch.rand(3)])
    assert_close(*found, 1e-8)


@pytest.mark.parametrize("encoder", [devsim.encode.Poisson, devsim.encode.Latency])
def test_an_encoder_runs_a_chunk_at_a_time(encoder):
    layers, x, found = nn.Sequential(nn.Linear(5, 5), body()).double(), torch.rand(3, 5).double(), []
    layers[0].weight.data *= 20
    for net in (devsim.Chunked(encoder(11), layers, chunk=4, repeat=11), nn.Sequential(encoder(11), layers)):
        torch.manual_seed(0)
        found.append(outcome(net, x, layers))
    assert_close(*found, 1e-9)


def test_it_continues_under_carry_and_can_go_backward_twice():
    layers, x = body(), 3 * torch.rand(17, 3, 5, dtype=torch.float64)
    chunked = devsim.Chunked(*layers, chunk=3)

    def in_two_calls(x):
        with devsim.carry(chunked):
            spikes = torch.cat([chunked(x[:7]), chunked(x[7:])])
        spikes.sum().backward(retain_graph=True)
        return spikes

    assert_close(outcome(in_two_calls, x, layers), outcome(layers, x, layers), 1e-9)


def test_it_replays_under_autocast_and_hooks_fire_once():
    layers, x, calls = body().float(), 3 * torch.rand(12, 3, 5), []
    layers[1].weight.register_hook(lambda gradient: calls.append(1))
    runs = (
        torch.autocast("cpu", torch.bfloat16)(net.forward)
        for net in (devsim.Chunked(*layers, chunk=5), layers)
    )
    assert_close(*(outcome(run, x, layers) for run in runs), 0.03)
    assert len(calls) == 2


def test_the_monitor_counts_each_step_once_and_sees_the_borders():
    layers, x = body().float(), 3 * torch.rand(20, 3, 5)
    logs = []
    for net in (devsim.Chunked(*layers, chunk=4), layers):
        with devsim.Monitor(net) as monitor:
            net(x).sum().backward()
        logs.append(monitor.to_frame().sort_values(["layer", "step"], ignore_index=True))
    columns = ["call", "layer", "step", "spike_rate"]
    assert logs[0][columns].equals(logs[1][columns])
    assert logs[0].saved_bytes.sum() == 3 * 4 * x[0].nbytes  # three uses, four borders


def test_ewc_sees_through_chunks():
    layers, data, found = body(), [(3 * torch.rand(8, 5).double(), torch.randint(5, (8,)))], []
    for chunk in (12, 4, 1):
        ewc = devsim.EWC(devsim.Chunked(*layers, chunk=chunk, repeat=12, readout="rate"), 1)
        ewc.consolidate(data, labels="data")
        found.append(list(ewc.importance.values()))
    assert_close(found[1] + found[2], found[0] * 2, 1e-9)


def test_what_would_be_silently_wrong_is_refused():
    for inner in (devsim.Repeat(3), devsim.Rate(), devsim.encode.Poisson(3), devsim.Chunked(body())):
        with pytest.raises(devsim.DevsimError, match="inside"):
            devsim.Chunked(nn.Sequential(inner))
    outside, layer = torch.ones(5, requires_grad=True), nn.Linear(5, 5)
    layer.register_forward_hook(lambda _, __, output: output * outside)
    with pytest.raises(devsim.DevsimError, match="Register it as a parameter"):
        devsim.Chunked(layer, chunk=2)(torch.rand(4, 1, 5)).sum().backward()


PEAK = """
import torch, devsim
from experiments.benchmarks.peak import measured
def step(steps):
    net = devsim.Chunked(devsim.Neurons("ideal_lif"), devsim.SpikeLinear(64, 64), devsim.Neurons("ideal_lif"),
                         chunk=50, repeat=steps, readout="rate")
    net(torch.rand(128, 64)).sum().backward()
step(100)
print(measured(lambda: step(5000))["megabytes"])
"""


@pytest.mark.long
@pytest.mark.skipif("sys.platform != 'linux'", reason="reads Linux's high-water mark")
def test_the_peak_has_a_ceiling(python):
    assert float(python("-c", PEAK).stdout) < 50  # one tensor of all the steps has 164 MB
