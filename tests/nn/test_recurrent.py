"""The fused kernel of `Recurrent`, against plain autograd on the reference backend."""

import copy
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.optim.optimizer import register_optimizer_step_post_hook

import devsim
from devsim.engine import recurrent_cpu
from devsim.experiment.training.controls import as_control
from devsim.learn.saved_tensors import SavedBytes
from tests.support import LAYOUTS, assert_close, behind_electrodes, profile


@pytest.fixture
def launches(monkeypatch):
    """The shapes of the inputs that the fused kernels ran on, forward and backward."""
    seen = {"forward": [], "backward": []}
    for name, shapes in seen.items():
        kernel = getattr(recurrent_cpu, name)

        def counted(program, x, *rest, run=kernel, shapes=shapes):
            shapes.append(tuple(x.shape))
            return run(program, x, *rest)

        monkeypatch.setattr(recurrent_cpu, name, counted)
    return seen


def by_hand(layer):
    """The layer as a plain loop, which shares its parameters and no kernel."""
    neurons = copy.copy(layer.neurons)
    neurons.backend = "reference"

    def run(x):
        outputs, state = [torch.zeros_like(x[0])], None
        for x_t in x:
            fed = nn.functional.linear(outputs[-1], layer.feedback.weight, layer.feedback.bias)
            output, state = neurons.step(x_t + fed, state)
            outputs.append(output)
        return torch.stack(outputs[1:])

    return run


def outcome(run, layer, x):
    """The output, and the gradients of a random mix of it for `x` and the parameters."""
    torch.manual_seed(1)  # of the threshold noise
    output = run(x := x.detach().requires_grad_())
    mix = torch.randn(output.shape, generator=torch.Generator().manual_seed(2)).to(output)
    return [output, *torch.autograd.grad((output * mix).sum(), [x, *layer.parameters()])]


def in_pieces(layer, length):
    def run(x):
        with devsim.carry(layer):
            return torch.cat([layer(piece) for piece in x.split(length)])

    return run


def on_a_grid(layer):
    """Sums of these weights are exact in any order and precision, so that no spike hangs on a rounding."""
    with torch.no_grad():
        layer.feedback.weight.mul_(16).round_().div_(16)
    return layer


@given(
    steps=st.integers(1, 19),
    batch=st.integers(1, 37),
    size=st.integers(1, 140),
    dtype=st.sampled_from([torch.float32, torch.float64]),
    layout=st.sampled_from(list(LAYOUTS)),
    piece=st.integers(1, 19),
    level=st.sampled_from([0.0, 1.0, 3.0, 30.0]),
)
def test_it_is_the_plain_loop_at_any_shape_and_rate(steps, batch, size, dtype, layout, piece, level):
    layer = on_a_grid(devsim.Recurrent("ideal_lif", size).to(dtype))
    x = LAYOUTS[layout](level * torch.rand(steps, batch, size, dtype=dtype))
    expected, tolerance = outcome(by_hand(layer), layer, x), 1e-4 if dtype == torch.float32 else 1e-11
    for run in (layer, in_pieces(layer, piece)):
        assert_close(outcome(run, layer, x), expected, tolerance)


def test_it_is_one_launch_each_way_and_repeats_on_any_threads(launches):
    layer, x = devsim.Recurrent("ideal_lif", 70), 2 * torch.rand(21, 43, 70)
    alone = outcome(layer, layer, x)
    assert launches == {"forward": [(21, 43, 70)], "backward": [(21, 43, 70)]}
    assert 0.02 < alone[0].mean() < 0.9
    for threads in (2, 3):
        torch.set_num_threads(threads)
        once, again = outcome(layer, layer, x), outcome(layer, layer, x)
        assert all(map(torch.equal, once, again))
        assert all(map(torch.equal, once[:2], alone[:2]))
        assert_close(once, alone, 1e-5)
    assert torch.equal(layer(x[:, 7:8]), alone[0][:, 7:8])


