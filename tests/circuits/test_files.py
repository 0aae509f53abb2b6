"""Circuits as files: rows of cells, storing, and what is refused."""

import pickle

import numpy as np
import pytest
import yaml

import devsim
from devsim.physics.expression import evaluate, symbol
from tests.circuits.parts import SWITCH, circuit, pair, parts, row

pytestmark = pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")


def test_a_row_of_two_is_the_pair():
    cells = row(2, "C_c a a 100p", ring=True, start={"a_2": 0.5}, cells={"except": {"X_2.V_th": "2 V"}})
    ours = devsim.simulate(cells, 14, 2e-5).device_spike_times
    theirs = devsim.simulate(pair("C_c a b 100p").replace(**{"X2.V_th": 2}), 14, 2e-5).device_spike_times
    np.testing.assert_allclose(ours["X_2"], theirs["X2"], rtol=1e-9)
    assert {"C_c", "R", "X.V_th", "X_2.V_th"} <= cells.parameters.keys()


@pytest.mark.parametrize(
    ("shape", "ring", "links"), [(5, False, 4), (5, True, 5), ([3, 4], False, 17), ([3, 4], True, 24)]
)
def test_neighbours_are_linked_once(shape, ring, links):
    found = [
        part for name, part in row(shape, "R_c a a 5k", ring).model.circuit.parts.items() if "R_c" in name
    ]
    assert len(found) == len({frozenset(part.between) for part in found}) == links


def test_spread_among_cells_is_seeded_and_has_its_size():
    def thresholds(seed):
        cells = row(200, "", device={"V_th": {"spread": "5 %"}}, cells={"seed": seed})
        return np.array(
            [evaluate(cells.model.inline(symbol(f"X_{i + 1}.V_th")), cells.parameters) for i in range(200)]
        )

    first = thresholds(0)
    assert np.array_equal(first, thresholds(0)) and not np.array_equal(first, thresholds(1))
    assert first.mean() == pytest.approx(1.99, rel=0.015) and first.std() / 1.99 == pytest.approx(
        0.05, rel=0.2
    )


@pytest.mark.parametrize("count", [12, 24])  # the second has a Jacobian too dense to be written out
def test_a_stiff_ring_of_capacitors(count):
    """A mode of the ring decays at its own rate, and a tiny resistor to a tiny capacitor makes it stiff.

    The mode has nodes, where the states are nothing but rounding.
    """
    cell = parts("R a 0 1k; C a 0 1u; R_f a b 1; C_f b 0 1f")
    cells = {"repeat": count, "ring": True, "nodes": ["a", "b"], "parts": cell, "links": parts("C_c a a 2u")}
    start = {
        f"{node}_{k + 1}": float(np.cos(2 * np.pi * 3 * k / count)) for k in range(count) for node in "ab"
    }
    traces = devsim.simulate({"circuit": {"parts": {"cells": cells}, "start": start}}, 0, 5e-3).traces
    tau = 1e-3 * (1 + 4 * (1 - np.cos(2 * np.pi * 3 / count)))
    np.testing.assert_allclose(traces["v(a_1)"], np.exp(-traces["time"] / tau), rtol=1e-6)
    assert len(traces["time"]) < 10_000


def test_a_saved_circuit_stands_alone(tmp_path):
    (tmp_path / "switch.yaml").write_text(yaml.safe_dump(SWITCH))
    wiring = parts("V top 0 v_in; R top a 47k; C a 0 300p; X1 a 0 switch.yaml; X2 a 0 switch.yaml")
    wiring["X2"]["parameters"] = {"V_th": {"value": "2.05 V", "spread": "1 %"}}
    (tmp_path / "two.yaml").write_text(yaml.safe_dump({"circuit": {"input": {"v_in": "V"}, "parts": wiring}}))
    first = devsim.load_profile(tmp_path / "two.yaml").replace(R="50k")
    first.save(tmp_path / "saved.yaml")
    (tmp_path / "switch.yaml").unlink()
    for again in (devsim.load_profile(tmp_path / "saved.yaml"), pickle.loads(pickle.dumps(first))):
        assert (
            again == first and again.parameters["X2.V_th"] == 2.05 and dict(again.spread) == {"X2.V_th": 0.01}
        )


