import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import wrightomega

import devsim
from devsim.compiler.implicit import MAX_ITERATIONS, newton_iteration, slopes_of_unknowns, solve_linear
from devsim.physics.expression import evaluate, evaluator, number, substitute
from devsim.physics.parser import parse_expression


def parsed(texts):
    return [substitute(parse_expression(text), {}) for text in texts]


def solved(texts, guesses, **known):
    newton = newton_iteration(parsed(texts), guesses, 2.2e-16)
    values = known | {name: np.float64(guess) for name, guess in guesses.items()}
    values |= {name: evaluate(node, values) for name, node in newton.first.items()}
    iterate = evaluator([newton.done, *newton.following.values()])
    for _ in range(MAX_ITERATIONS):
        done, *following = iterate(values)
        values |= dict(zip(newton.following, following, strict=True))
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


def test_an_equation_without_a_solution_is_never_done():
    assert solved(["a * a + 1"], {"a": 0}) is None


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
