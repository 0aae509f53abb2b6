import pickle

import numpy as np
import pytest
from scipy.special import lambertw

import devsim
from tests.circuits.parts import DIODE, SWITCH

pytestmark = pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")
VALUES = {"R_off": 13.5e3, "R_on": 2.8e3, "V_th": 1.2, "V_hold": 0.4, "C_m": 1e-9}


@pytest.mark.parametrize("more", [{}, {"R_sense": 50}, {"G_probe": 1e-6, "C_probe": 1e-10, "R_sense": 0}])
@pytest.mark.parametrize(
    ("whole", "drive", "load"), [("vo2_switch", "5V", {"R_s": 4e4}), ("vo2_switch_current", "110uA", {})]
)
def test_the_switch_on_the_bench_is_the_whole_model(whole, drive, load, more):
    ours = devsim.simulate(SWITCH, drive, "1ms", parameters=VALUES | load | more)
    theirs = devsim.simulate(whole, drive, "1ms", parameters=more)
    assert ours.regime == "oscillating" and {"voltage", "current"} <= ours.traces.keys()
    np.testing.assert_allclose(ours.spike_times, theirs.spike_times, rtol=1e-8)
    assert (ours.amplitude, 1e9 * ours.energy_per_spike) == pytest.approx(
        (theirs.amplitude, 1e9 * theirs.energy_per_spike)
    )
    mirrored = devsim.simulate(SWITCH, f"-{drive}", "1ms", parameters=VALUES | load | more)
    np.testing.assert_allclose(mirrored.spike_times, theirs.spike_times, rtol=1e-8)


def test_the_unit_chooses_the_source(tmp_path):
    device = devsim.load_profile(SWITCH).replace(**VALUES, R_s=4e4)
    (path := tmp_path / "drive.csv").write_text("t (s),I (uA)\n0,110\n1,110\n")
    by_current = devsim.simulate("vo2_switch_current", 110e-6, 1e-3).frequency
    for drive in ("110uA", "step:0:110uA:1us", path):
        assert devsim.simulate(device, drive, 1e-3).frequency == pytest.approx(by_current)
    assert devsim.sweep(device, {"drive": "110uA:120uA:2"}, duration=1e-3).frequency[0] == pytest.approx(
        by_current, 1e-5
    )
    assert devsim.simulate(device, 5, 1e-3).frequency == pytest.approx(30200.253)


def test_a_bare_number_on_a_bare_device_is_volts_and_says_so():
    with pytest.warns(devsim.DevsimWarning, match="taken as volts"):
        assert devsim.simulate(DIODE, 0.5, 1).traces["current"][-1] == pytest.approx(1e-9 * np.expm1(10))


def test_a_device_without_states_or_capacitor():
    traces = devsim.simulate(DIODE, "ramp:-1V:3V", 1, parameters={"R_s": 900, "R_sense": 100}).traces
    truth = 0.05 / 1e3 * lambertw(1e-6 / 0.05 * np.exp((traces["v_in"] + 1e-6) / 0.05)).real - 1e-9
    np.testing.assert_allclose(traces["current"], truth, rtol=1e-8, atol=1e-18)
    np.testing.assert_allclose(traces["voltage"], traces["v_in"] - 900 * truth, atol=1e-9)
    assert devsim.simulate(DIODE, "1mA", 1).traces["voltage"][-1] == pytest.approx(0.05 * np.log1p(1e6))


def test_a_sweep_adds_the_part_that_it_varies():
    table = devsim.sweep(SWITCH, {"R_s": [4e4], "R_sense": [0, 50]}, "5V", "1ms", parameters=VALUES)
    truth = devsim.sweep("vo2_switch", {"R_sense": [0, 50]}, "5V", "1ms")
    np.testing.assert_allclose(table.frequency, truth.frequency, rtol=1e-5)


def test_a_device_is_stored_with_its_bench_and_source(tmp_path):
    devsim.load_profile(SWITCH).save(tmp_path / "bare.yaml")
    device = devsim.load_profile(tmp_path / "bare.yaml").replace(R_s="1k", C_m="1n").driven_by("A")
    device.save(tmp_path / "device.yaml")
    for again in (devsim.load_profile(tmp_path / "device.yaml"), pickle.loads(pickle.dumps(device))):
        assert again == device != device.driven_by(None) and again.model.input_unit == "A"


def test_a_scale_in_amperes_does_not_become_volts():
    device = devsim.load_profile(SWITCH).replace(C_m="1n", input_scale="1 mA")
    assert device.replace(R_s="1k").input_scale is None and device.replace(C_m="2n").input_scale == 1e-3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"terminals": {"voltage": "v", "current": "j"}}, "terminals.current: no equation gives 'j'"),
        ({"terminals": {"voltage": "v", "current": "R_on"}}, "terminals.current: .*must be a current"),
        ({"terminals": {"voltage": "v", "current": "i", "heat": "q"}}, "'temperature' is missing"),
        ({"input": {"v_in": "V"}}, "either 'input"),
    ],
)
def test_bad_terminals(changes, message):
    with pytest.raises(devsim.DevsimError, match=message):
        devsim.load_profile(SWITCH | {"model": SWITCH["model"] | changes})
