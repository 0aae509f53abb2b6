"""What reads a model gives, for one with an unknown, what it gives for that unknown's closed form."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.optimize import brentq

import devsim
from devsim.analysis.firing_range import firing_range
from devsim.analysis.oscillation_window import window_of
from devsim.analysis.relaxation import oscillator_of
from devsim.analysis.time_constants import time_constants
from devsim.analysis.time_step import with_time_step
from devsim.fitting.objectives.response import bearing_on
from devsim.nn.cell_model import cell_functions
from devsim.physics.expression import symbol
from devsim.report.equations import equation_lines
from tests.support import WITH_ELECTRODES, behind_electrodes, edited, profile, switch_frequency, switch_window


@pytest.mark.parametrize("linear", [True, False])
def test_a_switch_behind_a_resistance(linear):
    device = behind_electrodes(linear)
    window = window_of(device)
    assert (window.onset, window.latch) == pytest.approx(switch_window(**WITH_ELECTRODES), rel=1e-9)
    assert 1 / window.period == pytest.approx(switch_frequency(window.fastest, **WITH_ELECTRODES), rel=1e-9)
    expected = [1e-9 / (1 / 40e3 + 1 / WITH_ELECTRODES[name]) for name in ("R_off", "R_on")]
    np.testing.assert_allclose(time_constants(device.model, device.parameters), expected, rtol=1e-9)
    assert with_time_step(device).dt == with_time_step(profile("vo2_switch").replace(**WITH_ELECTRODES)).dt


def test_a_step_that_diverges_through_the_unknown_is_refused():
    with pytest.raises(devsim.DevsimError, match="diverge"):
        devsim.Neurons(behind_electrodes(False).replace(dt="10 us", integrator="euler"))


@pytest.mark.long
def test_the_firing_range_starts_where_the_rest_point_meets_the_threshold():
    current = 1e-14 * np.expm1(0.59 / 0.026)
    assert firing_range(profile("diode"))[0] == pytest.approx(0.59 + 12e3 * current, rel=2e-3)


def test_what_bears_on_an_unknown_bears_on_the_fit_but_its_guess_does_not():
    model = edited("diode", "w: {unit: V}", "w: {unit: V, start: V_th}").model
    oscillator = oscillator_of(model)
    assert oscillator.parameters(*oscillator.current_of) == {"R_e", "I_s", "V_T"}
    assert bearing_on(model, symbol("v")) == {*model.parameters, "v_in"}


def test_the_report_shows_the_implicit_equation():
    assert sum("<mn>0</mn><mo>=</mo>" in line for line in equation_lines(profile("diode").model)) == 1


@pytest.mark.long
def test_a_synapse_whose_pulse_is_shared_with_its_selector():
    model = {
        "input": {"u": "1"},
        "parameters": {"G_min": {"unit": "S"}, "G_max": {"unit": "S"}, "rate": {"unit": "1"}},
        "states": {"G": {"unit": "S", "start": "G_min"}},
        "unknowns": {"w": {"unit": "1"}},
        "equations": ["0 = u - w - G / G_max * sinh(w)"],
        "events": {
            "potentiate": {"when": "u > 0", "then": ["G = G + rate * w * (G_max - G)"]},
            "depress": {"when": "u < 0", "then": ["G = G + rate * w * (G - G_min)"]},
        },
    }
    values, path = {"G_min": 1e-5, "G_max": 1e-4, "rate": 0.1}, [1e-5]
    for u in [1] * 40 + [-1] * 40:
        w = brentq(lambda w, u=u: u - w - path[-1] / 1e-4 * np.sinh(w), -2, 2)
        path.append(path[-1] + 0.1 * w * (1e-4 - path[-1] if u > 0 else path[-1] - 1e-5))
    data = pd.DataFrame({"conductance (S)": path + np.random.default_rng(0).normal(0, 1e-8, 81)})
    fit = devsim.fit({"model": model, "parameters": values | {"rate": 0.03}}, data)
    assert fit.values == pytest.approx(values, rel=0.01, abs=0)
    after = cell_functions(fit.profile)[1](like := torch.tensor(path[5]), like)[0]
    assert after.item() == pytest.approx(path[6], rel=1e-3)
