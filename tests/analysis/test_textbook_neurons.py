"""The expected figures come from LSODA with events, and were confirmed by Runge-Kutta steps of 1 us or less."""

import numpy as np
import pytest

import devsim

pytestmark = pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")

# Profile, changes, drive, duration, and spike times in ms.
TRAINS = [
    ("izhikevich", {}, 14.0, 0.2, [2.63052, 7.10502, 33.88327, 66.26968, 98.6559, 131.0421, 163.4283, 195.8146]),
    ("izhikevich", {"c": -55.0, "d": 4.0}, 11.0, 0.15, [3.18904, 5.17301, 8.02827, 39.0286, 67.49965, 96.06723,
     124.5856]),
    ("izhikevich", {"c": -50.0, "d": 2.0}, 10.0, 0.16, [3.45162, 4.79165, 6.25051, 7.86148, 9.67846, 11.80174,
     14.47645, 19.46923, 67.40571, 69.21695, 71.33117, 73.98708, 78.76692, 126.717, 128.5283, 130.6425, 133.2984,
     138.0783]),
    ("izhikevich", {"a": 0.1, "d": 2.0}, 10.0, 0.052, [3.4944, 7.41971, 12.84502, 19.64737, 26.92179, 34.25831,
     41.60044, 48.94304]),
    ("adex", {}, 1e-09, 0.2, [11.72867, 25.24866, 41.00306, 59.51653, 81.3208, 106.7639, 135.7407, 167.5937]),
    ("adex", {"C": 2e-10, "V_T": -0.05, "a": 2e-09, "V_cut": -0.04, "g_L": 1e-08, "E_L": -0.07, "tau_w": 0.03, "b":
     0.0, "V_r": -0.058}, 5e-10, 0.1, [14.09206, 22.88496, 31.83577, 40.90959, 50.07774, 59.31731, 68.61046,
     77.94349, 87.30607, 96.69044]),
    ("adex", {"C": 2e-10, "V_T": -0.05, "a": 2e-09, "V_cut": -0.04, "g_L": 1e-08, "E_L": -0.058, "tau_w": 0.12, "b":
     1e-10, "V_r": -0.046}, 2.1e-10, 0.5, [16.02363, 18.80422, 23.78955, 155.4881, 160.7072, 293.8563, 299.0723,
     432.2038, 437.4198]),
    ("adex", {}, 5e-10, 0.5, []),
    ("hodgkin_huxley", {}, 0.1, 0.1, [1.89798, 16.80621, 31.4414, 46.06446, 60.68663, 75.30873, 89.93083]),
    ("hodgkin_huxley", {}, "step:-0.05:0:20ms", 0.06, [24.80163]),
]  # fmt: skip


@pytest.mark.parametrize(("name", "changes", "drive", "duration", "times"), TRAINS)
def test_spike_times(name, changes, drive, duration, times):
    result = devsim.simulate(name, drive, duration, parameters=changes)
    np.testing.assert_allclose(1e3 * result.spike_times, times, rtol=3e-6)


def test_the_rate_and_the_threshold_of_the_squid_axon():
    assert devsim.simulate("hodgkin_huxley", 0.2, 0.18).frequency == pytest.approx(86.50693, rel=1e-5)
    pulses = [f"pulse:0:{0.06862653 * share}:1ms:1s" for share in (0.999, 1.001)]
    assert [len(devsim.simulate("hodgkin_huxley", pulse, 0.03).spike_times) for pulse in pulses] == [0, 1]
