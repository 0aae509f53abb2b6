"""Neurons with implicit equations, against closed forms, SciPy and a plain autograd loop."""

import copy
import functools
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.special import wrightomega

import devsim
from devsim.engine.spike_statistics import spike_statistics
from devsim.surrogate import Sigmoid
from tests.support import assert_close, edited, profile, results

DIODE = profile("diode")


@pytest.fixture(params=["reference", "cpu", "gpu"])
def backend(request):
    if request.param == "gpu":
        pytest.importorskip("triton", reason="Triton is not installed")
    return request.param


def placed(x, backend):
    return x.cuda() if backend == "gpu" and torch.cuda.is_available() else x


def across_diode(v, p):
    """By Lambert's W. One step of Newton's method from the solution leaves it there, with its slopes."""
    drop, v_t = p["R_e"] * p["I_s"], p["V_T"]
    scaled = (torch.log(drop / v_t) + (v + drop) / v_t).detach()
    w = (v + drop - v_t * torch.from_numpy(wrightomega(scaled.numpy()))).detach()
    return w + (v - w - drop * torch.expm1(w / v_t)) / (1 + drop / v_t * torch.exp(w / v_t)).detach()


def plain_loop(x, p, dt):
    v, spikes = torch.zeros_like(x[0]), []
    for x_t in x:
        v = v + dt * ((x_t - v) / p["R_s"] - p["I_s"] * torch.expm1(across_diode(v, p) / p["V_T"])) / p["C_m"]
        margin = across_diode(v, p) - p["V_th"]
        soft = torch.sigmoid(2 * margin / 0.5)
        spikes.append((margin > 0).double() + (soft - soft.detach()))
        v = v * (1 - spikes[-1])
    return torch.stack(spikes), v, across_diode(v, p)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-4), (torch.float64, 1e-9)])
def test_spikes_and_gradients_are_those_of_a_plain_loop(backend, dtype, tolerance):
    options = {"surrogate": Sigmoid(2.0, "0.5 V"), "learn": list(DIODE.parameters), "backend": backend}
    layer = devsim.Neurons(DIODE.replace(integrator="euler"), **options).to(dtype)
    x, weights = (
        (4 * torch.rand(12, 2, 19, dtype=dtype)).requires_grad_(),
        torch.randn(12, 2, 19, dtype=dtype),
    )
    spikes, last = layer.run(placed(x, backend))
    truth, v, w = plain_loop(x.double(), layer.physical_values(), DIODE.dt)
    assert torch.equal(spikes.cpu(), truth.to(dtype)) and 0.05 < truth.mean() < 0.5
    assert_close([last["v"].double(), last["w"].double()], [v, w], tolerance)
    sums = [(each.cpu() * weights).sum() + end.sum().cpu() for each, end in ((spikes, last["v"]), (truth, v))]
    assert_close(*(torch.autograd.grad(total, [x, *layer.parameters()]) for total in sums), tolerance)


@pytest.mark.long
def test_the_exponential_step_against_finite_differences(backend):
    layer = devsim.Neurons(DIODE.replace(V_th=5, substeps=2), reset_grad="detach", backend=backend)
    x = placed(8 * torch.rand(3, 1, 4, dtype=torch.float64), backend)
    state = {"v": 0.7}
    [slopes] = torch.autograd.grad(layer.run(x.requires_grad_(), state)[1]["v"].sum(), x)
    moves = 1e-6 * torch.eye(3, dtype=x.dtype, device=x.device)[:, :, None]  # a sample for each step
    ahead, behind = (layer.run(x.detach() + sign * moves, state)[1]["v"] for sign in (1, -1))
    assert_close([slopes[:, 0]], [(ahead - behind) / 2e-6], 1e-7)


def with_law(equations, unknowns, **parameters):
    """The diode's circuit around another device."""
    written = copy.deepcopy(DIODE.to_dict())
    written["model"]["equations"][:2] = equations
    written["model"]["unknowns"] = {name: {"unit": unit} for name, unit in unknowns.items()}
    return devsim.load_profile(written).replace(**parameters)


