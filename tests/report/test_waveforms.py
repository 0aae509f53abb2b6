import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import devsim
from devsim.report.layout import draw
from devsim.report.simulation_figures import drawn_columns, simulation_views
from devsim.report.thinning import outline
from tests.report.legibility import faults


def waveforms(model, values, **layout):
    trace = dict.fromkeys(drawn_columns(model), np.array(values)) | {
        "time": np.arange(len(values), dtype=float)
    }
    return draw(simulation_views(trace, model, {"frequency": 0}, {})["waveforms"], **layout)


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
    axes = waveforms(model, np.arange(5.0)).axes
    assert [ax.get_ylabel().partition(" (")[0] for ax in axes] == labels
    lines = [line.get_xydata() for ax in axes for line in ax.lines]
    lines += [line for ax in axes for each in ax.collections for line in each.get_segments()]
    assert sum(len(line) > 0 for line in lines) == count + 1


@pytest.mark.parametrize("values", [[0.0, 1.0], [-0.06500012, -0.06500019], [-1e-11, 3e-11]])
def test_long_ticks_and_names_stay_on_the_page(values):
    names = [f"membrane_voltage_of_cell_{i}" for i in range(20)]
    model = decaying(dict.fromkeys(names, "V"))
    assert not faults(waveforms(model, values, width=3.5, for_print=True))
