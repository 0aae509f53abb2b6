import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.special import wrightomega

import devsim
from devsim.compiler.implicit import MAX_ITERATIONS, newton_iteration, slopes_of_unknowns, solve_linear
from devsim.physics.expression import evaluate, evaluator, number, substitute
from devsim.physics.parser import parse_expression


def parsed(texts):
    return [substitute(parse_expression(text), {}) for text in texts]


def solved(texts, guesses, dtype=np.float64, **known):
    newton = newton_iteration(parsed(texts), guesses, float(np.finfo(dtype).eps))
    values = {name: dtype(value) for name, value in (known | guesses).items()}
    values |= {name: evaluate(node, values) for name, node in newton.first.items()}
    iterate = evaluator([newton.done, *newton.following.values()])
    for _ in range(MAX_ITERATIONS):
        done, *following = iterate(values)
        values |= dict(zip(newton.following, map(dtype, following), strict=True))
        if done:
            return [float(values[name]) for name in guesses]
    return None


@given(st.floats(-100, 100), st.floats(-5, 1))
def test_a_diode_behind_a_resistor_from_any_guess(v, guess):
    text = "v - w - 1000 * 1e-14 * expm1(w / 0.025)"
    exact = v + 1e-11 - 0.025 * wrightomega(np.log(1e-11 / 0.025) + (v + 1e-11) / 0.025)
    [w] = solved([text], {"w": guess}, v=v)
    assert w == pytest.approx(exact, rel=1e-11, abs=1e-14)
    slope = evaluate(slopes_of_unknowns(parsed([text]), ["w"], ["v"])["w"]["v"], {"v": v, "w": w})
    assert slope == pytest.approx(1 / (1 + 1e-11 / 0.025 * np.exp(w / 0.025)), rel=1e-12)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["a**3 - 8"], [2]),  # flat at the guess
        (["sqrt(abs(a)) + a - 6"], [4]),  # vertical there
        (["log(a) - 1"], [np.e]),  # undefined there
        (["atan(a - 20)"], [20]),  # plain Newton flies off
        (["a * b + b - 6", "1e-12 * (a - b + 2)"], [1, 3]),  # the first pivot is 0 there
    ],
)
def test_hard_starts(texts, expected):
    assert solved(texts, dict.fromkeys("ab"[: len(texts)], 0)) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "text", ["a * a + 1", "sin(a) + 1.1", "sqrt(abs(a - 3)) + 0.1", "abs(a - 3)**0.3 + 1"]
)
def test_an_equation_without_a_solution_is_never_done(text, dtype):
    assert solved([text], {"a": 0}, dtype) is None


# The current b at the voltage a behind 2 kohm, and equations that say the same with more unknowns.
COUPLED = {
    "its current": (lambda a: 1e-14 * np.expm1(a / 0.026), ["b - 1e-14 * expm1(a / 0.026)"]),
    "two junctions": (
        lambda a: 1e-12 * np.sinh(a / 0.15),
        ["b - 1e-12 * sinh((a - c) / 0.05)", "1e-12 * sinh((a - c) / 0.05) - 1e-12 * sinh(c / 0.1)"],
    ),
    "a heat that starts at 0": (
        lambda a: 1e-9 * np.sinh(a / 0.1) / (1 + 1e-7 * a * np.sinh(a / 0.1)),
        ["b - 1e-9 * sinh(a / 0.1) / (1 + c / 100)", "c - 1e-5 * a * sinh(a / 0.1)"],
    ),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", COUPLED)
@pytest.mark.parametrize("v", [1e-20, 0.3, 1, 5, -5])
def test_coupled_equations_from_rest(name, v, dtype):
    current, texts = COUPLED[name]
    a, *_ = solved([*texts, "v - a - 2000 * b"], dict.fromkeys("abc"[: len(texts) + 1], 0), dtype, v=v)
    exact = brentq(lambda a: v - a - 2000 * current(a), -6, 6, xtol=1e-40)
    assert a == pytest.approx(exact, rel=100 * float(np.finfo(dtype).eps), abs=1e-24)


def test_a_solution_near_0_is_found_through_the_rounding_of_an_exponential():
    for v in np.linspace(-1e-4, 1e-4, 21):
        [a] = solved(["v - a - 1 + 1e-12 * exp((0.7184 - a) / 0.026)"], {"a": 0}, np.float32, v=v)
        assert a == pytest.approx(
            v - 1 + 0.026 * wrightomega(np.log(1e-12 / 0.026) + (1.7184 - v) / 0.026), abs=1e-6
        )


@given(st.integers(1, 9), st.integers(0, 999))
def test_sparse_elimination_against_numpy(size, seed):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(size, size)) * (rng.random((size, size)) < 0.3) + 6 * np.eye(size)
    names, right = [f"u{i}" for i in range(size)], rng.normal(size=size)
    rows = [
        {n: number(a) for n, a in zip([*names, ""], row, strict=True) if a} for row in np.c_[matrix, right]
    ]
    found = solve_linear(rows, names)
    np.testing.assert_allclose(
        [found[n][""].value for n in names], -np.linalg.solve(matrix, right), rtol=1e-9
    )


@pytest.mark.parametrize(
    ("equations", "problem"),
    [
        (["0 = a - v"], "unknowns.b: no equation is left"),
        (["0 = a - v", "0 = a + v"], r"equations\[1\]: no unknown is left"),
        (["0 = a - v", "0 = b > v"], "not a condition"),
        (["0 = a - v", "0 = b - 1"], "is a voltage, but"),
        (["0 = a - v", "b = v"], "already declared"),
    ],
)
def test_each_unknown_needs_its_own_equation(equations, problem):
    volts = {"unit": "V"}
    model = {"input": {"x": "V"}, "states": {"v": volts}, "unknowns": {"a": volts, "b": volts}}
    with pytest.raises(devsim.DevsimError, match=problem):
        devsim.load_profile({"model": model | {"equations": equations}})
