"""The library against figures that each came from two independent computations, such as LSODA and ngspice.

They show that the equations are solved correctly. None was compared with a measurement.
"""

import numpy as np
import pytest
from pytest import approx

import devsim
from tests.circuits.parts import parts

pytestmark = pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")


def rewired(name, without=(), added="", **keys):
    """A built-in circuit with other parts."""
    written = devsim.load_profile(name).to_dict()["circuit"]
    kept = {part: spec for part, spec in written["parts"].items() if part not in without}
    return devsim.load_profile({"circuit": written | {"parts": kept | parts(added)} | keys})


def frequency(times, first, last):
    """Spikes count from 1."""
    return (last - first) / (times[last - 1] - times[first - 1])


def phase(leader, follower, last):
    start, end = leader[last - 2 : last]
    return (follower[follower >= start][0] - start) / (end - start)


def pulses(height, width, starts, end):
    edge = 1e-6 * width
    corners = [(0, 0), (edge, height), (width, height), (width + edge, 0)]
    points = [(start + time, value) for start in starts for time, value in corners]
    return tuple(np.array([*points, (end, 0)], float).T)


def at(times, profile, drive, name):
    return [devsim.simulate(profile, drive, time).traces[name][-1] for time in times]


def neuristor(material, source="current", **values):
    """By voltage, the drive comes through R_1."""
    written = devsim.load_profile("mott_neuristor").to_dict()["circuit"]
    wiring = written["parts"]
    if material == "NbO2":  # it has neither electrodes nor shunts
        channel = {"r_ch": 30e-9, "L": 20e-9, "rho_ins": 7e-3, "rho_met": 1e-4}
        channel |= {"kappa": 1.5, "c_p": 2.6e6, "h_tr": 1.6e8, "dT": 784}
        for name in ("R_e1", "R_e2", "R_sh1", "R_sh2"):
            del wiring[name]
        wiring["X1"] |= {"between": ["a", "minus"], "parameters": channel}
        wiring["X2"] |= {"between": ["plus", "out"], "parameters": channel}
        wiring |= parts("R_2 a out 10k; C_1 a 0 4n; C_2 out 0 1n")
        written["spike"]["above"] = 0.4
    if source == "voltage":
        del wiring["stimulus"]
        wiring |= parts(f"V in_ 0 v_in; R_1 in_ a {wiring['R_2']['resistor']}")
        written["input"] = {"v_in": "V"}
    return devsim.load_profile({"circuit": written, "parameters": values})


@pytest.mark.parametrize(
    ("material", "drive", "duration", "expected"),
    [("VO2", 70e-6, 250e-6, 23578.67), ("NbO2", 30e-6, 430e-6, 13606.93)],
)
def test_the_neuristor_fires_tonically(material, drive, duration, expected):
    times = devsim.simulate(neuristor(material), drive, duration).spike_times
    assert frequency(times, 3, 6) == approx(expected, rel=0.005)


@pytest.mark.parametrize(
    ("material", "values", "drive", "duration", "count", "period"),
    [
        ("VO2", {"C_1": 15.3e-9, "C_2": 1e-9}, 50e-6, 400e-6, 8, 151.3336e-6),
        ("NbO2", {"C_1": 11e-9, "C_2": 0.5e-9}, 25e-6, 620e-6, 5, 237.964e-6),
    ],
)
def test_the_neuristor_bursts(material, values, drive, duration, count, period):
    times = devsim.simulate(neuristor(material, **values), drive, duration).spike_times
    second, third = np.flatnonzero(np.diff(times) > 40e-6)[:2] + 1
    assert third - second == count and times[third] - times[second] == approx(period, rel=0.01)


