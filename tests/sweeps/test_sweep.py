import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import devsim
from devsim.config.field import Field
from devsim.config.ranges import read_values
from tests.engine.spike_counts import counting_on_the_cpu
from tests.support import WITH_ELECTRODES, behind_electrodes, edited, switch_frequency, switch_window

pytestmark = pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")
MAP = ["vo2_switch", "--vary", "drive=2V:12V:12", "--vary", "R_s=20kohm:100kohm:5:log", "--duration", "3ms"]


def test_a_map_follows_the_closed_form():
    table = devsim.sweep("vo2_switch", {"drive": "2V:12V:40", "R_s": "20k:100k:9:log"}, duration="5 ms")
    low, high = switch_window(R_s=table.R_s)
    expected = np.select([table.drive < low, table.drive < high], ["silent", "oscillating"], "latched")
    assert table.regime.tolist() == expected.tolist() and set(expected) == {
        "silent",
        "oscillating",
        "latched",
    }
    going = table[table.regime == "oscillating"]
    assert going.frequency.tolist() == pytest.approx(switch_frequency(going.drive, R_s=going.R_s), rel=1e-4)
    assert (table.frequency[table.regime != "oscillating"] == 0).all() and table.attrs["units"][
        "R_s"
    ] == "ohm"


def test_a_point_equals_its_simulation_under_any_drive():
    table = devsim.sweep("vo2_rc", {"drive_factor": [1, 2]}, "pulse:0V:1V:50us:100us", "1ms", tolerance=1e-9)
    alone = [devsim.simulate("vo2_rc", f"pulse:0V:{v}V:50us:100us", "1ms") for v in (1, 2)]
    assert table.spike_count.tolist() == [len(each.spike_times) for each in alone]
    assert table.energy_per_spike.tolist() == pytest.approx([each.energy_per_spike for each in alone])


def test_monte_carlo_counts_invalid_devices_and_empty_windows():
    profile = devsim.load_profile("vo2_switch").replace(V_hold={"value": 0.4, "spread": 0.6})
    table = devsim.sweep(
        profile, drive=5, duration=5e-3, samples=2000, spread={"V_th": "20 %", "drive": 0.02}
    )
    assert (table.V_th.mean(), table.V_th.std(), table.drive.std()) == pytest.approx(
        (1.2, 0.24, 0.1), rel=0.05
    )
    low, high = switch_window(V_th=table.V_th, V_hold=table.V_hold)
    invalid, summary = table.V_hold >= table.V_th, table.attrs["summary"]
    assert ((table.regime == "invalid") == invalid).all() and summary["invalid_devices"] == invalid.sum() > 10
    assert table.note[invalid].str.contains("V_hold < V_th").all() and table.frequency[invalid].isna().all()
    assert (table.can_oscillate == (low < high))[~invalid & ((high / low - 1).abs() > 1e-3)].all()
    assert summary["never_oscillating_devices"] == pytest.approx((low >= high).sum(), abs=3)


def test_every_grid_point_has_the_same_devices_and_a_seed_fixes_them():
    def draw(seed, **spread):
        return devsim.sweep(
            "vo2_switch", {"drive": [5, 6]}, duration=1e-3, samples=5, spread=spread, seed=seed
        )

    table = draw(1, V_th=0.05)
    assert table.V_th[:5].tolist() == table.V_th[5:].tolist() and table.attrs["summary"]["devices"] == 5
    assert draw(1, C_m=0.1, V_th=0.05).V_th.equals(table.V_th) and not draw(2, V_th=0.05).V_th.equals(
        table.V_th
    )


def test_points_that_fail_are_marked_and_the_rest_go_on():
    unguarded = devsim.load_profile("vo2_rc").to_dict()
    del unguarded["model"]["require"]
    table = devsim.sweep(unguarded, {"V_reset": [0, 0.9], "C_m": [3e-6, -1]}, 1, 1e-3)
    assert table.regime.tolist() == ["oscillating", "invalid", "failed", "invalid"]
    assert "again and again" in table.note[2] and "C_m above 0" in table.note[1]


def test_a_parameter_named_like_a_result_keeps_its_own_column():
    table = devsim.sweep(edited("mott", "kappa", "amplitude"), {"amplitude": [3.5]}, 1.2, 150e-9)
    assert table["parameter.amplitude"][0] == 3.5 and table.amplitude[0] == pytest.approx(1.021, rel=5e-3)


@given(st.floats(1e-12, 1e6), st.floats(1.5, 1e4), st.integers(2, 50))
def test_ranges_hit_both_ends(first, factor, count):
    for suffix, even in (("", np.array), (":log", np.log)):
        values = read_values(Field(f"{first}F:{first * factor}F:{count}{suffix}", ""), "F")
        assert (values[0], values[-1], len(values)) == (first, first * factor, count)
        assert np.diff(even(values)) == pytest.approx(np.diff(even(values))[0], rel=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--vary drive=1,5V", "a unit on every value"),
        ("--vary drive=2V:12V", "FROM:TO:COUNT"),
        ("--vary drive=0V:1V:5:log", "neither 0"),
        ("--vary drive=1A:2A:5", "that is a current"),
        ("--vary Rs=1:2:3 --drive 5V", "Did you mean 'R_s'"),
        ("--vary R_s=1:2:3", "drive: it is missing"),
        ("--vary drive=1:2:3 --drive 5V", "also varied"),
        ("--vary drive=1:2:3 --vary drive=3:4:5", "Keep one"),
        ("--drive 5V", "nothing is varied"),
        ("--drive 5V --samples 9", "no spread"),
        ("--drive 5V --spread V_th=5%", "number of devices"),
        ("--vary drive=1:2:9999 --vary R_s=1:2:9999", "99,980,001 points"),
        ("--vary drive=1:2:3 --backend gpu --set dt=1s", "Write a dt"),
    ],
)
def test_bad_input_leaves_nothing(cli, options, message):
    code, _, err = cli("sweep", "vo2_switch", "--duration", "1ms", *options.split())
    assert code == 2 and message in err and not Path("runs").exists()