CASES = {
    "learned": lambda: ("ideal_lif", {"learn": ["V_th", "C_m"]}),
    "analogue, in substeps": lambda: (profile("ideal_lif").replace(substeps=9), {"output": "v"}),
    "imperfect, in substeps": lambda: (
        profile("vo2_lif").replace(threshold_noise="5 %", C_m={"spread": "10 %"}, substeps=3),
        {"seed": 1},
    ),
    "switch": lambda: (profile("vo2_switch").replace(drive_range=["1 V", "6 V"]), {"reset_grad": "smooth"}),
}


@pytest.mark.long
@pytest.mark.parametrize("case", CASES)
def test_every_kind_of_neuron_is_fused(case, launches):
    device, options = CASES[case]()

    @settings(max_examples=3)
    @given(
        steps=st.integers(20, 30), batch=st.integers(2, 11), size=st.integers(5, 40), piece=st.integers(1, 12)
    )
    def check(steps, batch, size, piece):
        layer = devsim.Recurrent(device, size, **options).double()
        x = 3 * torch.rand(steps, batch, size, dtype=torch.float64)
        expected = outcome(by_hand(layer), layer, x)
        assert all(each.any() for each in expected)
        for run in (layer, in_pieces(layer, piece), devsim.Chunked(layer, chunk=piece)):
            launches["backward"].clear()
            assert_close(outcome(run, layer, x), expected, 1e-8)
            assert sum(shape[0] for shape in launches["backward"]) == steps

    check()


@pytest.mark.long
def test_unknowns_are_solved_in_the_kernel(launches):
    layer = devsim.Recurrent(behind_electrodes(linear=False), 5).double()
    x = 3 * torch.rand(10, 2, 5).double()
    expected = outcome(by_hand(layer), layer, x)
    assert_close(outcome(layer, layer, x), expected, 1e-8)
    assert expected[0].any() and len(launches["backward"]) == 1


@pytest.mark.parametrize(
    ("defects", "training", "fused"),
    [
        ({}, True, True),
        ({"program_noise": "5 %"}, False, True),
        ({"program_noise": "5 %"}, True, False),
        ({"read_noise": "5 %"}, False, False),
    ],
)
def test_cells_are_fused_unless_each_reading_is_new(defects, training, fused, launches):
    cells = profile("reram_synapse").replace(**{"program_noise": 0, "read_noise": 0} | defects)
    layer, x = devsim.Recurrent("ideal_lif", 9), 2 * torch.rand(12, 3, 9).double()
    layer.feedback = devsim.SynapseLinear(9, 9, cells, bias=False)
    found = outcome(layer.double().train(training), layer, x)
    with layer.feedback.register_forward_hook(lambda *_: None):
        assert_close(found, outcome(layer, layer, x), 1e-10)
    assert len(launches["forward"]) == fused


def test_the_fisher_information_takes_one_pass_of_the_kernel(launches):
    net = nn.Sequential(devsim.TimeFirst(), devsim.Recurrent("ideal_lif", 7), devsim.Rate()).double()
    x, y, weight = 2 * torch.rand(5, 9, 7).double(), torch.arange(5), net[1].feedback.weight
    expected = torch.zeros_like(weight)
    for sample, label in zip(x, y, strict=True):
        loss = nn.functional.cross_entropy(by_hand(net[1])(sample[:, None]).mean(0), label[None])
        expected += torch.autograd.grad(loss, weight)[0] ** 2 / len(x)
    ewc = devsim.EWC(net, 1.0)
    ewc.consolidate([(x, y)], labels="data")
    assert_close(list(ewc.importance.values()), [expected], 1e-10)
    assert launches["forward"] == [(9, 5, 7)]


def test_the_loop_computes_the_coefficients_once(monkeypatch):
    layer, calls = devsim.Recurrent("ideal_lif", 4, learn=["C_m"], backend="reference"), []
    coefficients = layer.neurons.circuit.coefficients
    monkeypatch.setattr(layer.neurons.circuit, "coefficients", lambda: calls.append(1) or coefficients())
    layer(torch.rand(7, 2, 4))
    assert len(calls) == 1


def test_neurons_with_a_scan_of_their_own_are_called_at_each_step(launches):
    layer, x = devsim.Recurrent("ideal_lif", 4), torch.rand(2, 3, 4)
    as_control(layer, "non_spiking")
    torch.testing.assert_close(layer(x)[1], torch.relu(x[1] + layer.feedback(x[0])))
    assert not launches["forward"]


