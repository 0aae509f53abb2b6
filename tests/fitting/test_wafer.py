"""Many files, each fitted alone. All wafers are synthetic."""

import json
import os
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import devsim
from devsim.fitting.wafer import each as each_module
from devsim.fitting.wafer.variance import components, correlations_of
from devsim.sweeps.processes import Processes
from tests.fitting.synthetic import DEVICE, iv_loop

pytestmark = pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")
EACH = ("fit", "ideal_switch", "wafer", "--each", "--group", r"dev(\d+)", "--processes", 1)


def write_wafer(folder, devices, cycles, **loop):
    """Return each file's true threshold, as [device, cycle]. R_off rises with a device's threshold."""
    rng, folder = np.random.default_rng(3), Path(folder)
    folder.mkdir()
    z = rng.normal(size=(devices, 1))
    thresholds = 2 + 0.2 * z + 0.06 * rng.normal(size=(devices, cycles))
    for (device, cycle), threshold in np.ndenumerate(thresholds):
        values = DEVICE | {"V_th": threshold, "R_off": 50e3 * (1 + 0.1 * z[device, 0])}
        iv_loop(values, rng, **loop).to_csv(folder / f"dev{device:02}_{cycle}.csv", index=False)
    return thresholds


def test_components_equal_the_textbooks_mean_squares():
    values = np.array([[1.0, 2, 3], [5, 7, 9], [2, 2, 5]])
    within, between = values.var(1, ddof=1).mean(), 3 * values.mean(1).var(ddof=1)
    series, devices = pd.Series(values.ravel()), pd.Series(list("aaabbbccc"))
    found = components(series, devices, 0 * series + 0.5, "V")
    assert (found.devices**2, found.cycles**2) == pytest.approx(((between - within) / 3, within - 0.25))
    alone = components(series, pd.Series(range(9)), 0 * series + 0.5, "V")
    assert alone.cycles is None and alone.devices**2 == pytest.approx(values.var(ddof=1) - 0.25)
    assert components(series, 0 * series, 0 * series, "V").devices is None
    same = components(0 * series + 0.1 + 1e-17 * series, devices, 0 * series, "V")
    assert (same.devices, same.cycles) == (0, 0)


@pytest.mark.parametrize("between", [0, 0.5])
def test_components_are_unbiased_with_unequal_numbers_of_cycles(between):
    rng = np.random.default_rng(0)
    devices = np.repeat(np.arange(5000), rng.integers(1, 5, 5000))
    values = pd.Series(
        between * rng.normal(size=5000)[devices] + rng.normal(0, np.hypot(1, 0.4), len(devices))
    )
    found = components(values, pd.Series(devices), 0 * values + 0.4, "V")
    assert (found.devices**2, found.cycles**2) == pytest.approx((between**2, 1), abs=0.05)


@given(st.integers(0, 10_000), st.integers(1, 12), st.floats(0, 0.6))
def test_correlations_can_always_be_drawn_from(seed, devices, gaps):
    rng = np.random.default_rng(seed)
    means = pd.DataFrame(rng.normal(size=(devices, 5))).mask(rng.random((devices, 5)) < gaps)
    found = correlations_of(means).to_numpy()
    assert np.diag(found) == pytest.approx(1) and np.linalg.eigvalsh(found)[0] > -1e-9


@pytest.mark.long
def test_both_spreads_are_found_and_take_effect_in_sweeps_and_layers(tmp_path):
    truth = write_wafer(tmp_path / "wafer", 6, 3)
    cycles = truth.var(1, ddof=1).mean() ** 0.5
    devices = (truth.mean(1).var(ddof=1) - cycles**2 / 3) ** 0.5
    wafer = devsim.fit("ideal_switch", tmp_path / "wafer", each=True, group=r"dev(\d+)", processes=1)
    assert wafer.to_frame().threshold.to_numpy() == pytest.approx(truth.ravel(), abs=0.021)
    for name in ("threshold", "V_th"):
        assert (wafer.spread[name].devices, wafer.spread[name].cycles) == pytest.approx(
            (devices, cycles), rel=0.12
        )
    assert wafer.spread["R_on"].devices < 0.01 * DEVICE["R_on"]  # the control: it has none

    profile = wafer.profile.replace(R_s="15 kohm", C_m="1 nF")
    drawn = devsim.sweep(profile, drive="6 V", duration="100 us", samples=1000)
    assert drawn.V_th.std() == pytest.approx(devices, rel=0.12) and drawn.V_th.corr(drawn.R_off) > 0.9
    layer = devsim.Neurons(profile, 1000, seed=0)
    assert float(layer.physical_values()["V_th"].std()) == pytest.approx(devices, rel=0.12)
    assert layer.profile.threshold_noise == pytest.approx(cycles / truth.mean(), rel=0.12)
    of_the_mean = devsim.sweep(profile, drive="6 V", duration="100 us", samples=300, uncertainty=True)
    assert devices / 6**0.5 < of_the_mean.V_th.std() < 1.6 * devices / 6**0.5


