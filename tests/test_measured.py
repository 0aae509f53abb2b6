"""Real instrument files, which cannot be part of the project. These tests exist only where they do."""

import json
from pathlib import Path

import pandas as pd
import pytest

import devsim
from devsim.instruments.reader import read_table

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
pytestmark = pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")


def test_real_files_read_to_their_known_values():
    for name, expected in json.loads((SHARED_DATA / "expected.json").read_text()).items():
        table = read_table(SHARED_DATA / name)
        assert len(table.lines) == expected["rows"], name
        for check in expected["checks"]:
            position = check["index"] + 1 if check["column"] is not None else 0
            [column] = [column for column in table.columns if column.position == position]
            values = column.values[len(table.lines) - expected.get("rows_complete", len(table.lines)) :]
            found = [values[0], values[-1], values.min(), values.max()]
            assert found == pytest.approx(
                [check[k] for k in ("first", "last", "min", "max")], rel=1e-9, abs=1e-20
            ), name
            assert column.role in (check["quantity"], ""), name


@pytest.mark.parametrize("name", ["vo2_iv_kickstart.csv", "vo2_iv_11_cycles.xlsx"])
def test_measured_vo2_loops(name):
    expected = pd.read_json(SHARED_DATA / "expected.json")[f"measured/{name}"]
    fit = devsim.fit("vo2_switch", SHARED_DATA / "measured" / name)
    for ours, theirs in {"V_th": "v_threshold", "V_hold": "v_hold", "R_off": "r_off"}.items():
        assert fit[ours].value == pytest.approx(expected[theirs]["value"], abs=expected[theirs]["tolerance"])
    assert fit.verdict == "poor" and "two-state switch describes poorly" in fit.causes[0]


@pytest.mark.long
def test_measured_reram_curves():
    fit = devsim.fit("reram_synapse", SHARED_DATA / "measured" / "reram_ltp_ltd_gong2018.csv")
    assert (fit.verdict, fit.undetermined) == ("good", ["A_P"]) and 200 < fit["A_D"].value < 450


@pytest.mark.long
def test_a_yaml_model_predicts_measured_pulses_better_than_a_constant_conductance():
    files = sorted((SHARED_DATA / "measured").glob("vo2_pulse_*.csv"))
    held = [path for path in files if path.stem.endswith(("5p50V", "6p00V"))]
    start = {"G_off": "1 mS", "G_on": "10 mS", "P_half": "100 mW", "steepness": 2, "tau": "1 ms"}
    fit = devsim.fit(
        {"model": "volatile_conductance", "parameters": start},
        [f for f in files if f not in held],
        hold_out=held,
    )
    for figures in (file["figures"] for file in fit.files[9:]):
        assert figures["error_while_driven"] < 0.6 * figures["error_of_a_constant_gain"]