@pytest.mark.parametrize(
    ("material", "bias", "rest", "threshold"),
    [("VO2", 1.3, [-0.08188489, 0.2973645], 0.3411354), ("NbO2", 1.4, [-0.04071037, 0.2018983], 0.4468147)],
)
def test_the_neuristor_fires_all_or_nothing(material, bias, rest, threshold):
    circuit = neuristor(material, "voltage", E_1=bias, E_2=bias)
    below, above = (
        devsim.simulate(circuit, f"pulse:0:{threshold * share}:10us:1s", 60e-6) for share in (0.995, 1.005)
    )
    assert [below.traces[name][0] for name in ("v(a)", "v(out)")] == approx(rest, rel=1e-5)
    assert [len(below.spike_times), len(above.spike_times)] == [0, 1]


def test_the_neuristor_is_refractory():
    circuit = neuristor("VO2", "voltage", E_1=1.3, E_2=1.3)
    drives = [pulses(0.5, 10e-6, [0, 41.16608e-6 * share], 130e-6) for share in (0.99, 1.01)]
    assert [len(devsim.simulate(circuit, drive, 130e-6).spike_times) for drive in drives] == [1, 2]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("values", "duration", "expected"),
    [({"R_e": 0, "C_m": 3e-12}, 2e-7, 54309940), ({"C_m": 1e-10}, 2e-6, 6431579)],
)
def test_the_nbo2_film_oscillates(values, duration, expected, sign):
    film = devsim.load_profile("nbo2_poole_frenkel").replace(R_s=10e3, **values)
    assert frequency(devsim.simulate(film, 3 * sign, duration).spike_times, 3, 8) == approx(
        expected, rel=0.005
    )


def test_uncoupled_switches_run_free():
    times = devsim.simulate(rewired("coupled_pair", ["C_c"], "R_1 top a 47k"), 14, 35e-6).spike_times
    assert frequency(times, 10, 20) == approx(695520.2, rel=0.002)


def test_a_capacitor_locks_two_switches_in_anti_phase():
    first, second = devsim.simulate("coupled_pair", 14, 120e-6).device_spike_times.values()
    assert frequency(first, 50, 60) == approx(526427.5, rel=0.002)
    assert phase(first, second, 60) == approx(0.5003137, abs=0.005)


def test_a_resistor_locks_two_detuned_switches_nearly_in_phase():
    circuit = rewired("coupled_pair", ["C_c"], "R_c a b 5k; R_2 top b 52k")
    first, second = devsim.simulate(circuit, 14, 50e-6).device_spike_times.values()
    assert frequency(first, 20, 30) == approx(659794.2, rel=0.002)
    assert phase(first, second, 30) == approx(0.08002969, abs=0.003)


def thermal_pair(first, second, duration):
    written = devsim.load_profile("thermal_lattice").to_dict()["circuit"]
    written["parts"]["cells"]["repeat"] = [1, 2]
    conductance, share = 205.58726e-6, 0.05
    values = {
        "V_1_1": first,
        "V": second,
        "S_c": share * conductance,
        "X.S_th": (1 - 4 * share) * conductance,
    }
    circuit = {"circuit": written, "parameters": values}
    return devsim.simulate(circuit, None, duration).device_spike_times.values()


def test_heat_locks_two_films():
    first, second = thermal_pair(11, 10.7, 82e-6)
    assert frequency(first, 15, 25) == approx(326915.3, rel=0.003)
    assert phase(first, second, 25) == approx(0.08477683, abs=0.003)


def test_a_film_fires_on_every_second_spike_of_its_neighbour():
    assert [len(times) for times in thermal_pair(12, 9, 61e-6)] == [23, 11]
    assert [len(times) for times in thermal_pair(0, 9, 61e-6)] == [0, 0]


def test_a_wave_crosses_the_lattice():
    spikes = devsim.simulate("thermal_lattice", None, 9e-6).device_spike_times
    expected = [2.471313, 6.057403, 6.780381, 6.057403, 6.482256, 7.129408, 6.780381, 7.129408, 7.677455]
    assert [1e6 * times[0] for times in spikes.values()] == approx(expected, rel=0.005)


