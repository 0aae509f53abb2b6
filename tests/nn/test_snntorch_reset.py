"""What docs/migrating.md says of snnTorch's resets, beyond the values in its example."""

import re
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import devsim

snntorch = pytest.importorskip("snntorch")
pytestmark = pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")
PAGE = (Path(__file__).parents[2] / "docs" / "migrating.md").read_text("utf-8")
SOFT = devsim.load_profile("ideal_lif").replace(R_d="4 kohm", integrator="euler", reset="soft")


@pytest.fixture(scope="module")
def documented():
    [code] = [code for code in re.findall("```python\n(.*?)```", PAGE, re.S) if "v - V_th / beta" in code]
    exec(code[: code.index("ours =")], names := {})
    return devsim.load_profile(names["profile"])


def theirs(x, **options):
    leaky = snntorch.Leaky(init_hidden=True, **options)
    return torch.stack([leaky(x_t).double() for x_t in x])


# snnTorch holds its values in float32, so these are numbers that it holds exactly.
@settings(max_examples=10)
@given(st.integers(1, 16), st.integers(1, 8), st.sampled_from([1, 5]))
def test_the_documented_model_is_the_default_reset(documented, sixteenths, quarters, strength):
    beta, threshold = sixteenths / 16, quarters / 4
    x = strength * threshold * torch.randn(30, 4, 8, dtype=torch.float64)
    ours = devsim.Neurons(documented.replace(beta=beta, V_th=threshold), backend="reference")(x)
    assert ours.any() and torch.equal(ours, theirs(x, beta=beta, threshold=threshold))


def test_a_soft_reset_is_the_undelayed_one_and_fires_more_than_the_default():
    x = torch.rand(100, 40, 80, dtype=torch.float64)
    soft = devsim.Neurons(SOFT, backend="reference")(x)
    assert torch.equal(soft, theirs(x, beta=0.75, reset_delay=False))
    [percent] = re.findall(r"fires more: by (\d+) %", PAGE)
    assert soft.mean() / theirs(x, beta=0.75).mean() == pytest.approx(1 + int(percent) / 100, abs=0.01)
