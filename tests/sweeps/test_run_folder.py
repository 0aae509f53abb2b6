import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from devsim.report.layout import draw
from devsim.report.sweep_figures import sweep_views
from devsim.report.thinning import thinned
from devsim.runs.folder import RunFolder
from tests.support import switch_frequency

SWEEP = ["sweep", "vo2_switch", "--vary", "drive=5V:6V:96", "--duration", "1ms", "--out", "run"]


def zero_the_end(path):
    path.write_bytes(path.read_bytes()[:-40] + bytes(40))


def interrupt(cli, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(RunFolder, "write_table", full)
        assert cli(*SWEEP)[0] == 2


def check(table):
    assert len(table) == 96
    assert table.frequency.tolist() == pytest.approx(switch_frequency(table.drive), rel=1e-4)


def test_zeroed_parts_are_solved_again(cli, monkeypatch):
    interrupt(cli, monkeypatch)
    zero_the_end(Path("run/parts/2-4.npy"))
    Path("run/checksums/parts/8-10.npy.sha256").unlink()
    code, _, err = cli(*SWEEP, "--resume")
    assert code == 0 and "2-4.npy: it or its checksum is damaged" in err and "for 1 more" in err
    check(pd.read_parquet("run/sweep.parquet"))
    assert [path.name for path in Path("run/checksums").iterdir()] == ["sweep.parquet.sha256"]


def test_parts_without_checksums_are_kept_in_a_folder_that_never_had_any(cli, monkeypatch):
    interrupt(cli, monkeypatch)
    shutil.rmtree("run/checksums")
    record = json.loads(Path("run/run.json").read_text())
    del record["checksums"]
    record["settings"]["grid"] = "as another machine rounds it"
    Path("run/run.json").write_text(json.dumps(record))
    monkeypatch.setattr("devsim.sweeps.solve.solve_points", None)
    code, _, err = cli(*SWEEP, "--resume")
    assert code == 0 and "without checksums" in err
    check(pd.read_parquet("run/sweep.parquet"))


def test_a_damaged_table_is_made_again(cli):
    arguments = [*SWEEP, "--table", "csv"]
    assert cli(*arguments)[0] == 0 and "damaged" not in cli(*arguments, "--resume")[2]
    table = Path("run/sweep.csv")
    table.write_text(table.read_text().replace("30200", "30300"))
    assert "sweep.csv: it or its checksum is damaged" in cli(*arguments, "--resume")[2]
    check(pd.read_csv(table))


def test_a_long_list_is_outlined_in_the_record_and_still_compared(cli):
    def sweep(values, *more):
        listed = ",".join(map(str, values))
        return cli("sweep", "vo2_switch", f"--vary=drive={listed}", "--duration=0.2ms", "--out=run", *more)

    values = np.linspace(2, 12, 3000)
    assert sweep(values)[0] == 0 and Path("run/run.json").stat().st_size < 10_000
    assert sweep(values, "--resume")[0] == 0
    values[7] += 1e-3
    assert "settings.vary differs" in sweep(values, "--resume")[2]


@given(st.integers(0, 1000), st.booleans())
def test_thinning_keeps_the_extremes_and_the_edges(seed, geometric):
    random = np.random.default_rng(seed)
    x = (np.geomspace if geometric else np.linspace)(1, 1000, 50_000)
    y = random.normal(size=len(x))
    for start in range(random.integers(1, 5000), len(x), 5000):
        y[start : start + random.choice([1, 2, 30, 4000])] = np.nan
    kept, edges = thinned(x, y), np.flatnonzero(np.diff(np.isnan(y)))
    assert len(kept) < 2100 and {0, len(x) - 1, np.nanargmin(y), np.nanargmax(y)} <= set(kept)
    assert {*edges, *(edges + 1)} <= set(kept)


@pytest.mark.parametrize("samples", [1, pytest.param(2, marks=pytest.mark.long)])
def test_the_figure_of_very_many_noisy_values_is_small(tmp_path, samples):
    random, drive = np.random.default_rng(0), np.linspace(2, 12, 500_000 // samples).repeat(samples)
    regime = np.where(random.random(len(drive)) < 0.7, "oscillating", "silent")
    figures = {name: random.random(len(drive)) for name in ("frequency", "amplitude", "energy_per_spike")}
    table = pd.DataFrame(
        {"drive": drive, "regime": regime} | figures | ({"sample": 0} if samples > 1 else {})
    )
    units = {"drive": "V", "frequency": "Hz", "amplitude": "V", "energy_per_spike": "J"}
    draw(sweep_views(table, {"axes": ["drive"], "units": units})["curves"]).savefig(tmp_path / "a.svg")
    assert (tmp_path / "a.svg").stat().st_size < 1e6
