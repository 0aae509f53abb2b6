import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import devsim
from devsim.report.waveforms import drawn_columns, outline, waveforms


@given(st.integers(0, 1000))
def test_an_outline_keeps_the_ends_and_every_peak(seed):
    rng = np.random.default_rng(seed)
    time = np.cumsum(rng.exponential(size=20_000) * rng.integers(0, 2, 20_000))
    values = rng.random(len(time))
    peaks = rng.integers(0, 500) + np.arange(0, 19_000, 1000)
    values[peaks] = rng.choice([-5, 5], len(peaks))
    kept = outline(time, values)
    assert len(kept) <= 4800 and (np.diff(kept[:, 0]) >= 0).all()
    assert {(time[i], values[i]) for i in (0, *peaks, -1)} <= set(map(tuple, kept))


@pytest.mark.parametrize(
    ("count", "labels"), [(3, ["u", "x0", "x1", "x2"]), (200, ["u", "x0", "99 states", "100 states"])]
)
def test_many_states_share_a_panel_for_each_unit(count, labels):
    model = {
        "input": {"u": "V"},
        "parameters": {"tau": {"unit": "s", "default": 1}},
        "states": {f"x{i}": {"unit": "VA"[i >= 100]} for i in range(count)},
        "equations": [f"dx{i}/dt = -x{i} / tau" for i in range(count)],
        "events": {"spike": {"when": "x0 >= u", "then": ["x0 = 0"]}},
    }
    model = devsim.load_profile({"format": 1, "model": model, "parameters": {}}).model
    axes = waveforms(dict.fromkeys(drawn_columns(model), np.arange(5.0)), model, None).axes
    assert [ax.get_ylabel() for ax in axes] == labels
    assert sum(len(ax.lines) + sum(len(c.get_segments()) for c in ax.collections) for ax in axes) == count + 1
