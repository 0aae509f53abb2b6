import matplotlib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import devsim
from devsim.report.style import SETTINGS
from devsim.report.waveforms import drawn_columns, outline, waveforms


def decaying(units):
    first = next(iter(units))
    model = {
        "input": {"u": "V"},
        "parameters": {"tau": {"unit": "s", "default": 1}},
        "states": {name: {"unit": unit} for name, unit in units.items()},
        "equations": [f"d{name}/dt = -{name} / tau" for name in units],
        "events": {"spike": {"when": f"{first} >= u", "then": [f"{first} = 0"]}},
    }
    return devsim.load_profile({"format": 1, "model": model, "parameters": {}}).model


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
    model = decaying({f"x{i}": "VA"[i >= 100] for i in range(count)})
    axes = waveforms(dict.fromkeys(drawn_columns(model), np.arange(5.0)), model, None).axes
    assert [ax.get_ylabel() for ax in axes] == labels
    assert sum(len(ax.lines) + sum(len(c.get_segments()) for c in ax.collections) for ax in axes) == count + 1


@pytest.mark.parametrize("values", [[0.0, 1.0], [-0.06500012, -0.06500019], [-1e-11, 3e-11]])
def test_long_ticks_and_names_stay_on_the_page(values):
    names = [f"membrane_voltage_of_cell_{i}" for i in range(20)]
    with matplotlib.rc_context(SETTINGS):
        model = decaying(dict.fromkeys(names, "V"))
        figure = waveforms(
            dict.fromkeys(drawn_columns(model), np.array(values)) | {"time": np.arange(2.0)}, model, None
        )
        drawn = figure.get_tightbbox()
    assert (drawn.min >= 0).all() and (drawn.max <= figure.get_size_inches()).all()
