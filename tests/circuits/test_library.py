"""The built-in devices and the experiments on circuits."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import devsim

pytestmark = pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("device", "whole", "drive", "duration"),
    [
        ("ideal_switch", "vo2_switch", 5, 3e-4),
        ("ideal_switch", "vo2_switch_current", 110e-6, 3e-4),
        ("vo2_film", "vo2_thermal", 12, 3e-5),
    ],
)
def test_on_the_bench_a_device_is_its_whole_profile_at_either_polarity(device, whole, drive, duration, sign):
    values = devsim.load_profile(whole).parameters
    bench = {name: values[name] for name in ("R_s", "C_m") if name in values}
    found = devsim.simulate(devsim.load_profile(device).replace(**bench), sign * drive, duration)
    expected = devsim.simulate(whole, drive, duration)
    assert len(expected.spike_times) > 5
    np.testing.assert_allclose(found.spike_times, expected.spike_times, rtol=1e-7)
    assert found.energy_per_spike == pytest.approx(expected.energy_per_spike, rel=1e-6, abs=0)


@pytest.mark.parametrize("drive", ["1.2V", "-1.2V"])
def test_a_lone_mott_channel_oscillates_as_in_spice(drive):
    channel = devsim.load_profile("mott_channel").replace(r_ch=36e-9, L=50e-9, R_s=5e3, C_m=1e-12)
    assert devsim.simulate(channel, drive, 1e-7).frequency == pytest.approx(82.86e6, rel=1e-3)


@settings(max_examples=10)
@given(amplitude=st.floats(0.6, 3), on=st.floats(0.5, 4), off=st.floats(0.5, 4), start=st.floats(0, 1))
def test_vteam_stays_between_its_limits(amplitude, on, off, start):
    device = devsim.load_profile("vteam").replace(alpha_on=on, alpha_off=off, w_start=start * 1e-8)
    y = devsim.simulate(device, f"sine:0V:{amplitude}V:1Hz", 2).traces["y"]
    assert y[0] == pytest.approx(start) and y[-1] == pytest.approx(0, abs=1e-9)
    assert y.min() > -1e-9 and y.max() < 1 + 1e-9


@pytest.mark.parametrize("name", ["nbo2_poole_frenkel", "mott_channel", "mott_neuristor"])
def test_what_is_unverified_says_so(name):
    assert devsim.load_profile(name).source.startswith("Unverified.")


@pytest.mark.parametrize(
    ("name", "device", "frequency"),
    [
        ("coupled_pair", "X2", 526427.5),
        pytest.param("mott_neuristor", "X2", 23578.67, marks=pytest.mark.long),
        pytest.param("thermal_lattice", "X_3_3", None, marks=pytest.mark.long),
    ],
)
def test_the_experiments_run(cli, name, device, frequency):
    code, out, err = cli("run", name, "--json")
    assert code == 0, err
    found = json.loads(out)
    # The lattice follows every second spike of its corner.
    assert found["devices"][device]["frequency"] == pytest.approx(
        frequency or found["frequency"] / 2, rel=0.005
    )


def test_the_map_locks_a_detuned_pair_only_if_the_coupling_is_strong(cli):
    code, out, err = cli(
        "run", "locking_map", "--vary", "R_2=48k", "--vary", "C_c=2p,100p", "--set", "table=csv", "--json"
    )
    assert code == 0, err
    weak, strong = np.genfromtxt(json.loads(out)["table"], delimiter=",", names=True, deletechars="")[
        "X2.phase"
    ]
    assert np.isnan(weak) and 0 < strong < 1