@pytest.mark.long
def test_bad_files_become_rows_and_what_is_undetermined_is_no_spread(cli):
    write_wafer("wafer", 2, 2, limit=5e-4, measured=False)  # so R_on is only bounded
    iv_loop(DEVICE | {"V_th": 9, "V_hold": 8}, np.random.default_rng(0)).to_csv(
        "wafer/dev07_0.csv", index=False
    )
    Path("wafer/dev01_10.csv").write_bytes(b"")
    Path("wafer/=<b>notes.txt").write_text("Measured on Monday.\n")
    Path("wafer/.hidden").write_text("")
    code, out, err = cli(*EACH, "--out", "wafer/out", "--json")
    assert code == 0, err
    result, table = json.loads(out), pd.read_csv("wafer/out/fits.csv", dtype={"group": str})
    assert list(table)[:8] == ["file", "group", "verdict", "error", "threshold", "hold", "note", "R_off"]
    assert list(table.file[3:6]) == ["dev01_0.csv", "dev01_1.csv", "dev01_10.csv"]
    bad = table[table.status != "working"]
    assert list(bad.file) == ["'=<b>notes.txt", "dev01_10.csv", "dev07_0.csv"]
    assert bad.note.notna().all() and bad.verdict.isna().all() and bad.V_th.isna().all()
    assert result["devices"] == {"count": 3, "working": 2} and result["counts"]["unreadable"] == 2
    profile = devsim.load_profile("wafer/out/profile.yaml")
    assert "R_on" in result["undetermined"] and "R_on" not in {*result["spread"], *profile.spread}
    assert "R_on" in profile.covariance.held and "V_th" in profile.spread
    page = Path("wafer/out/report.html").read_text()
    assert "2 of 3 devices work" in page and "&lt;b&gt;notes" in page


@pytest.mark.long
def test_a_run_resumes_and_does_only_what_is_missing_or_damaged(cli, monkeypatch):
    write_wafer("wafer", 2, 2)
    fit_alone, calls = each_module.fit_alone, []

    def interrupted(settings, start, file, nearby=False):
        calls.append(file.position)
        if len(calls) == 6:  # after two pilots and three files
            raise KeyboardInterrupt
        return fit_alone(settings, start, file, nearby)

    monkeypatch.setattr(each_module, "fit_alone", interrupted)
    assert cli(*EACH, "--out", "out")[0] and "--resume" in cli(*EACH, "--out", "out")[2]
    assert "settings.max_steps differs" in cli(*EACH, "--out", "out", "--resume", "--max-steps", 9)[2]
    part = Path("out/parts/fit/1.json")
    part.write_text(part.read_text().replace("2", "3"))
    assert cli(*EACH, "--out", "out", "--resume")[0] == 0 and calls[6:8] == [1, 3]
    files = sorted(Path("wafer").iterdir())
    whole = devsim.fit("ideal_switch", files, each=True, group=r"dev(\d+)", processes=1)
    assert devsim.load_profile("out/profile.yaml") == whole.profile
    Path("wafer/dev00_0.csv").write_text("changed")
    assert "dev00_0.csv differs" in cli(*EACH, "--out", "out", "--resume")[2]


@pytest.mark.long
def test_processes_and_a_cluster_give_what_one_process_does(tmp_path, cluster):
    write_wafer(tmp_path / "wafer", 2, 1)
    alone, *others = (
        devsim.fit("ideal_switch", tmp_path / "wafer", each=True, **where).to_frame()
        for where in ({"processes": 1}, {"processes": 2}, {"scheduler": cluster[0]})
    )
    for other in others:
        pd.testing.assert_frame_equal(alone, other)


@pytest.mark.long
def test_a_job_that_ends_its_process_is_lost_alone():
    jobs = ["__import__('os').getpid()", "__import__('os')._exit(1)", "print('noise')", "2"]
    with closing(Processes(2)) as pool:
        found = dict(pool.map(eval, jobs, lost=lambda job: "lost"))
        with pytest.raises(ValueError, match="invalid literal"):
            list(pool.map(int, ["1", "x"], lost=str))
    assert found[jobs[0]] != os.getpid() and [found[job] for job in jobs[1:]] == ["lost", None, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["wafer"], "Add --each"),
        (["wafer/dev00_0.csv", "--group", "(a)"], "Add --each"),
        (["wafer/dev00_0.csv", "--resume"], "keeps no parts"),
        (["wafer", "--each", "--group", "dev"], "in parentheses"),
        (["wafer", "--each", "--group", "dev(["], "regular expression"),
        (["wafer", "--each", "--group", "(chip)"], "dev00_0.csv"),
        (["wafer", "--each", "--hold-out", "wafer/dev00_0.csv"], "fitted alone"),
        (["waffer", "--each"], "no file or folder"),
        (["empty", "--each"], "holds measurements"),
        (["wafer", "--each", "--free", "V_t"], "Did you mean 'V_th'"),
    ],
)
def test_refusals_leave_no_folder(cli, arguments, message):
    write_wafer("wafer", 1, 1)
    Path("empty").mkdir()
    code, _, err = cli("fit", "ideal_switch", *arguments, "--out", "out")
    assert code == 2 and message in err and not Path("out").exists()
