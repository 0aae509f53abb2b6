"""The proposed bias, and the way from it to a network. All loops are synthetic."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import devsim
from devsim.analysis.bias_point import BiasSearch, NoBias, NoThreshold
from devsim.experiment.document import load_document
from devsim.experiment.training.hardware import read_hardware
from devsim.fitting.bias_point import stable_branches

pytestmark = pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")
GRADUAL = {"n_down": 1.0, "P_down": 1e-3, "P_bath": 1e-6}  # a film whose way back has no fold


def loop(way_back, noise=0.003):
    """A switch of 5 kohm that jumps to 200 ohm at 17.6 V. `way_back` gives its current as the voltage falls."""
    up = np.linspace(0.1, 21, 210)
    current = np.append(up / np.where(up < 17.6, 5e3, 200), np.maximum(way_back(up[::-1]), up[::-1] / 5e3))
    scatter = np.random.default_rng(0).normal(1, noise, 420)
    return pd.DataFrame({"V (V)": np.append(up, up[::-1]), "I (A)": current * scatter})


def test_no_load_line_may_meet_a_measured_branch():
    # The on-branch sags to 15 mA before it ends, where the model's straight one carries 50 mA.
    data = loop(lambda v: np.where(v > 10, np.minimum(v / 200, 0.015 + (v - 10) / 50), 0))
    bias = devsim.fit("vo2_switch", data).proposal
    side = data["V (V)"] + bias["R_s"] * data["I (A)"]
    on = data["I (A)"] / data["V (V)"] > 1e-3
    assert side[~on].max() <= bias["drive_min"] * 1.001 < bias["drive_max"] <= side[on].min() * 1.001
    assert bias["drive_min"] < bias["drive"] < bias["drive_max"]


def test_a_gradual_way_back_allows_no_bias_though_the_model_would_oscillate():
    fit = devsim.fit("vo2_switch", loop(lambda v: v / 200 / (1 + np.exp((10.5 - v) / 0.7))))
    assert fit.proposal is None and "meets a branch of the measured curve" in " ".join(fit.warnings)


@pytest.mark.parametrize("noise", [0, 0.03])
def test_branches_end_at_jumps_and_leave_out_negative_resistance(noise):
    branches = stable_branches(loop(lambda v: np.where(v > 10.05, v / 200, 0), noise).to_numpy())
    ends = [branch[[0, -1], 0] for branch in branches]
    np.testing.assert_allclose(ends, [[0.1, 17.5], [17.6, 21], [21, 10.1], [10, 0.1]], atol=0.11)
    current = np.linspace(0.01, 3, 300)
    voltage = np.interp(current, [0, 1, 2, 3], [0, 2, 1, 1.5])
    ends = [branch[[0, -1], 1] for branch in stable_branches(np.column_stack([voltage, current]))]
    np.testing.assert_allclose(ends, [[0.01, 1], [2, 3]], atol=0.011)


@settings(max_examples=4, deadline=None)
@given(volts=st.floats(-1, 1), amperes=st.floats(-3, 1), seconds=st.floats(-1, 3))
def test_a_selector_of_any_size_oscillates_at_its_bias(volts, amperes, seconds):
    scales = {"V": 10**volts, "A": 10**amperes, "s": 10**seconds, "ohm": 10 ** (volts - amperes), "1": 1}
    device = devsim.load_profile("selector")
    device = device.replace(
        **{n: x * scales[device.model.parameters[n].unit] for n, x in device.parameters.items()}
    )
    bias, p = BiasSearch(device).find(), device.parameters
    run = devsim.simulate(device.replace(**bias.bench), bias.drive, 20 / bias.frequency)
    assert run.frequency == pytest.approx(bias.frequency, rel=1e-3)
    at_threshold = p["I_0"] * np.sinh(p["V_th"] / p["V_0"]) * np.exp(p["warming"])
    assert bias.drive_min == pytest.approx(p["V_th"] + bias.bench["R_s"] * at_threshold, rel=0.03)


@pytest.mark.parametrize(
    ("name", "changes", "kind", "reason"),
    [
        ("heated_film", GRADUAL, NoBias, "turns off gradually"),
        ("selector", {"V_hold": 2.2}, NoBias, "no negative resistance"),
        ("ideal_switch", {"R_on": 1e4}, NoBias, "at no load"),
        ("interface_memristor", {}, NoThreshold, "stays on|without a jump"),
    ],
)
def test_what_cannot_oscillate_says_why(name, changes, kind, reason):
    with pytest.raises(kind, match=reason):
        BiasSearch(devsim.load_profile(name).replace(**changes)).find()


def test_a_layer_on_the_wrong_bench_is_told_a_right_one():
    with pytest.raises(devsim.DevsimError, match=r"at no drive.*Write R_s: "):
        devsim.Neurons(devsim.load_profile("selector").replace(R_s=100, C_m=1e-10))


def test_an_experiment_refuses_a_film_that_oscillates_on_no_bench():
    changes = ["profile=heated_film", *(f"parameters.{name}={value}" for name, value in GRADUAL.items())]
    with pytest.raises(devsim.DevsimError, match=r"on no bench.*turns off gradually"):
        read_hardware(load_document("permuted_digits", changes))


@pytest.mark.long
def test_a_fitted_selector_trains_on_the_bench_that_the_fit_proposes(cli):
    curve = devsim.iv(devsim.load_profile("selector").replace(V_th=2.4), range="0.05V:3V:60", loop=True)
    current = curve.current * np.random.default_rng(0).normal(1, 0.01, len(curve))
    fit = devsim.fit(
        "selector", pd.DataFrame({"V (V)": curve.voltage, "I (A)": current}), parameters={"I_hold": 2e-4}
    )
    fit.profile.save("fitted.yaml")
    changes = ["profile=fitted.yaml", "tasks.count=1", "methods=[none]", "seeds=1", "network.hidden=[32]"]
    changes += ["training.epochs=3", "training.learning_rate=0.02", "check=4"]
    neurons = read_hardware(load_document("permuted_digits", changes)).neurons
    assert all(neurons.parameters[name] == fit.proposal[name] for name in ("R_s", "C_m"))
    code, out, err = cli("run", *(f"--set={change}" for change in changes), "--json")
    assert code == 0, err
    assert json.loads(out)["methods"]["none"]["final_accuracy"] > 0.85
