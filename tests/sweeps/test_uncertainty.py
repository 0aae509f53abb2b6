"""A fit's covariance goes on into sweeps. All data is synthetic."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import devsim
from devsim.physics.covariance import Covariance
from devsim.physics.spread import drawn_devices
from tests.fitting.synthetic import DEVICE, exact_trace, phase_times

pytestmark = pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")
RUN = {"drive": "5.5 V", "duration": "60 us"}
MATRIX = {"R_off": [0.01, -0.008, 0], "C_m": [-0.008, 0.01, 0], "V_th": [0, 0, 1e-4]}


def uncertain(**changes):
    covariance = {"matrix": MATRIX, "logarithmic": ["R_off", "C_m"]} | changes
    return devsim.load_profile(devsim.load_profile("vo2_switch").to_dict() | {"covariance": covariance})


def fitted(seed, **options):
    trace = exact_trace(DEVICE, 6, np.random.default_rng(seed), cycles=8, samples=1200)
    return devsim.fit("vo2_switch", trace.iloc[:, :2], drive=6, **options)


def test_draws_have_the_covariance_and_repeat():
    table = devsim.sweep(uncertain(), **RUN, samples=3000, uncertainty=True)
    found = np.cov([np.log(table.R_off), np.log(table.C_m), table.V_th * 10])
    assert found == pytest.approx(np.array([[0.01, -0.008, 0], [-0.008, 0.01, 0], [0, 0, 0.01]]), abs=7e-4)
    assert table.R_off.median() == pytest.approx(13.5e3, rel=0.01)
    again, other = (devsim.sweep(uncertain(), **RUN, samples=5, uncertainty=True, seed=s) for s in (0, 1))
    assert again.V_th.tolist() == pytest.approx(table.V_th[:5].tolist(), rel=1e-12)
    assert not np.isin(other.V_th, table.V_th).any()


@given(st.floats(1e-3, 1), st.floats(-1, 1), st.integers(0, 1000))
def test_draws_keep_to_bounds_and_requirements(error, correlation, seed):
    profile = devsim.load_profile("vo2_switch")
    matrix = error**2 * np.array([[1, correlation], [correlation, 1]])
    covariance = Covariance.of(["V_th", "V_hold"], matrix, bounds={"V_th": (-np.inf, 1.5)})
    drawn = covariance.draw(profile.model, profile.parameters, seed, 100)
    assert ((drawn["V_hold"] > 0) & (drawn["V_hold"] < drawn["V_th"]) & (drawn["V_th"] <= 1.5)).all()
    assert len(set(drawn["V_th"])) == 100  # drawn again, and not piled up on the bound


def test_what_is_set_or_varied_is_not_drawn_and_the_rest_keep_their_errors():
    for options in ({"parameters": {"C_m": "2 nF"}}, {"vary": {"C_m": [2e-9]}}):
        table = devsim.sweep(uncertain(), **RUN, samples=1000, uncertainty=True, **options)
        assert table.attrs["summary"]["drawn"] == ["R_off", "V_th"]
        assert np.log(table.R_off).std() == pytest.approx(0.1, rel=0.08)  # given C_m, it would be 0.06


def test_the_profiles_spread_gives_way_but_a_stated_one_is_added():
    profile = uncertain().replace(V_hold={"spread": "5 %"}, V_th={"spread": "5 %"})
    assert "V_hold" not in devsim.sweep(profile, **RUN, samples=2, uncertainty=True)
    table = devsim.sweep(profile, **RUN, samples=1000, uncertainty=True, spread={"V_th": 0.01})
    assert table.V_th.std() == pytest.approx(np.hypot(0.01, 0.012), rel=0.08)


@pytest.mark.parametrize(
    ("profile", "options", "message"),
    [
        (lambda: "vo2_switch", {"samples": 5}, "has no covariance"),
        (uncertain, {"vary": {"R_s": [4e4]}}, "Give samples"),
        (
            lambda: uncertain().replace(R_off=2e4, C_m=1e-9),
            {"samples": 5, "vary": {"V_th": [1]}},
            "none is left",
        ),
        (lambda: uncertain(matrix={"R_off": [1, 2], "C_m": [2, 1]}), {}, "negative eigenvalues"),
        (lambda: uncertain(matrix={"R_off": [1], "C_m": [0, 1]}), {}, "2 numbers"),
        (lambda: uncertain(matrix={"R_of": [1]}), {}, "Did you mean 'R_off'"),
        (lambda: uncertain(bounds={"V_th": [5, 6]}), {"samples": 5}, "hardly any"),
    ],
)
def test_refusals(profile, options, message):
    with pytest.raises(devsim.DevsimError, match=message):
        devsim.sweep(profile(), **RUN, uncertainty=True, **options)


@pytest.mark.long
def test_a_fit_keeps_its_intervals_through_the_file_and_the_report_draws_bands(cli):
    fit = fitted(0, parameters={"R_s": 15e3})
    fit.profile.save("fit.yaml")
    covariance = devsim.load_profile("fit.yaml").covariance
    assert covariance == fit.profile.covariance and set(covariance.matrix) == set(fit.values)
    for k, (name, row) in enumerate(covariance.matrix.items()):
        value, high = map(
            np.log if name in covariance.logarithmic else float, (fit[name].value, fit[name].high)
        )
        assert 1.96 * row[k] ** 0.5 == pytest.approx(high - value, rel=1e-3)
    command = ["sweep", "fit.yaml", "--duration", "200us", "--samples", 20, "--uncertainty"]
    code, out, err = cli(*command, "--vary", "drive=4V:8V:3", "--out", "bands", "--json")
    assert code == 0, err
    assert json.loads(out)["uncertainty"]["held"] == [] and Path("bands/figures/bands.svg").is_file()
    assert "95 % interval" in cli(*command, "--drive", "6V")[1]


def test_of_values_that_only_a_product_fixes_one_is_held_and_the_band_is_still_right():
    bands = []
    for options in ({}, {"parameters": {"R_s": 15e3}}):
        profile = fitted(1, **options).profile
        summary = devsim.sweep(profile, drive=6, duration=2e-4, samples=500, uncertainty=True).attrs[
            "summary"
        ]
        band = summary["uncertainty"]["intervals"]["frequency"]
        bands.append(band["high"] - band["low"])
        assert len(summary["uncertainty"]["held"]) == (not options)
        assert any("undetermined" in warning for warning in summary["warnings"]) == (not options)
    assert bands[0] == pytest.approx(bands[1], rel=0.2)


@pytest.mark.long
def test_bands_hold_the_true_frequency_at_drives_that_were_not_measured():
    drives, inside = [4.0, 9.0], []
    truth = [1 / sum(phase_times(DEVICE, drive)) for drive in drives]
    for seed in range(60):
        profile = fitted(seed, parameters={"R_s": 15e3}).profile
        table = devsim.sweep(
            profile, {"drive": drives}, duration=1e-4, samples=200, uncertainty=True, seed=seed
        )
        by_drive = table.groupby("drive").frequency
        inside.append((by_drive.quantile(0.025) < truth) & (truth < by_drive.quantile(0.975)))
    print("coverage", np.mean(inside, 0))
    assert 0.87 <= np.mean(inside) < 1


@pytest.mark.long
def test_a_correlated_spread_is_drawn_so_in_sweeps_and_layers():
    spread = devsim.load_profile("vo2_switch").replace(R_off={"spread": 0.1}, V_th={"spread": 0.05})
    profile = devsim.load_profile(spread.to_dict() | {"correlations": {"R_off": {"V_th": -0.9}}})
    assert devsim.load_profile(profile.to_dict()) == profile != spread
    swept = devsim.sweep(profile, **RUN, samples=2000)
    layer = devsim.Neurons(profile, 2000, seed=0).physical_values()
    alone = drawn_devices(spread.model, spread.parameters, spread.spread, 0, (2000,))
    for drawn, expected in ((swept, -0.9), (layer, -0.9), (alone, 0)):
        r_off, v_th = (np.asarray(drawn[name]) for name in ("R_off", "V_th"))
        assert np.corrcoef(r_off, v_th)[0, 1] == pytest.approx(expected, abs=0.05)
        assert v_th.std() / v_th.mean() == pytest.approx(0.05, rel=0.06)
    contradictory = {"R_off": {"V_th": 0.9, "C_m": 0.9}, "V_th": {"C_m": -0.9}}
    with pytest.raises(devsim.DevsimError, match="contradict"):
        devsim.load_profile(spread.to_dict() | {"correlations": contradictory})