@pytest.mark.parametrize(
    ("options", "figures"),
    [
        ("", ["curves", "maps"]),
        ("--samples 4 --spread V_th=5% --vary C_m=1nF,2nF --table csv", ["curves", "maps"]),
    ],
)
def test_the_command_leaves_a_table_and_vector_figures(cli, options, figures):
    code, out, _ = cli("sweep", *MAP, *options.split(), "--out", "map", "--json")
    result = json.loads(out)
    table = (pd.read_csv if options else pd.read_parquet)(result["table"])
    assert code == 0 and (table.regime == "oscillating").sum() == result["regimes"]["oscillating"] > 0
    assert sorted(path.stem for path in Path("map/figures").glob("*.svg")) == figures


def test_experiment_files(cli):
    Path("one.yaml").write_text("kind: simulate\nprofile: vo2_switch\ndrive: 4 V\nduration: 1 ms\n")
    result = json.loads(cli("run", "one.yaml", "--set", "drive=5V", "--set", "C_m=2nF", "--json")[1])
    assert result["frequency"] == pytest.approx(30200.253 / 2)
    Path("many.yaml").write_text(
        "kind: sweep\nprofile: vo2_switch\ndrive: 5 V\nduration: 1 ms\nsamples: 50\nspread: {V_th: 5 %}\n"
    )
    assert json.loads(cli("run", "many.yaml", "--json")[1])["devices"] == 50


@pytest.mark.long
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_sweep_resumes(cli, how):
    arguments = ["sweep", "vo2_switch", "--vary", "drive=5V:6V:192", "--duration", "0.1s", "--threads", "1"]
    process = subprocess.Popen(
        [sys.executable, "-m", "devsim", *arguments, "--out", "cut"],
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    )
    while len(list(Path("cut/parts").glob("*.npy"))) < 3:
        assert process.poll() is None
        time.sleep(0.005)
    process.send_signal(how)
    process.wait()
    next(Path("cut/parts").glob("*.npy")).write_bytes(b"damaged")
    assert "--resume" in cli(*arguments, "--out", "cut")[2]
    assert "differs" in cli(*arguments, "--out", "cut", "--resume", "--set", "C_m=2nF")[2]
    assert cli(*arguments, "--out", "cut", "--resume")[0] == 0
    table = pd.read_parquet("cut/sweep.parquet")
    assert table.frequency.tolist() == pytest.approx(switch_frequency(table.drive), rel=1e-4)


@pytest.mark.long
def test_a_cluster_finishes_although_a_worker_is_killed(cluster):
    from devsim.sweeps.grid import read_grid
    from devsim.sweeps.solve import solve_parts

    address, workers = cluster
    settings = Field.of({"vary": {"drive": "5:6:192"}, "duration": 0.5, "scheduler": address}, "")
    plan, frequency = read_grid(devsim.load_profile("vo2_switch"), settings), np.zeros(192)
    for done, (part, found) in enumerate(solve_parts(plan, plan.parts(), settings)):
        frequency[part] = found["frequency"]
        if done == 5:
            workers[0].kill()
    assert frequency == pytest.approx(switch_frequency(plan.axes["drive"]), rel=1e-4)


def test_fixed_steps_on_the_gpu_engine(monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.setattr("devsim.engine.spike_statistics._WINDOW_VALUES", 500)
    profile = devsim.load_profile("vo2_rc")
    table = devsim.sweep(
        profile, {"drive": [0.5, 0.81, 1, 2], "R_s": [1.5, 0.1]}, duration=150e-6, backend="gpu"
    )
    assert table.regime.tolist() == ["silent", "failed", *["oscillating", "failed"] * 3]
    assert table.frequency[::2].tolist() == pytest.approx([0, 1e6 / 18, 1e6 / 7, 1e6 / 3])
    assert "shorter dt" in table.attrs["summary"]["warnings"][-1]
    switch = devsim.load_profile("vo2_switch")
    table = devsim.sweep(switch, {"drive": [4, 5.5, 7]}, duration=150e-6, backend="gpu")
    assert table.regime.tolist() == ["silent", "oscillating", "latched"]
    assert table.frequency[1] == pytest.approx(switch_frequency(5.5), rel=0.03)


@pytest.mark.long
def test_fixed_steps_with_an_unknown(monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.setattr("devsim.engine.gpu.count_spikes", counting_on_the_cpu())
    switch = behind_electrodes(False).replace(dt="10 ns")
    table = devsim.sweep(switch, {"drive": [4, 5.5]}, duration=150e-6, backend="gpu")
    assert table.frequency.tolist() == pytest.approx(
        [0, switch_frequency(5.5, **WITH_ELECTRODES).item()], rel=5e-3
    )
    bounded = edited("diode", "0 = v - w - R_e * i", "0 = v - V_th * tanh(w / V_th) / 2")
    with pytest.warns(devsim.DevsimWarning):
        table = devsim.sweep(
            bounded.replace(V_T=1, dt="0.1 us"), {"drive": [0.1, 40]}, duration=50e-6, backend="gpu"
        )
    assert table.regime.tolist() == ["silent", "failed"] and "unknowns" in table.note[1]
