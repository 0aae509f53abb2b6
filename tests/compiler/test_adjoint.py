import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from devsim.compiler.adjoint import derivative
from devsim.compiler.algebra import collect, expand_extrema, expand_powers, linear_factor
from devsim.physics.expression import evaluate
from devsim.physics.notation import as_text
from devsim.physics.parser import parse_expression

FORMS = [
    "({} + {})", "({} - {})", "({} * {})", "({} / (2 + {}**2))", "(-{} + tanh({}))", "(sin({}) * cos({}))",
    "min({}, {} + 0.01)", "max({}, {} + 0.01)", "where(x > p, {}, {})", "where(p > 1, {}, {})",
    "(2 + sin({}))**atan({})", "(exp(tanh({})) - log(1 + {}**2))", "(sqrt(1 + abs({})) + atanh(sin({}) / 2))",
]  # fmt: skip
expressions = st.recursive(
    st.sampled_from(["x", "p", "0.37", "(x * p)"]),
    lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner),
    max_leaves=8,
)
AT = {"x": np.array([-1.2345, 0.2871, 1.9113]), "p": 0.8173}


@given(expressions)
def test_derivatives_match_finite_differences(text):
    node = parse_expression(text)
    up, down = (evaluate(node, AT | {"x": AT["x"] + h}) for h in (1e-6, -1e-6))
    slope = evaluate(derivative(expand_extrema([node], ["x"])[0], "x"), AT)
    np.testing.assert_allclose(slope, (up - down) / 2e-6, rtol=1e-5, atol=1e-7)


@given(expressions)
def test_rewrites_keep_the_value_and_text_reads_back(text):
    node = parse_expression(text)
    np.testing.assert_allclose(
        evaluate(collect(expand_powers(node), ["x"]), AT), evaluate(node, AT), atol=1e-12
    )
    assert parse_expression(as_text(node)) is node


def test_an_untaken_branch_adds_exactly_zero():
    slope = derivative(parse_expression("where(x > 0, sqrt(x) * log(x), 0)"), "x")
    assert evaluate(slope, {"x": np.array([-1.0, 0.0])}).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("text", "factor"),
    [("(p - x) / 4", -0.25), ("x * (3 - x)", 3), ("2 * x + max(x, 0) + exp(x)", 2), ("p", 0)],
)
def test_the_linear_term(text, factor):
    assert evaluate(linear_factor(parse_expression(text), "x"), AT) == factor
