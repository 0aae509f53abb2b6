"""Every function of the table, on every backend, against mpmath."""

import mpmath
import numpy as np
import pytest
import torch

import devsim
from devsim.compiler.adjoint import derivative, written_out
from devsim.physics.expression import evaluate, substitute
from devsim.physics.functions import FUNCTIONS
from devsim.physics.parser import parse_expression

WIDE = [-88.0, -30, -2.5, -0.41, -0.39, -1e-3, -1e-9, 0, 1e-12, 5e-5, 0.39, 0.41, 3, 30, 88]
TRUTH = {
    "expm1(x)": (mpmath.expm1, WIDE),
    "exprel(x)": (lambda x: mpmath.expm1(x) / x if x else mpmath.mpf(1), [-1e4, *WIDE, 92]),
    "log1p(x)": (mpmath.log1p, [-0.999, -1e-9, 0, 1e-12, 5e-5, 2, 1e30]),
    "sinh(x)": (mpmath.sinh, WIDE),
    "cosh(x)": (mpmath.cosh, WIDE),
    "sigmoid(x)": (lambda x: 1 / (1 + mpmath.exp(-x)), [-1e4, -80, *WIDE[1:], 1e4]),
    "sign(x)": (mpmath.sign, [-1e30, -1e-9, 1e-12, 3]),
    "clip(x, -1, 2)": (lambda x: min(max(x, -1), 2), [-1e30, -0.5, 0, 1.5, 3]),
}


def exact(text, points):
    function = TRUTH[text][0]
    with mpmath.workdps(120):
        values = [float(function(mpmath.mpf(float(x)))) for x in points]
        return values, [
            float(mpmath.diff(function, mpmath.mpf(float(x)), h=mpmath.mpf(1e-30))) for x in points
        ]


def profile_of(states, equations=(), events=None, **parameters):
    model = {"input": {"x": 1}, "states": states, "equations": list(equations), "events": events}
    model["parameters"] = {name: {"unit": unit, "default": 1} for name, unit in parameters.items()}
    return devsim.load_profile({"model": model, "dt": 1, "input_scale": 1})


@pytest.mark.parametrize("text", TRUTH)
@pytest.mark.parametrize("target", [None, "vector", "spice", "verilog"])
def test_values_and_slopes_as_each_target_writes_them(text, target):
    x, node = np.array(TRUTH[text][1]), substitute(parse_expression(text), {})
    nodes = [node, derivative(node, "x")]
    value, slope = (evaluate(each, {"x": x}) for each in (written_out(nodes, target) if target else nodes))
    np.testing.assert_allclose(value, exact(text, x)[0], rtol=1e-11, atol=1e-300)
    np.testing.assert_allclose(slope, exact(text, x)[1], rtol=1e-11, atol=2e-16)


@pytest.mark.parametrize("backend", ["reference", "cpu", "gpu"])
def test_values_and_gradients_in_float32_layers(backend):
    if backend == "gpu":
        pytest.importorskip("triton")
    device = "cuda" if backend == "gpu" and torch.cuda.is_available() else "cpu"
    # One state for each function, which an event replaces by the function of it.
    actions = [f"s{k} = {text.replace('(x', f'(s{k}')}" for k, text in enumerate(TRUTH)]
    events = {"spike": {"when": "x > 1"}, "each": {"when": "x < 1", "then": actions}}
    profile = profile_of({f"s{k}": {"unit": 1} for k in range(len(TRUTH))}, events=events)
    given = {
        f"s{k}": torch.tensor(
            np.resize(points, (1, 20)), dtype=torch.float32, device=device, requires_grad=True
        )
        for k, (_, points) in enumerate(TRUTH.values())
    }
    after = devsim.Neurons(profile, backend=backend).step(torch.zeros(1, 20, device=device), given)[1]
    torch.autograd.backward(list(after.values()), [torch.ones_like(each) for each in after.values()])
    for text, (name, x) in zip(TRUTH, given.items(), strict=True):
        values, slopes = exact(text, x[0].tolist())
        np.testing.assert_allclose(after[name][0].tolist(), values, rtol=2e-6, atol=1e-37, err_msg=text)
        np.testing.assert_allclose(x.grad[0].tolist(), slopes, rtol=1e-5, atol=1e-7, err_msg=text)


def test_the_solver_knows_them_too():
    rates = [f"ds{k}/dt = {text} / tau" for k, text in enumerate(TRUTH)]
    profile = profile_of({f"s{k}": {"unit": 1} for k in range(len(TRUTH))}, rates, tau="s")
    ends = devsim.simulate(profile, "ramp:-0.5:3", 3.5).to_frame().iloc[-1]
    for k, (function, _) in enumerate(TRUTH.values()):
        assert ends[f"s{k}"] == pytest.approx(float(mpmath.quad(function, [-0.5, 0, 2, 3])), rel=1e-6)


@pytest.mark.parametrize(
    ("rate", "problem"),
    [
        ("sinh(v) * V / tau", "must be a plain number"),
        ("clip(v, 0, tau) / tau", "'v' is a voltage, but 'tau' is a time"),
        ("sign(v) / tau", "but this must be"),
        ("round(x) * V / tau", "is not a function"),
        ("clip(v, 0) / tau", "Give it 3"),
    ],
)
def test_their_units_are_checked(rate, problem):
    with pytest.raises(devsim.DevsimError, match=problem):
        profile_of({"v": {"unit": "V"}}, [f"dv/dt = {rate}"], tau="s", V="V")


def test_a_stored_model_may_have_a_parameter_named_as_a_newer_function():
    rate = "dv/dt = sign * sign(clip(v, clip, 2 * clip)) / tau"
    profile = profile_of({"v": {"unit": "V"}}, [rate], tau="s", sign="V", clip="V").replace(sign=-3)
    assert evaluate(profile.model.derivatives["v"], {**profile.parameters, "v": -5.0}) == -3


def test_the_manual_lists_every_function(pytestconfig):
    manual = (pytestconfig.rootpath / "docs" / "models.md").read_text("utf-8")
    assert not [name for name, entry in FUNCTIONS.items() if entry.public and f"`{name}" not in manual]
