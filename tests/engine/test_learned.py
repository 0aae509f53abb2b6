"""The coefficients of learned parameters: each way to them against autograd and differences of the written-out one."""

import copy
import pickle

import pytest
import torch

import devsim
from devsim.engine import learned
from tests.support import assert_close, long_but, profile

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ON_THEIR_BOUNDS = ("t_hold", "t_pulse", "R_sense", "G_probe", "C_probe")


def moved(name, shape, names=None, **options):
    names = names or [each for each in profile(name).parameters if each not in ON_THEIR_BOUNDS]
    layer = devsim.Neurons(profile(name), shape, learn=names, **options)
    for shift in layer.parameters():
        shift.data.normal_(0, 0.1)
    return layer


@pytest.fixture(params=["cpu", "gpu"])
def placed(request, monkeypatch):
    """Return a function that puts a layer where its coefficients come from this backend."""

    def place(layer):
        if request.param == "gpu":
            gpu = pytest.importorskip("devsim.engine.gpu", reason="Triton is not installed")
            device, owner = (
                layer.to(DEVICE).circuit.fixed_coefficients.device,
                layer.circuit._learned.coefficients,
            )
            monkeypatch.setitem(owner._kernels, device, gpu.CoefficientKernels(owner.program, device))
        return layer

    return place


def written_out(circuit):
    return circuit._coefficients_of(circuit.values())


def check(layer, tolerance):
    ours, truth = layer.circuit.coefficients(), written_out(layer.circuit)
    assert ours.grad_fn.name() == "_FusedBackward"
    truth = truth.movedim(0, -1).expand(*ours.shape[1:], -1).movedim(-1, 0)
    assert_close(ours.unbind(), truth.unbind(), 1e-12)
    weights = torch.randn_like(truth) / truth.detach().abs().clamp_min(1e-3)
    shifts = list(layer.parameters())
    found = [torch.autograd.grad(each, shifts, weights, materialize_grads=True) for each in (ours, truth)]
    assert any(gradient.any() for gradient in found[1])
    assert_close(*([torch.cat([each.flatten() for each in gradients])] for gradients in found), tolerance)


@pytest.mark.parametrize(
    "name",
    long_but(
        ["vo2_rc", "vo2_switch"], ["vo2_rc", "vo2_switch", "vo2_alif", "ideal_lif", "nonlinear", "diode"]
    ),
)
@pytest.mark.parametrize(("shape", "dtype"), [(None, torch.float32), ((3, 50), torch.float64)])
def test_values_and_gradients_equal_those_written_out(name, shape, dtype, placed):
    check(placed(moved(name, shape).to(dtype)), 1e-6 if dtype == torch.float32 else 1e-11)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("names", [["V_th"], ["V_th", "C_m"], ["R_s", "C_m", "V_th"]])
def test_values_of_different_shapes_broadcast(names, dtype, placed):
    values = {"C_m": torch.linspace(2e-6, 4e-6, 5), "R_s": torch.linspace(1, 2, 3)[:, None]}
    layer = moved("vo2_rc", None, names, parameters=values).to(dtype)
    check(placed(layer), 8 * torch.finfo(dtype).eps)


def test_first_and_second_derivatives_equal_differences():
    layer = moved("ideal_lif", 2, ["C_m", "V_th"], surrogate=devsim.surrogate.Sigmoid(scale="1 V")).double()
    shifts = list(layer.parameters())  # gradcheck changes them in place
    assert torch.autograd.gradcheck(lambda *_: layer.circuit.coefficients(), shifts, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(lambda *_: layer.circuit.coefficients(), shifts)


def test_a_neuron_whose_values_are_not_valid_gets_nan(placed):
    circuit = placed(devsim.Neurons("vo2_rc", 3, learn=["C_m"])).circuit
    circuit.shift_C_m.data[1] = -5  # Euler's step is then unstable
    coefficients = circuit._learned.coefficients(circuit._new_constants(), [circuit.shift_C_m])
    assert (
        coefficients.isnan().all(0).tolist() == coefficients.isnan().any(0).tolist() == [False, True, False]
    )


def test_a_call_is_one_launch_forward_and_one_backward(monkeypatch):
    gpu = pytest.importorskip("devsim.engine.gpu", reason="Triton is not installed")
    layer, launches = moved("vo2_switch", 40).to(DEVICE), []
    owner, device = layer.circuit._learned.coefficients, layer.circuit.fixed_coefficients.device
    if DEVICE == "cpu":
        monkeypatch.setitem(owner._kernels, device, gpu.CoefficientKernels(owner.program, device))
    gradient, constants = torch.ones_like(layer.circuit.coefficients()), layer.circuit._kept_constants()
    monkeypatch.setattr(gpu, "_launch", lambda _, name, *rest: launches.append(name))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as seen:
        torch.autograd.grad(owner(constants, list(layer.parameters())), layer.parameters(), gradient)
    no_launch = {"new_empty", "empty", "unbind", "select", "as_strided"}
    assert {event.name[6:] for event in seen.events() if event.name.startswith("aten::")} <= no_launch
    assert launches == ["forward", "backward"] and layer.circuit._kept_constants() is constants


def test_new_values_share_the_kernels():
    first, second = (moved("ideal_lif", 4, parameters={"V_th": value}) for value in (1.0, 0.7))
    assert first.circuit._learned is second.circuit._learned


def test_the_coefficients_follow_every_change_of_the_starting_values():
    layer, other = (moved("vo2_rc", 4, ["V_th"], parameters={"C_m": value}) for value in (3e-6, 5e-6))
    x = 2 * torch.rand(20, 3, 4)
    before = layer(x)
    assert torch.equal(torch.func.functional_call(layer, other.state_dict(), x), other(x))
    assert torch.equal(layer(x), before) and not torch.equal(before, other(x))
    with torch.inference_mode():
        layer.circuit.value_C_m.mul_(2)
        layer(x)
    check(layer, 1e-6)
    layer.load_state_dict(other.state_dict())
    for each in (layer, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert torch.equal(each(x), other(x))


def test_without_triton_a_gpu_takes_tensor_operations(monkeypatch):
    monkeypatch.setattr(learned, "backend_module", lambda _: __import__("no_such_compiler"))
    layer = moved("vo2_rc", 4)
    owner = layer.circuit._learned.coefficients
    monkeypatch.setitem(
        owner._kernels, torch.device("cpu"), learned._gpu_kernels(owner.program, torch.device("cuda"))
    )
    assert_close([layer.circuit.coefficients()], [written_out(layer.circuit)], 1e-12)
