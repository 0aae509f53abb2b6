"""The curve that stands for a profile follows from its physics, whatever its scale."""

import numpy as np
import pytest

import devsim
from devsim.display.characteristic import characteristic


@pytest.mark.parametrize("volts", [0.02, 1.0, 30.0])
def test_a_switch_is_swept_past_its_threshold_and_back(volts):
    curve = characteristic(devsim.load_profile("ideal_switch").replace(V_th=volts, V_hold=volts / 3))
    assert volts < curve.voltage.max() < 2 * volts
    conducting = curve[curve.voltage > 0]
    assert set(np.round(conducting.voltage / conducting.current)) == {2800, 13500}


@pytest.mark.parametrize("farads", [1e-13, 1e-6])
def test_a_neuron_fires_a_few_times(farads):
    wave = characteristic(devsim.load_profile("vo2_switch").replace(C_m=farads))
    assert wave.regime == "oscillating" and 4 <= len(wave.spike_times) <= 20


def test_a_synapse_goes_from_end_to_end_in_its_count_of_pulses():
    curve = characteristic(devsim.load_profile("reram_synapse").replace(N=10, A_P=4))
    rising = 1e-6 + 9e-6 * np.expm1(-np.arange(11) / 4) / np.expm1(-10 / 4)
    assert curve.conductance[:11].to_numpy() == pytest.approx(rising, rel=1e-9, abs=0)
    assert len(curve) == 21 and curve.conductance.iloc[-1] == pytest.approx(1e-6, rel=1e-9, abs=0)