BASE = "V top 0 v_in; R top a 1k; C a 0 1n"


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        (f"{BASE}; R_2 b c 1k; C_2 b c 1n", {}, "parts.R_2: the node 'b' of R_2 floats"),
        (f"{BASE}; L_1 a b 1m; L_2 b 0 1m", {}, "the node 'b' of L_1 floats"),
        (f"{BASE}; V_2 a top 1V; V_3 a 0 2V", {}, "V, V_2, V_3 form a loop of voltage sources"),
        (f"{BASE}; V_2 top 0 1V", {}, "parts.V_2: V, V_2 form a loop"),
        (f"{BASE}; X a gruond switch", {}, "parts.X: the node 'gruond' is unknown.*Did you mean 'ground'"),
        (f"{BASE}; R_2 a a 1k", {}, "both ends of R_2"),
        ("V top b v_in; R top b 1k", {}, "no part is connected to 'ground'"),
        (BASE, {"start": {"z": 1}}, "start.z: 'z' is neither a node nor a state"),
        (BASE, {"start": {"top": 1}}, "start.top: a voltage source sets the node"),
        (f"{BASE}; X a 0 switch", {"start": {"X.closed": 2}}, "start.X.closed: got 2"),
        (f"{BASE}; R_2 a 0 5nF", {}, "parts.R_2.resistor: got '5nF'"),
        (f"{BASE}; R_2 a 0 0", {}, "parts.R_2.resistor: .*above 0"),
        (f"{BASE}; I a 0 v_in", {}, "the input 'v_in' is in V, but this source takes A"),
        (f"{BASE}; I a 0 bias", {}, "'bias' is not the circuit's input"),
        (f"{BASE}; I a 0 ramp:0:1", {}, "Ramps and files go through the input"),
        (f"{BASE}; X a 0 vo2_switch", {}, "parts.X.device: 'vo2_switch' is a whole circuit, not a device"),
        (f"{BASE}; X a 0 gone.yaml", {}, "parts.X.device: .*gone.yaml"),
        ("V top 0 v_in; R top a 1k; C a 0 0", {}, r"C = 0 F.*"),
        (BASE, {"more": {"S": {"heat": 1, "between": ["R", "C"]}}}, "parts.S: heat flows between devices"),
        (
            f"{BASE}; X a 0 switch; X2 a 0 switch",
            {"more": {"S": {"heat": 1, "between": ["X", "X2"]}}},
            "X takes no heat",
        ),
        (
            BASE,
            {"more": {"Z": {"resistor": 1, "capacitor": 1, "between": ["a", "0"]}}},
            "parts.Z: got 2 kinds",
        ),
        (BASE, {"more": {"row": {"repeat": [10**5, 10**5], "parts": parts("R_2 a 0 1")}}}, "1,000 at most"),
        (BASE, {"more": {"row": {"repeat": 2, "parts": parts("R a 0 1")}}}, "two parts are called 'R'"),
        (
            BASE,
            {"more": {"row": {"repeat": 2, "parts": parts("Rx a 0 1"), "except": {"Rx_3": 1}}}},
            "no cell has",
        ),
    ],
)
def test_what_is_wrong_is_named(text, keys, message):
    with pytest.raises(devsim.DevsimError, match=message):
        circuit(text, **keys)


def test_a_circuit_cannot_be_its_own_device(tmp_path):
    (path := tmp_path / "loop.yaml").write_text(
        yaml.safe_dump({"circuit": {"parts": parts("X a 0 loop.yaml; R a 0 1")}})
    )
    with pytest.raises(devsim.DevsimError, match="line .*this is a circuit, not a device"):
        devsim.load_profile(path)


def test_a_drive_for_a_circuit_without_an_input_is_refused():
    with pytest.raises(devsim.DevsimError, match="has no input"):
        devsim.simulate(circuit("V a 0 1V; R a 0 1k"), "5V", 1)
