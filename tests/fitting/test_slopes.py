"""The slopes from which a fit's intervals come."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import devsim
from devsim.fitting.parameter_space import ParameterSpace


def slopes(residuals):
    """Against the logarithm of R_on, at 1 kohm."""
    profile = devsim.load_profile("ideal_switch").replace(R_on=1e3)
    space = ParameterSpace(profile.model, dict(profile.parameters), {"R_on": (1.0, 1e4)})
    return space.jacobian(lambda values: residuals(np.log(values["R_on"] / 1e3)), np.ones(1), central=True)[
        :, 0
    ]


def test_smooth_residuals_get_central_differences():
    assert slopes(lambda x: np.array([np.exp(3 * x), x**2])) == pytest.approx([3, 0], abs=1e-5)


@given(st.floats(1e-6, 4e-4), st.sampled_from([-1, 1]), st.floats(1, 1e3), st.sampled_from([-1, 1]))
def test_a_jump_within_the_step_is_no_slope(distance, side, height, sign):
    found = slopes(lambda x: np.array([5 * x, 2 * x + sign * height * (side * x > distance)]))
    assert found == pytest.approx([5, 2], rel=1e-6)
