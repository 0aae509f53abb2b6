import pytest

from devsim.physics.notation import name_as_mathml


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("tau", "<mi>τ</mi>"),
        ("Delta_T", "<msub><mi>Δ</mi><mtext>T</mtext></msub>"),
        ("R_theta", "<msub><mi>R</mi><mtext>θ</mtext></msub>"),
        ("taut", "<mi>taut</mi>"),
        ("Beta", "<mi>Beta</mi>"),  # its capital would pass for a B
    ],
)
def test_greek_names_are_set_as_letters(name, written):
    assert name_as_mathml(name) == written