@pytest.mark.long
def test_an_experiment_trains_with_the_kernel(launches, cli):
    np.savez("own.npz", x=np.random.default_rng(0).random((80, 6, 4)), y=np.arange(80) % 4)
    Path("experiment.yaml").write_text(
        "profile: ideal_lif\ndata: {name: own.npz, time_axis: 1}\nnetwork: {kind: recurrent, hidden: [12]}\n"
        "training: {epochs: 3, batch_size: 16}\nseeds: 0\ncheck: 0\n"
    )
    steps = []
    with register_optimizer_step_post_hook(lambda *_: steps.append(len(launches["backward"]))):
        code, _, err = cli("run", "experiment.yaml", "--json", "--device", "cpu")
    assert code == 0, err
    assert len(steps) >= 9 and all(np.diff([0, *steps]) > 0)
    assert {shape[0] for shape in launches["backward"][steps[0] - 1 : steps[-1]]} == {6}


@pytest.mark.long
def test_it_is_right_with_avx2(python):
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        pytest.skip("needs AVX2")
    check = """
from tests.nn.test_recurrent import *
layer, x = on_a_grid(devsim.Recurrent("ideal_lif", 77)), 2 * torch.rand(11, 15, 77)
assert_close(outcome(layer, layer, x), outcome(by_hand(layer), layer, x), 1e-4)
assert recurrent_cpu.recurrent_products._dense_tile() == (4, 1)
"""
    python("-c", check, NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="", ATEN_CPU_CAPABILITY="avx2")


def test_it_takes_further_axes_a_bias_and_parametrised_weights(launches):
    layer = devsim.Recurrent("ideal_lif", 9)
    layer.feedback = nn.utils.parametrizations.weight_norm(nn.Linear(9, 9))
    x = 2 * torch.rand(11, 2, 3, 9).double()
    expected = outcome(by_hand(layer.double()), layer, x)
    assert_close(outcome(in_pieces(layer, 6), layer, x), expected, 1e-10)
    assert launches["forward"] == [(6, 6, 9), (5, 6, 9)]


def test_the_loop_and_the_kernel_go_on_from_each_other(launches):
    layer, x = devsim.Recurrent("ideal_lif", 9).double(), 2 * torch.rand(12, 3, 9).double()

    def run(x):
        with devsim.carry(layer):
            early = layer(x[:4])
            with layer.feedback.register_forward_hook(lambda *_: None):
                middle = layer(x[4:8])
            return torch.cat([early, middle, layer(x[8:])])

    assert_close(outcome(run, layer, x), outcome(by_hand(layer), layer, x), 1e-10)
    assert len(launches["forward"]) == 2


@pytest.mark.parametrize("change", ["hook", "pre-hook", "global hook", "subclass", "patch"])
def test_whatever_changes_the_feedback_is_obeyed(change):
    class Muted(devsim.SpikeLinear):
        def apply_weight(self, x, weight, bias):
            return 0 * x

    layer, x = devsim.Recurrent("ideal_lif", 9), 2 * torch.rand(12, 3, 9)
    assert not torch.equal(layer(x), layer.neurons(x))
    if change == "subclass":
        layer.feedback = Muted(9, 9, bias=False)
    if change == "patch":
        layer.feedback.forward = torch.zeros_like
    register, hook = {
        "hook": (layer.feedback.register_forward_hook, lambda _, __, y: 0 * y),
        "pre-hook": (layer.feedback.register_forward_pre_hook, lambda _, x: 0 * x[0]),
        "global hook": (
            nn.modules.module.register_module_forward_hook,
            lambda module, _, y: 0 * y if module is layer.feedback else None,
        ),
    }.get(change, (layer.register_forward_hook, lambda *_: None))
    with register(hook):
        assert torch.equal(layer(x), layer.neurons(x))


