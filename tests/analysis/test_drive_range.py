import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import devsim
from devsim.analysis.drive_range import LADDER, TOO_STRONG, TOO_WEAK, WITHIN, find_range
from devsim.analysis.oscillation_window import window_of
from tests.support import switch_window


def between(low, high):
    return lambda _, drives: np.select([drives < low, drives > high], [TOO_WEAK, TOO_STRONG], WITHIN)


@given(st.floats(-15, 4), st.floats(-6, 1))
def test_both_edges_are_found_however_narrow_the_range(decade, width):
    low = 10.0**decade
    high = low * (1 + 10.0**width)
    found = find_range(between(low, high), LADDER[None], rounds=7, points=127)
    assert found.weak < low <= found.first <= found.last <= high < found.strong
    assert [found.weak[0], found.strong[0]] == pytest.approx([low, high], rel=1e-12, abs=0)


@pytest.mark.parametrize(("high", "exists"), [(3.01, True), (2.9, False)])
def test_a_search_from_one_drive_goes_up_or_down(high, exists):
    found = find_range(between(3, high), np.array([[1e-3], [3.005], [1e3]]), 47, narrowest=1e-4, edges=False)
    assert found.found.tolist() == [exists] * 3


def test_the_window_of_a_switch_whose_drive_enters_squared():
    stored = devsim.load_profile("vo2_switch").to_dict()
    model = stored["model"]
    [(name, _)] = model["input"].items()
    model["input"], model["parameters"]["k"] = {"v_g": "V"}, {"unit": "1/V", "default": 0.5}
    model["equations"].append(f"{name} = k * v_g^2")
    window = window_of(devsim.load_profile(stored))
    assert [window.onset, window.latch] == pytest.approx(np.sqrt(2 * np.array(switch_window())), rel=1e-12)
    assert window.period == pytest.approx(window_of(devsim.load_profile("vo2_switch")).period, rel=1e-4)