@pytest.mark.parametrize("integrator", ["euler", "exponential"])
@pytest.mark.parametrize("across", ["w", "max(w, -2 * V_T)"])
def test_a_divider_is_its_closed_form_however_small_the_resistance(integrator, across):
    """The current is taken through R_e, as a small difference over a small resistance."""
    values = {"R_e": 10, "I_s": 1e-6, "integrator": integrator, "dt": "0.5 us"}
    implicit = with_law(["i = (v - w) / R_e", f"0 = i - I_s * {across} / V_T"], {"w": "V"}, **values)
    closed = with_law(["w = v / (1 + R_e * I_s / V_T)", "i = I_s * w / V_T"], {}, **values)
    x, found = 0.1 + 4 * torch.rand(20, 2, 9, dtype=torch.float64), []
    for device in (implicit, closed):
        layer = devsim.Neurons(device, backend="reference")
        assert bool(layer.circuit.engine.program.systems) == (device is implicit and across != "w")
        spikes, last = layer.run(x)
        found.append([spikes, last["v"]])
    assert found[1][0].any()
    assert_close(*found, 1e-9)


LAWS = {
    "I_s * expm1(w / V_T)": lambda w: 1e-14 * np.expm1(min(w / 0.026, 700)),
    "I_s * sinh(w / V_T)": lambda w: 1e-14 * np.sinh(np.clip(w / 0.026, -700, 700)),
    "I_s * w / V_T * exp(4 * sqrt(abs(w) / V_T))": lambda w: (
        1e-14 * w / 0.026 * np.exp(4 * (abs(w) / 0.026) ** 0.5)
    ),
}


@functools.cache
def straight_across(law, backend):
    """The drive lies across the device and its resistance, so that it can jump."""
    device = with_law([f"i = {law}", "0 = v_in - w - R_e * i"], {"w": "V"})
    return devsim.Neurons(device, backend=backend)


@pytest.mark.long
@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("backend", ["reference", "cpu"])
@given(st.lists(st.tuples(st.sampled_from([-1, 0, 1]), st.floats(-44, 2.5)), min_size=2, max_size=4))
def test_steep_laws_in_float32_after_any_jump(law, backend, drives):
    x = torch.tensor([sign * 10**exponent for sign, exponent in drives]).view(-1, 1, 1)
    v = x[-1].item()
    truth = brentq(lambda w: v - w - 2e3 * LAWS[law](w), -400, 400, xtol=1e-35, maxiter=2000)
    assert straight_across(law, backend).run(x)[1]["w"].item() == pytest.approx(truth, rel=2e-6, abs=1e-29)


@pytest.mark.long
@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_poole_frenkel_has_finite_gradients_at_rest(backend):
    device = with_law([f"i = {list(LAWS)[2]}", "0 = v - w - R_e * i"], {"w": "V"})
    layer, x = devsim.Neurons(device, learn=["V_T"], backend=backend), 4 * torch.rand(6, 1, 3)
    resting, alone = (
        torch.autograd.grad(layer(each).sum(), layer.parameters()) for each in (torch.cat([x, 0 * x], 1), x)
    )
    assert_close(resting, alone, 1e-5)


@pytest.mark.long
def test_coupled_unknowns_of_different_units(backend):
    pair = with_law(["0 = i - I_s * expm1(w / V_T)", "0 = v - w - R_e * i"], {"w": "V", "i": "A"})
    x = placed(4 * torch.rand(8, 2, 9), backend)
    ours, truth = (
        results(devsim.Neurons(device, backend=each, learn=["R_e", "I_s"]), x)
        for device, each in ((pair, backend), (DIODE, "reference"))
    )
    assert torch.equal(ours[0], truth[0]) and truth[0].any()
    assert_close(ours[:3] + ours[4:], truth, 2e-4)


def test_the_last_solution_chooses_the_branch(backend):
    """w³ - w = v_in has three solutions near 0."""
    bistable = with_law(["i = 0 * I_s", "0 = w * (w / V_T) ** 2 - w - v_in"], {"w": "V"}, V_T=1, V_th=5)
    layer, x = (
        devsim.Neurons(bistable, backend=backend),
        placed(torch.tensor([[[3.0, -3.0]], [[0, 0]]]), backend),
    )
    assert layer.run(x)[1]["w"].flatten().tolist() == pytest.approx([1, -1])


@pytest.mark.long
def test_a_branch_that_the_solution_does_not_take_may_be_undefined(backend):
    device = with_law(
        ["i = where(w > 0, I_s * 1e8 * w / V_T * sqrt(v / V_T), 0)", "0 = v - w - R_e * i"], {"w": "V"}
    )
    x = placed(torch.tensor([[[-1.0, 1.0]]] * 3), backend).requires_grad_()
    layer = devsim.Neurons(device.replace(integrator="euler"), backend=backend)
    [slopes] = torch.autograd.grad(layer(x).sum(), x)
    assert slopes.isfinite().all() and slopes.all()