@pytest.mark.parametrize(
    ("place", "value"), [("input", math.nan), ("weight", math.nan), ("weight", math.inf)]
)
def test_what_is_not_finite_spreads_as_in_the_dense_product(place, value):
    layer, x = on_a_grid(devsim.Recurrent("ideal_lif", 19)), 2 * torch.rand(6, 3, 19)
    x[:, :, 17] = -9  # a silent neuron's weights count too
    with torch.no_grad():
        (x[2] if place == "input" else layer.feedback.weight)[1, 17] = value
    found, expected = outcome(layer, layer, x), outcome(by_hand(layer), layer, x)
    assert expected[0].isnan().any()
    torch.testing.assert_close(found[0], expected[0], equal_nan=True)
    assert found[2].isnan().any()


def test_under_autocast_it_computes_in_float32():
    layer, x = devsim.Recurrent("ideal_lif", 21), (2 * torch.rand(12, 3, 21)).bfloat16()
    expected = outcome(by_hand(layer), layer, x.float())
    with torch.autocast("cpu"):
        found = outcome(layer, layer, x)
    assert [each.dtype for each in found] == [torch.bfloat16, torch.bfloat16, torch.float32]
    assert_close([each.float() for each in found], expected, 1e-2)


def test_it_keeps_little_more_than_its_drives_and_its_output_may_be_changed():
    layer, x = devsim.Recurrent("ideal_lif", 16), 2 * torch.rand(64, 32, 16)
    with (saved := SavedBytes()):
        layer(x)
    assert x.nbytes < saved.total < 1.2 * x.nbytes
    assert_close(outcome(lambda x: layer(x).mul_(2), layer, x), outcome(lambda x: 2 * layer(x), layer, x), 0)


def test_a_monitor_watches_the_kernel_and_sees_the_feedback(launches):
    layer, x = devsim.Recurrent("ideal_lif", 9), 2 * torch.rand(12, 3, 9)
    with devsim.Monitor(layer) as monitor, devsim.carry(layer):
        spikes = torch.cat([layer(piece) for piece in x.split(6)])
    rows = monitor.to_frame()
    assert (
        list(rows.step) == list(range(12))
        and set(rows.layer) == {"neurons"}
        and len(launches["forward"]) == 2
    )
    assert list(rows.spike_rate) == pytest.approx(spikes.mean((1, 2)).tolist())
    nn.init.constant_(layer.feedback.weight, 100)
    with torch.no_grad(), devsim.Monitor(layer) as monitor:
        layer(torch.full((12, 3, 9), 100.0))
    assert monitor._activity["neurons"].extremes == [100, 1000] and "saturated" in monitor.diagnosis()


def test_second_derivatives_are_refused_and_batched_ones_are_right():
    layer, x = devsim.Recurrent("ideal_lif", 5).double(), 2 * torch.rand(6, 2, 5).double().requires_grad_()
    [slope] = torch.autograd.grad(layer(x).sum(), x, create_graph=True)
    with pytest.raises(devsim.DevsimError, match="no second derivative"):
        slope.sum().backward()
    directions, wanted = torch.randn(3, *x.shape).double(), [x, layer.feedback.weight]
    found, expected = (
        torch.autograd.grad(run(x), wanted, directions, is_grads_batched=True)
        for run in (layer, by_hand(layer))
    )
    assert_close(found, expected, 1e-10)


@pytest.mark.long
def test_it_compiles_as_one_operator(launches):
    layer = devsim.Recurrent("ideal_lif", 19, learn=["V_th", "C_m"]).double()
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    for steps in (11, 20, 3):
        x = 2 * torch.rand(steps, 3, 19).double()
        assert_close(outcome(compiled, layer, x), outcome(by_hand(layer), layer, x), 1e-10)
    assert [shape[0] for shape in launches["backward"]] == [11, 20, 3]
    with torch.no_grad():
        assert torch.equal(compiled(x), layer(x))
    coefficients = layer.neurons.circuit.coefficients().detach().requires_grad_()
    first = torch.rand(2, 3, 19, dtype=torch.float64, requires_grad=True)
    arguments = x, layer.feedback.weight, coefficients, first, layer.neurons.circuit.engine.key, True
    torch.library.opcheck(torch.ops.devsim.recur, arguments)
