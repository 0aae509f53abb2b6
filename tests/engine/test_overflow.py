"""Gates and rates that float32 finds hard."""

import pytest
import torch

import devsim

BACKENDS = ["reference", "cpu", pytest.param("gpu", marks=pytest.mark.long)]


def gated(gate, implicit=False):
    """A leak that opens at 0.6 V. An input of -1 takes the gate's exponent far past float32's 88."""
    values = {"C": (1e-6, "F"), "G": (1e-4, "S"), "V_h": (0.6, "V"), "V_s": (0.026, "V"), "V_th": (1, "V")}
    model = {
        "input": {"i": "A"},
        "parameters": {name: {"unit": unit, "above": 0} for name, (_, unit) in values.items()},
        "states": {"v": {"unit": "V"}},
        "equations": [
            f"z = ({'w' if implicit else 'v'} - V_h) / V_s",
            f"gate = {gate}",
            "dv/dt = (i - G * (1 + gate) * v) / C",
            *["0 = v - w - V_s * gate"] * implicit,
        ],
        "unknowns": {"w": {"unit": "V"}} if implicit else {},
        "events": {"spike": {"when": "v > V_th", "then": ["v = 0"]}},
    }
    parameters = {name: value for name, (value, _) in values.items()}
    return {"model": model, "parameters": parameters, "dt": "0.1 ms", "input_scale": "10 mA"}


def gradients(profile, backend):
    if backend == "gpu":
        pytest.importorskip("triton")
    device = "cuda" if backend == "gpu" and torch.cuda.is_available() else "cpu"
    layer = devsim.Neurons(profile, learn=["C", "G", "V_s", "V_h"], backend=backend).to(device)
    x = torch.tensor([-1, -0.1, 0.06], device=device).repeat(16, 1, 1).requires_grad_()
    spikes, state = layer.run(x)
    return torch.autograd.grad(spikes.sum() + state["v"].sum(), [x, *layer.parameters()])


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_logistic_gate_has_the_gradient_of_its_tanh_form(backend):
    euler = {"integrator": "euler"}  # the exponential step would take the constant 0.5 as part of the leak
    wanted = gradients(gated("0.5 + 0.5 * tanh(z / 2)") | euler, "reference")
    got = gradients(gated("1 / (1 + exp(-z))") | euler, backend)
    torch.testing.assert_close(got, wanted, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("gate", "tame", "implicit"),
    [
        ("1 / (1 + V_th / V_h * exp(-z))^2", "sigmoid(z - log(V_th / V_h))^2", False),
        ("(1 + exp(-z))^(-V_th / V_h)", "sigmoid(max(z, -50))^(V_th / V_h)", False),
        ("1 / cosh(z)", "1 / cosh(max(z, -50))", False),
        ("exp(-exp(-z))", "exp(-exp(min(-z, 50)))", False),
        ("1 / (1 + exp(-z))", "sigmoid(z)", True),
    ],
)
def test_no_harmless_overflow_spoils_a_gradient(gate, tame, implicit):
    wanted = gradients(gated(tame, implicit), "reference")
    torch.testing.assert_close(gradients(gated(gate, implicit), "reference"), wanted, rtol=1e-3, atol=1e-5)


def squid_axon():
    """Hodgkin and Huxley's equations in mV, ms and uA, with the two rates that are 0/0 somewhere as exprel."""
    starts = {"u": -65, "m": 0.0529, "h": 0.5961, "n": 0.3177}
    model = {
        "input": {"J": 1},
        "parameters": {"ms": {"unit": "s", "default": 1e-3}},
        "states": {name: {"unit": 1, "start": start} for name, start in starts.items()},
        "equations": [
            "du/dt = (J - 120 * m^3 * h * (u - 50) - 36 * n^4 * (u + 77) - 0.3 * (u + 54.387)) / ms",
            "dm/dt = ((1 - m) / exprel(-(u + 40) / 10) - m * 4 * exp(-(u + 65) / 18)) / ms",
            "dh/dt = ((1 - h) * 0.07 * exp(-(u + 65) / 20) - h / (1 + exp(-(u + 35) / 10))) / ms",
            "dn/dt = ((1 - n) * 0.1 / exprel(-(u + 55) / 10) - n * 0.125 * exp(-(u + 65) / 80)) / ms",
        ],
        "events": {"spike": {"crosses": "u > 0"}},
    }
    return devsim.load_profile({"model": model, "dt": "20 us", "input_scale": 10})


def test_a_rate_takes_its_limit_at_its_singular_point():
    layer = devsim.Neurons(squid_axon().replace(integrator="euler"), backend="reference")
    u = torch.tensor([[-40.0, -55.0]], requires_grad=True)
    _, state = layer.step(torch.zeros(1, 2), {"u": u, "m": 0, "n": 0})
    opened = torch.stack([state["m"][0, 0], state["n"][0, 1]]) / 0.02
    assert opened.tolist() == pytest.approx([1, 0.1], rel=1e-5)
    assert torch.autograd.grad(opened.sum(), u)[0][0].tolist() == pytest.approx([0.05, 0.005], rel=1e-4)


@pytest.mark.long
def test_many_axons_stay_finite_in_float32():
    layer, x = devsim.Neurons(squid_axon(), backend="cpu"), torch.linspace(0, 3, 32_768).expand(100, 1, -1)
    state, counts = None, 0
    for _ in range(20):
        spikes, state = layer.run(x, state)
        counts = counts + spikes.sum(0)[0]
    assert all(value.isfinite().all() for value in state.values())
    assert counts[0] == 0 and counts[32_768 // 3] == 3  # 68 Hz at 10 uA, for 40 ms
