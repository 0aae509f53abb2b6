"""Nothing hangs on what a parameter is called."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import torch

import devsim
from devsim.analysis.oscillation_window import window_of
from devsim.analysis.relaxation import oscillator_of
from devsim.analysis.time_step import with_time_step
from devsim.physics.roles import roles_of
from tests.fitting.synthetic import DEVICE, iv_loop, phase_times

pytestmark = pytest.mark.filterwarnings("ignore::devsim.errors.DevsimWarning")


def renamed(profile, declare=False, **names):
    profile = devsim.load_profile(profile)
    text = json.dumps(profile.to_dict())
    written = json.loads(re.sub(r"\w+", lambda word: names.get(word[0], word[0]), text))
    for role, name in roles_of(profile.model).items() if declare else ():
        written["model"]["parameters"][names.get(name, name)]["role"] = role
    return written


def linear_cell(**changes):
    return devsim.load_profile("reram_synapse").replace(N=500, A_P=1e6, A_D=1e6, **changes)


@pytest.mark.parametrize("declare", [False, True])
def test_a_weight_is_written_whatever_the_pulse_count_is_called(declare):
    layer = devsim.SynapseLinear(1, 1, renamed(linear_cell(), declare, N="steps"), update="pulses", w_max=1)
    for weight in (0.0, 0.5):
        layer.weight.data.fill_(weight)
        layer.write()
    assert layer.effective_weight().item() == pytest.approx(0.5, abs=0.003)


def test_a_synapse_may_call_everything_otherwise():
    cell, found = linear_cell(levels=4, stuck_low=0.2), []
    names = {name: f"p{k}" for k, name in enumerate(cell.parameters)}
    for profile in cell, renamed(cell, True, **names):
        torch.manual_seed(0)
        net = torch.nn.Sequential(devsim.SynapseLinear(8, 8, profile, seed=0), devsim.Repeat(2))
        net.append(devsim.Neurons("ideal_if", backend="reference"))
        found.append((net[0].effective_weight().tolist(), devsim.energy(net, torch.ones(1, 8)).energy[0]))
    assert found[0] == found[1] and found[0][1] > 0
    curve = pd.DataFrame({"G (S)": 1e-5 + 9e-5 * np.expm1(-np.arange(41) / 15) / np.expm1(-40 / 15)})
    fit = devsim.fit(renamed("reram_synapse", True, **names), curve)
    assert fit.profile.parameters[names["N"]] == 40 and fit[names["A_P"]].value == pytest.approx(15, rel=0.01)


def test_a_defect_without_its_role_is_pointed_out():
    written = renamed(linear_cell(levels=4), True)
    del written["model"]["parameters"]["levels"]["role"]
    with pytest.warns(devsim.errors.DevsimWarning, match="levels has no effect"):
        devsim.SynapseLinear(2, 2, written)


@pytest.mark.parametrize("declare", [False, True])
def test_a_load_is_proposed_whatever_it_is_called(declare):
    start = renamed(devsim.load_profile("vo2_switch").replace(R_s=100), declare, R_s="R_load")
    fit = devsim.fit(start, iv_loop(DEVICE, np.random.default_rng(0)))
    load, ends = fit.proposal["R_load"], (("V_th", "R_off"), ("V_hold", "R_on"))
    window = [DEVICE[v] * (1 + load / DEVICE[r]) for v, r in ends]
    assert [fit.proposal["drive_min"], fit.proposal["drive_max"]] == pytest.approx(window, rel=0.02)


def switch(equation, **events):
    written = renamed(devsim.load_profile("vo2_switch").replace(**DEVICE), v_in="v_g")
    model = written["model"]
    model["parameters"]["k"] = {"unit": "A/V^2", "default": 1e-5}
    model["equations"][-1] = equation
    model["events"] |= events
    return devsim.load_profile(written)


def test_a_drive_that_enters_squared_has_its_window():
    profile = switch("dv/dt = (k * v_g^2 - i) / C_m")
    window = window_of(profile)
    assert [window.onset, window.latch] == pytest.approx(np.sqrt([2 / 50e3 / 1e-5, 0.8 / 1e3 / 1e-5]))
    period = sum(phase_times(DEVICE | {"R_s": 1e12}, 1e-5 * window.fastest**2 * 1e12))
    assert window.period == pytest.approx(period, rel=1e-5) and 0 < with_time_step(profile).dt < period


def test_a_charge_that_stalls_midway_is_not_within_the_window():
    hump = "V_th / R_on * exp(-(10 * (v / V_th - 0.7))^2) / 10"
    window = window_of(switch(f"dv/dt = (k * v_g^2 - i - {hump}) / C_m"))
    assert window.onset == pytest.approx(np.sqrt((2e-4 + 1.4 / 50e3) / 1e-5), rel=0.01)


@pytest.mark.parametrize(
    "events",
    [
        {"spike": {"when": "v >= V_th", "while": "closed == 0 and v_g < V_th", "then": ["closed = 1"]}},
        {"spike": {"when": "v <= -V_th", "while": "closed == 0", "then": ["closed = 1"]}},
        {"release": {"when": "v <= V_hold", "while": "closed == 1", "then": ["closed = 1"]}},
    ],
)
def test_what_only_looks_like_a_relaxation_oscillator_is_none(events):
    assert oscillator_of(switch("dv/dt = (k * v_g^2 - i) / C_m", **events).model) is None


@pytest.mark.parametrize(
    ("name", "role", "message"),
    [
        ("R_on", "lode", "load"),
        ("V_th", "load", "unit ohm"),
        ("R_on", "load", "'R_on' has this role already"),
    ],
)
def test_a_wrong_role_is_refused(name, role, message):
    written = renamed("vo2_switch", True)
    written["model"]["parameters"][name]["role"] = role
    with pytest.raises(devsim.DevsimError, match=message):
        devsim.load_profile(written)


def test_names_count_only_where_no_role_is_declared():
    written = renamed("vo2_switch")
    assert roles_of(devsim.load_profile(written).model) == {"load": "R_s"}
    written["model"]["parameters"]["T"] = {"unit": "K", "default": 300, "role": "ambient"}
    assert roles_of(devsim.load_profile(written).model) == {"ambient": "T"}