LOOP = [0.5e-3, 1e-3, 2e-3, 4e-3, 6e-3, 7e-3, 9e-3]
# Device, changes, drive, column, relative tolerance, times, and the values then.
MEMRISTORS = [
    ("yakopcic", {}, "sine:0V:0.45V:100Hz", "current", 3e-3, LOOP,
     [1.300199e-4, 4.939103e-4, 2.736294e-3, 2.174614e-3, -1.887474e-3, -9.084622e-4, -2.16219e-4]),
    ("yakopcic", {}, "sine:0V:0.45V:100Hz", "x", 3e-3, LOOP,
     [0.11, 0.2196774, 0.7521283, 0.9672068, 0.8394952, 0.24971, 0.09616809]),
    ("yakopcic", {"R_s": 200}, "sine:0V:1V:1kHz", "current", 3e-3, [1e-4, 2e-4, 4e-4, 6e-4, 7e-4, 9e-4],
     [6.552347e-4, 1.86498e-3, 1.474602e-3, -1.460088e-3, -2.047199e-3, -9.539078e-4]),
    ("yakopcic", {}, "1V", "x", 1e-3, [1e-5, 5e-5, 2e-4], [0.1717908, 0.404106, 0.7716703]),
    ("yakopcic", {}, "0.1V", "current", 1e-5, [1], [9.350039e-5]),
    ("vteam", {}, "1V", "resistance", 3e-3, [0.05, 0.2, 0.3], [583.6, 2034.4, 2500]),
    ("vteam", {"w_start": 1e-8}, "-0.6V", "resistance", 3e-3, [1e-8, 4e-8, 1e-7], [2057.648, 730.593, 100]),
    ("vteam", {}, "sine:0V:1V:1Hz", "current", 3e-3, [0.15, 0.25, 0.4, 0.55, 0.7, 0.9, 1.25],
     [2.594533e-3, 8.66381e-4, 2.678885e-4, -1.399246e-4, -9.510565e-3, -5.877853e-3, 8.66381e-4]),
    ("vteam", {"w_start": 1e-8, "R_s": 1000}, "-1V", "resistance", 3e-3, [1e-9, 1e-8, 1e-6],
     [1986.604, 1374.258, 1147.151]),
]  # fmt: skip


@pytest.mark.parametrize(("name", "changes", "drive", "column", "tolerance", "times", "expected"), MEMRISTORS)
def test_memristors(name, changes, drive, column, tolerance, times, expected):
    device = devsim.load_profile(name).replace(**changes)
    assert at(times, device, drive, column) == approx(expected, rel=tolerance)


def kicked(weight, times, duration, **changes):
    """Each input spike is a brief pulse that adds `weight` to the synaptic current."""
    neuron, width = devsim.load_profile("cuba_lif").replace(**changes), 1e-7
    drive = pulses(weight * neuron.parameters["tau_syn"] / width, width, times, duration)
    return devsim.simulate(neuron, drive, duration)


def test_the_height_of_a_postsynaptic_potential():
    assert kicked(1e-10, [0], 0.05).traces["v"].max() + 0.06 == approx(1.574901e-3, rel=0.001)


@pytest.mark.parametrize(
    ("changes", "weight", "inputs", "duration", "expected"),
    [
        (
            {},
            2e-10,
            0.005 * np.arange(20),
            0.12,
            [16.49264, 30.73451, 45.17543, 58.69209, 72.16466, 86.10607],
        ),
        ({"tau_syn": 0.02}, 8e-10, [0], 0.1, [2.888427, 6.316986, 10.55471, 16.16452, 24.80625]),
        ({"t_ref": 0.005, "I_dc": 2e-10}, 0, [0], 0.1, [13.86294, 32.72589, 51.58883, 70.45177, 89.31472]),
    ],
)
def test_spike_times_of_the_current_based_neuron(changes, weight, inputs, duration, expected):
    assert 1e3 * kicked(weight, inputs, duration, **changes).spike_times == approx(expected, abs=0.05)
