"""Real instrument files, which cannot be part of the project. These tests exist only where they do."""

import json
import math
from pathlib import Path

import pandas as pd
import pytest

import devsim
from devsim.instruments.reader import read_table
from devsim.instruments.table import ROLES

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
pytestmark = pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")


# Files that do not say what some column is, and so are read as their user would.
UNSAID = {
    "instruments/hantek_style.csv": "voltage=2:mV",
    "instruments/rohde_schwarz_rtp.csv": "time,voltage",
    "instruments/ngspice_wrdata_dc.txt": "current,voltage",
    "instruments/ngspice_wrdata_tran.txt": "voltage=p2e,voltage=vout",
    "measured/reram_ltp_ltd_gong2018.csv": "conductance,conductance",
}


def checked_column(table, check):
    if check["column"] is None:
        return table.having(check["quantity"])[0]
    if "index" in check:
        return next(column for column in table.columns if column.position == check["index"] + 1)
    return next(column for column in table.columns if column.name == check["column"])


def test_real_files_read_to_their_known_values_and_roles():
    for name, expected in json.loads((SHARED_DATA / "expected.json").read_text()).items():
        unaided, table = (read_table(SHARED_DATA / name, columns) for columns in (None, UNSAID.get(name)))
        assert len(table.lines) == expected["rows"], name
        for check in expected["checks"]:
            column = checked_column(table, check)
            values = column.values[len(table.lines) - expected.get("rows_complete", len(table.lines)) :]
            found = [values[0], values[-1], values.min(), values.max()]
            assert found == pytest.approx(
                [check[k] for k in ("first", "last", "min", "max")], rel=1e-9, abs=1e-20
            ), name
            assert column.role == (check["quantity"] if check["quantity"] in ROLES else ""), name
            alone = checked_column(unaided, check)
            assert alone.role in (column.role, ""), name
            assert not (alone.unit and alone.unit.known) or alone.unit == column.unit, name


def test_the_files_of_a_wafer_hold_their_samples_alone():
    paths = sorted((SHARED_DATA / "measured" / "nbo2_wafer").iterdir())
    assert len(paths) == 50
    for path in paths:
        frame = devsim.read(path)
        assert frame.attrs["roles"] == {"V1": "voltage", "I1": "current", "I2": "current"}
        assert (len(frame), frame.V1.max()) == (202, 4) and frame[["I1", "I2"]].abs().max().max() < 0.02
        assert frame.isna().sum().sum() == path.read_text().count("e+101")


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


@pytest.mark.long
def test_measured_oscillations_at_two_currents():
    files = sorted((SHARED_DATA / "measured").glob("vo2_oscillation_*.csv"))
    fit = devsim.fit("lagged_switch", files, columns="time=1:ns,current=2:uA,voltage=3:mV", max_steps=30)
    for drive, frequency, amplitude in (("349 uA", 48.8e6, 0.06), ("586 uA", 61e6, 0.0115)):
        run = devsim.simulate(fit.profile, drive, "2 us")
        assert run.frequency == pytest.approx(frequency, rel=0.05)
        assert run.amplitude == pytest.approx(amplitude, rel=0.25)


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "columns", "bound"),
    [
        ("vo2_iv_kickstart.csv", None, 0.04),
        ("vo2_iv_11_cycles.xlsx", "voltage=1,current=2", 0.06),
        ("memristor_iv_keithley_tsp.csv", None, 0.10 * math.log(10)),
        ("vo2_rt_loop.tsv", None, 0.07 * math.log(10)),
    ],
)
def test_the_library_follows_measured_loops(name, columns, bound):
    assert devsim.fit("auto", SHARED_DATA / "measured" / name, columns=columns).error < bound


@pytest.mark.long
def test_the_spreads_of_a_measured_wafer():
    wafer = devsim.fit("auto", SHARED_DATA / "measured" / "nbo2_wafer", each=True, group=r"Dev(X\d+Y\d+)")
    fits, spread = wafer.to_frame(), wafer.spread["threshold"]
    assert ((fits.threshold - fits.measured_threshold).abs() < 0.041).sum() >= 48
    assert (spread.devices, spread.cycles) == pytest.approx((0.172, 0.046), rel=0.25)
