"""The composed equations against closed forms, and against the full matrices solved by NumPy."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq

import devsim
from tests.circuits.parts import circuit, pair

pytestmark = pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")


@settings(max_examples=12)
@given(seed=st.integers(0, 10**6))
def test_random_networks_against_their_phasors(seed):
    """Every node leaks to ground, and the rest is anywhere: floating capacitors, bare nodes, and a floating source."""
    rng, count = np.random.default_rng(seed), 5
    pairs = list(itertools.combinations(range(count + 1), 2))
    wiring = [("R", 0, n, rng.uniform(0.5, 2)) for n in range(1, count + 1)]
    wiring += [("R", n, n % count + 1, rng.uniform(0.5, 2)) for n in range(1, count + 1)]
    wiring += [
        (rng.choice(list("CCCL")), *rng.permutation(pairs[i]), rng.uniform(0.2, 1))
        for i in rng.choice(15, 4, False)
    ]
    plus, minus = rng.permutation(pairs[rng.integers(15)])
    fed = rng.integers(1, count + 1)
    text = "; ".join(f"{kind}{i} {a} {b} {value}" for i, (kind, a, b, value) in enumerate(wiring))
    network = circuit(f"{text}; V {plus} {minus} v_in; I {fed} 0 sine:0:0.7A:1Hz")
    omega, matrix, right = 2 * np.pi, np.zeros((count + 2, count + 2), complex), np.zeros(count + 2)
    for kind, a, b, value in wiring:
        admittance = {"R": 1 / value, "C": 1j * omega * value, "L": 1 / (1j * omega * value)}[kind]
        matrix[np.ix_([a, b], [a, b])] += admittance * np.array([[1, -1], [-1, 1]])
    matrix[[plus, minus], -1], matrix[-1, [plus, minus]] = (-1, 1), (1, -1)
    right[fed], right[-1] = 0.7, 1
    *voltages, delivered = np.linalg.solve(matrix[1:, 1:], right[1:])

    result = devsim.simulate(network, "sine:0:1V:1Hz", 200, tolerance=1e-8)
    late = result.traces["time"] > 198
    turning = np.exp(1j * omega * result.traces["time"][late])
    for node, phasor in enumerate(voltages, 1):
        np.testing.assert_allclose(result.traces[f"v({node})"][late], (phasor * turning).imag, atol=1e-5)
    # A loop of inductors keeps a constant current for ever, which draws no energy from a sine.
    power = (np.conj(delivered) + 0.7 * voltages[fed - 1]).real / 2
    assert result.energy_per_spike == pytest.approx(power, rel=1e-4)
    if "i(V)" in result.traces:
        assert np.ptp(result.traces["i(V)"][late] - (delivered * turning).imag) < 1e-5


def test_a_step_through_a_capacitor_keeps_its_charge():
    traces = devsim.simulate(
        circuit("V top 0 v_in; C_1 top a 1u; C_2 a 0 3u; R a 0 1k"), "step:0V:2V:1ms", 0.01
    ).traces
    after = traces["v_in"] > 0
    np.testing.assert_allclose(
        traces["v(a)"], after * 0.5 * np.exp(-(traces["time"] - 1e-3) / 4e-3), atol=1e-8
    )


@pytest.mark.parametrize("supply", ["v_in", "2V"])
def test_a_start_is_the_voltage_once_the_sources_are_on(supply):
    network = circuit(f"V top 0 {supply}; C top a 1u; R a 0 1k", start={"a": "0.3 V"})
    traces = devsim.simulate(network, 2 * (supply == "v_in"), 3e-3).traces
    np.testing.assert_allclose(traces["v(a)"][1:], 0.3 * np.exp(-traces["time"][1:] / 1e-3), rtol=1e-7)


def test_a_tank_rings_from_its_inductors_current():
    result = devsim.simulate(circuit("L a 0 1m; C a 0 1n", start={"i(L)": "1 mA"}), 0, 1e-4)
    assert (result.frequency, result.amplitude) == pytest.approx((1e6 / (2 * np.pi), 2), rel=1e-6)


def test_devices_in_series_without_a_capacitor_between():
    traces = devsim.simulate(circuit("V top 0 v_in; R top a 1k; X1 a b diode; X2 b 0 diode"), "3V", 1).traces
    current = brentq(lambda i: 3 - 1e3 * i - 0.1 * np.log1p(i / 1e-9), 0, 1, xtol=1e-18)
    assert [traces[name][-1] for name in ("i(X1)", "i(X2)", "i(V)")] == pytest.approx([current] * 3, rel=1e-9)


def test_stacked_sources_share_their_current_and_their_power():
    traces = devsim.simulate(circuit("V1 a 0 v_in; V2 a b -2V; R1 b 0 1k; R2 a 0 2k"), "1V", 1).traces
    found = [traces[name][-1] for name in ("v(b)", "i(V1)", "i(V2)", "power")]
    assert found == pytest.approx([3, 3.5e-3, -3e-3, 9.5e-3])


@pytest.mark.parametrize(
    "form", ["step:1V:2V:3ms", "pulse:1V:2V:1ms:3ms", "triangle:-1V:2V:4ms", "sine:1V:2V:300Hz"]
)
def test_a_sources_own_waveform_is_the_drive_of_that_name(form):
    own = devsim.simulate(circuit(f"V top 0 {form}; R top a 1k; C a 0 1u"), 0, 0.0205)
    driven = devsim.simulate(circuit("V top 0 v_in; R top a 1k; C a 0 1u"), form, 0.0205)
    assert own.traces["v(a)"][-1] == pytest.approx(driven.traces["v(a)"][-1], rel=1e-7)


def test_a_start_from_the_steady_state_of_each_point():
    text = "V top 0 2V; R top a 1k; C a 0 1u; X a 0 diode; I a 0 pulse:0A:1mA:1s:2s"
    network = circuit(text, start="steady")
    for load in (1e3, 1e5):
        rest = brentq(lambda v, load=load: (2 - v) / load - 1e-9 * np.expm1(v / 0.05), 0, 2, xtol=1e-14)
        assert devsim.simulate(network.replace(R=load), 0, 1e-3).traces["v(a)"][0] == pytest.approx(
            rest, rel=1e-8
        )


def test_an_oscillator_has_no_steady_state():
    network = circuit("V top 0 14V; R top a 47k; C a 0 300p; X a 0 switch", start="steady")
    with pytest.raises(devsim.DevsimError, match="no steady state"):
        devsim.simulate(network, 0, 1e-5)
    table = devsim.sweep(network, {"V": [1, 14]}, duration=1e-5)
    assert list(table.regime) == ["silent", "failed"] and "no steady state" in table.note[1]


def test_heat_flows_from_hot_to_cold():
    film = {
        "terminals": {"voltage": "v", "current": "i", "temperature": "T", "heat": "q"},
        "parameters": {"R": {"unit": "ohm"}, "C_th": {"unit": "J/K"}, "S": {"unit": "W/K"}},
        "states": {"T": {"unit": "K"}},
        "equations": ["i = v / R", "dT/dt = (v * i - S * T + q) / C_th"],
    }
    devices = {"film": {"model": film, "parameters": {"R": 1, "C_th": 1, "S": 1}}}
    link = {"S": {"heat": "2 W/K", "between": ["X1", "X2"]}}
    traces = devsim.simulate(
        circuit("V a 0 v_in; X1 a 0 film; V2 b 0 0V; X2 b 0 film", link, devices=devices), 1, 1
    ).traces
    together, apart = 1 - np.exp(-1), (1 - np.exp(-5)) / 5
    assert (traces["X1.T"][-1], traces["X2.T"][-1]) == pytest.approx(
        ((together + apart) / 2, (together - apart) / 2)
    )


def test_the_spike_and_the_outputs_can_be_chosen():
    both = devsim.simulate(pair(), 14, 1e-5).device_spike_times
    second = devsim.simulate(pair(spike="X2", outputs={"voltage": "top", "current": "R_1"}), 14, 1e-5)
    np.testing.assert_allclose(second.spike_times, both["X2"])
    np.testing.assert_allclose(
        second.traces["current"], (second.traces["voltage"] - second.traces["v(a)"]) / 47e3
    )
    at_node = devsim.simulate(pair(spike={"node": "a", "above": "1.5 V"}), 14, 1e-5)
    assert np.interp(at_node.spike_times, at_node.traces["time"], at_node.traces["v(a)"]) == pytest.approx(
        1.5
    )
