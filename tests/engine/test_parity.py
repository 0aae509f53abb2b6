"""The fused kernels against the reference backend, and both against a hand-written loop."""

import functools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import devsim
from devsim.surrogate import Sigmoid
from tests.support import LAYOUTS, assert_close, long_but, profile, results, straight_through_loop

MODELS = ["vo2_rc", "ideal_if", "adaptive", "switch", "pulsed", "nonlinear"]


@pytest.mark.parametrize("reset", ["smooth", "surrogate", "detach"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_vo2_rc_is_the_hand_written_neuron(reset, dtype, backend):
    x, weights = (
        (2 * torch.rand(30, 4, 50, dtype=dtype)).requires_grad_(),
        torch.randn(30, 4, 50, dtype=dtype),
    )
    layer = devsim.Neurons("vo2_rc", surrogate=Sigmoid(2.0, scale="1 V"), reset_grad=reset, backend=backend)
    ours, truth = layer(x), straight_through_loop(x, reset)
    assert torch.equal(ours, truth) and 0.05 < ours.mean() < 0.5
    assert_close(
        *(torch.autograd.grad(spikes, x, weights) for spikes in (ours, truth)), 100 * torch.finfo(dtype).eps
    )


def test_parameter_gradients_are_those_of_the_hand_written_neuron(backend):
    x, weights = 2 * torch.rand(30, 4, 5, dtype=torch.float64), torch.randn(30, 4, 5, dtype=torch.float64)
    layer = devsim.Neurons(
        "vo2_rc", 5, surrogate=Sigmoid(2.0, 1.0), learn=["R_d", "C_m", "R_s", "V_th"], backend=backend
    ).double()
    values = {name.lower(): value for name, value in layer.physical_values().items() if name != "V_reset"}
    truth = straight_through_loop(x, "surrogate", **values)
    assert_close(
        *(torch.autograd.grad(spikes, layer.parameters(), weights) for spikes in (layer(x), truth)), 1e-9
    )


@functools.cache
def pair(name, dtype, shape):
    device = profile(name)
    options = {
        "learn": [n for n in device.parameters if n != "t_pulse"],
        "reset_grad": ["surrogate", "smooth"][len(name) % 2],
    }
    return [
        devsim.Neurons(device, shape, backend=backend, **options).to(dtype)
        for backend in ("cpu", "reference")
    ]


@pytest.mark.filterwarnings("ignore:Neurons got shape")
@pytest.mark.parametrize("name", long_but(["vo2_rc", "switch"], MODELS))
@pytest.mark.parametrize(("dtype", "per_neuron"), [(torch.float32, False), (torch.float64, True)])
@given(
    steps=st.integers(1, 14),
    batch=st.integers(1, 3),
    neurons=st.sampled_from([(1,), (7,), (16,), (37,), (3, 5)]),
    layout=st.sampled_from(list(LAYOUTS)),
    carried=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_cpu_equals_reference(name, dtype, per_neuron, steps, batch, neurons, layout, carried, seed):
    torch.manual_seed(seed)
    fused, reference = pair(name, dtype, (neurons[0], *[1] * (len(neurons) - 1)) if per_neuron else None)
    for shift in fused.parameters():
        shift.data.normal_(0, 0.1)
    reference.load_state_dict(fused.state_dict())
    x = LAYOUTS[layout](4 * torch.rand(steps, batch, *neurons, dtype=dtype) - 1)
    state = reference.run(3 * torch.rand(9, *x.shape[1:], dtype=dtype))[1] if carried else None
    ours, truth = results(fused, x, state), results(reference, x, state)
    assert torch.equal(ours[0], truth[0])
    tolerance = 1e-9 if dtype == torch.float64 else 2e-4
    learned = len(list(fused.parameters()))
    assert_close(ours[:-learned], truth[:-learned], tolerance)
    # A parameter's gradient may be a small difference of large terms, so they share one scale.
    assert_close(*([torch.stack(found[-learned:])] for found in (ours, truth)), 5 * tolerance)


@pytest.mark.parametrize("shape", [(3, 7, 3001), (700, 3, 131)])
@pytest.mark.parametrize("per_neuron", [False, True])
def test_many_tiles_on_many_threads(shape, per_neuron):
    torch.set_num_threads(3)
    parameters = {"C_m": torch.linspace(2e-6, 4e-6, shape[-1])} if per_neuron else {}
    x = 3 * torch.rand(shape)
    assert_close(
        *(
            results(devsim.Neurons("vo2_rc", parameters=parameters, backend=b), x)
            for b in ("cpu", "reference")
        ),
        1e-4,
    )


def test_a_repeated_input_has_the_gradient_of_its_copies(backend):
    layer, x = devsim.Neurons("vo2_rc", backend=backend), (2 * torch.rand(3, 40)).requires_grad_()
    ours, truth = (
        torch.autograd.grad(devsim.Rate()(layer(given)).square().sum(), x)
        for given in (devsim.Repeat(9)(x), torch.stack([x] * 9))
    )
    assert_close(ours, truth, 1e-5)
    watched = devsim.Repeat(9)(x)
    watched.retain_grad()
    layer(watched).sum().backward()
    assert not torch.equal(watched.grad[0], watched.grad[-1])


@pytest.mark.parametrize("name", MODELS)
def test_nan_is_never_read_as_silence(name, backend):
    x = torch.rand(6, 1, 3)
    x[2, 0, 1] = torch.nan
    broken = devsim.Neurons(profile(name), backend=backend)(x).isnan()[:, 0]
    assert broken[2, 1] and not broken[:2].any() and not broken[:, ::2].any()


def test_an_empty_batch(backend):
    assert devsim.Neurons("vo2_rc", backend=backend)(torch.zeros(4, 0, 3)).shape == (4, 0, 3)