def test_no_solution_is_an_error_that_says_where(backend):
    device = with_law(["i = 0 * I_s", "0 = tanh(w / V_T) - v_in / V_th"], {"w": "V"})
    layer, x = devsim.Neurons(device, backend=backend), placed(torch.zeros(3, 2, 4), backend)
    x[1, 0, 2] = 0.75
    if x.is_cuda:
        assert layer(x).isnan().nonzero().tolist() == [[1, 0, 2], [2, 0, 2]]
        return
    with pytest.raises(devsim.DevsimError, match=r"no solution for w at x\[1, 0, 2\], a drive of 750 mV"):
        layer(x)
    x[1, 0, 2] = torch.nan
    assert layer(x).isnan().nonzero().tolist() == [[1, 0, 2], [2, 0, 2]]


@pytest.mark.long
def test_no_solution_is_an_error_with_feedback_too():
    device = with_law(["i = 0 * I_s", "0 = tanh(w / V_T) - v_in / V_th"], {"w": "V"})
    layer, x = devsim.Recurrent(device, 4), torch.zeros(3, 2, 4)
    x[1, 0, 2] = 0.75
    with pytest.raises(devsim.DevsimError, match="no solution for w .* a drive of 750 mV"):
        layer(x)
    x[1, 0, 2] = torch.nan
    assert layer(x).isnan().sum((1, 2)).tolist() == [0, 1, 4]


def test_no_solution_at_rest_is_refused():
    with pytest.raises(devsim.DevsimError, match="no solution for w at rest"):
        devsim.Neurons(edited("diode", "0 = v - w - R_e * i", "0 = exp(w / V_T) + cosh(w / V_T)"))


@pytest.mark.long
def test_chunks_carried_steps_and_copies_agree_with_one_pass():
    net = torch.nn.Sequential(
        torch.nn.Linear(5, 7), devsim.Recurrent(DIODE, 7), torch.nn.Linear(7, 7), devsim.Neurons(DIODE)
    )
    x = 8 * torch.randn(24, 3, 5)
    net[2].bias.data += 2
    whole = net(x)
    with devsim.carry(net):
        assert torch.equal(torch.cat([net(part) for part in x.split(5)]), whole) and whole.any()
    chunked = devsim.Chunked(*net, chunk=5)(x)
    assert_close(
        *([out, *torch.autograd.grad(out.sum(), net.parameters())] for out in (chunked, whole)), 1e-4
    )
    assert torch.equal(pickle.loads(pickle.dumps(net))(x), whole)


@pytest.mark.long
def test_eligibility_traces_fade_at_the_leak_through_the_unknown():
    leaky = with_law(
        ["i = (v - w) / R_e", "0 = i - I_s * sinh(w / V_T)"], {"w": "V"}, I_s=0.026 / 8e3, V_th=5
    )
    net = torch.nn.Sequential(torch.nn.Linear(2, 3, bias=False), devsim.Neurons(leaky, reset_grad="detach"))
    x = 1e-3 * torch.rand(10, 1, 2)
    [truth] = torch.autograd.grad(net(x).sum(), net.parameters())
    with devsim.eligibility(net):
        for x_t in x:
            net(x_t).sum().backward()
    assert_close([net[0].weight.grad], [truth], 1e-3)


@pytest.mark.long
def test_vmap_and_compile_see_through_the_loop():
    layer, x = devsim.Neurons(DIODE, learn=["R_e"]), 4 * torch.rand(2, 5, 1, 6)
    truth = torch.stack([results(layer, each)[0] for each in x])
    assert torch.equal(torch.func.vmap(layer)(x), truth) and truth.any()
    assert torch.equal(torch.compile(layer, backend="aot_eager", fullgraph=True)(x[0]), truth[0])


def test_spike_statistics_hold_the_unknowns():
    pytest.importorskip("triton", reason="Triton is not installed")
    gains = np.array([1.0, 3.0])
    found = spike_statistics(DIODE, DIODE.parameters, gains, np.ones(12), DIODE.dt, 5)
    spikes, last = devsim.Neurons(DIODE).run(torch.tensor(gains).expand(12, 1, 2))
    assert found.spikes.tolist() == spikes.sum((0, 1)).tolist() != [0, 0]
    np.testing.assert_allclose(found.states["w"], last["w"][0], rtol=1e-9)
