"""Several models on the same points: `auto` and `compare`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import devsim
from tests.fitting.synthetic import DEVICE, exact_trace, iv_loop

pytestmark = pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")


def resistor(name, law, **units):
    model = {
        "terminals": {"voltage": "v", "current": "i"},
        "parameters": {key: {"unit": unit, "above": 0} for key, unit in units.items()},
        "equations": [f"i = {law}"],
    }
    return devsim.load_profile({"name": name, "model": model, "parameters": dict.fromkeys(units, 1)})


OHMIC = resistor("ohmic", "v / R", R="ohm")
CUBIC = resistor("<b>cubic", "v / R * (1 + (v / V_3)^2)", R="ohm", V_3="V")


def curve(bend, seed=0):
    voltage = np.concatenate([up := np.linspace(0.05, 2, 60), up[::-1]])
    noise = np.random.default_rng(seed).normal(1, 0.01, len(voltage))
    return pd.DataFrame({"V (V)": voltage, "I (A)": voltage / 3e3 * (1 + bend * voltage**2) * noise})


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("bend", "best"), [(0, OHMIC), (0.05, CUBIC)])
def test_a_parameter_wins_only_where_the_data_needs_it(bend, best, seed):
    data = curve(bend, seed)
    fit = devsim.fit(CUBIC if best is OHMIC else OHMIC, data, compare=best)
    first, second = fit.ranking
    assert first["profile"] == best.name and fit.profile.name == f"{best.name}_fit"
    assert first["score"] < second["score"] and first["error"] == fit.error
    current = devsim.iv(fit.profile, voltage=data["V (V)"].to_numpy()).current
    assert fit.error == pytest.approx(np.sqrt(np.mean(np.log(current / data["I (A)"]) ** 2)), rel=0.02)


def test_each_model_takes_the_settings_that_it_knows():
    fit = devsim.fit(OHMIC, curve(0.25), compare=[CUBIC], parameters={"V_3": "2 V"})
    assert fit.values == pytest.approx({"R": 3e3}, rel=0.005) and fit.profile.parameters["V_3"] == 2
    with pytest.raises(devsim.DevsimError, match="none of the models has this parameter. Did you mean 'V_3'"):
        devsim.fit(OHMIC, curve(0), compare=[CUBIC], parameters={"V3": "2 V"})
    with pytest.raises(devsim.DevsimError, match="Name a profile"):
        devsim.fit("auto", curve(0), free="R_s")


def test_the_report_leads_with_the_error_and_overlays_the_models(cli):
    curve(0.25).to_csv("curve.csv", index=False)
    OHMIC.save("ohmic.yaml")
    CUBIC.save("cubic.yaml")
    code, out, _ = cli("fit", "ohmic.yaml", "curve.csv", "--compare", "cubic.yaml", "--out", "fit")
    error = json.loads(Path("fit/run.json").read_text())["results"]["error"]
    words = f"follows the loop to {100 * error:.1f} %"
    page = Path("fit/report.html").read_text("utf-8")
    assert code == 0 and words in out and page.index(words) < page.index("verdict") and "<b>cubic" not in page
    assert Path("fit/figures/ranking_iv.svg").exists()
    other = pd.read_csv("fit/rivals.csv")
    assert set(other.profile) == {"ohmic"} and np.allclose(other.x / other.model, other.x[0] / other.model[0])
    assert devsim.load_profile("fit/profile.yaml").parameters["V_3"] == pytest.approx(2, rel=0.01)


def test_auto_tells_a_fault_of_the_file_once():
    with pytest.raises(devsim.DevsimError, match="could each be the voltage|is known to be the") as caught:
        devsim.fit("auto", curve(0).set_axis(["a", "b"], axis=1).assign(c=np.sin(np.arange(120))))
    assert "\n" not in str(caught.value)


@pytest.mark.long
@pytest.mark.parametrize("kind", ["iv", "oscillation"])
def test_auto_finds_an_ideal_switch_among_the_richer_devices(kind):
    rng = np.random.default_rng(0)
    if kind == "iv":
        fit = devsim.fit("auto", iv_loop(DEVICE, rng))
    else:
        fit = devsim.fit("auto", exact_trace(DEVICE, 6, rng), drive="6 V", parameters={"R_s": 15e3})
    assert fit.ranking[0]["profile"] == "ideal_switch" and len(fit.ranking) > 2
    assert fit.verdict == "good" and fit["V_hold"].value == pytest.approx(0.8, rel=0.03)
    assert "reram_synapse" in fit.unsuited
