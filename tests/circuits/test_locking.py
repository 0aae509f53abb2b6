import json

import numpy as np
import pandas as pd
import pytest
import yaml

import devsim
from tests.circuits.parts import pair

pytestmark = pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")


def free_period(load):
    period = 0
    for device, start, end in ((100.2e3, 1, 1.99), (990, 1.99, 1)):
        total = 1 / load + 1 / device
        period += 300e-12 / total * np.log((14 / load / total - start) / (14 / load / total - end))
    return period


@pytest.mark.parametrize("load", [47.1e3, 52e3, 85e3])
def test_free_oscillators_keep_their_own_frequencies_and_are_not_locked(load):
    devices = devsim.simulate(pair().replace(R_2=load), 14, 1e-4).devices
    assert [each["frequency"] for each in devices.values()] == pytest.approx(
        [1 / free_period(47e3), 1 / free_period(load)]
    )
    assert [each["phase"] for each in devices.values()] == [None, None]


def test_the_phase_counts_from_the_first_device():
    coupled = pair("R_c a b 5k")
    second_late, first_late = (
        devsim.simulate(coupled.replace(**{r: 52e3}), 14, 1e-4).devices for r in ("R_2", "R_1")
    )
    assert second_late["X1"]["phase"] == 0 and second_late["X2"]["phase"] == pytest.approx(0.08003, abs=1e-4)
    assert first_late["X2"]["phase"] == pytest.approx(1 - 0.08003, abs=1e-4)


def test_each_device_has_its_own_regime():
    devices = devsim.simulate(pair().replace(R_1="5k", R_2="1M"), 14, 1e-4).devices
    assert [tuple(each.values()) for each in devices.values()] == [
        ("latched", 0, 1, None),
        ("silent", 0, 0, None),
    ]


def test_the_commands_show_where_a_pair_locks(cli, tmp_path):
    (tmp_path / "pair.yaml").write_text(yaml.safe_dump(pair("R_c a b 5k").to_dict(), sort_keys=False))
    code, out, _ = cli(
        "simulate", "pair.yaml", "--drive", "14V", "--duration", "50us", "--set", "R_2=52k", "--json"
    )
    result = json.loads(out)
    assert code == 0 and result["devices"]["X2"]["frequency"] == pytest.approx(659794.2, rel=1e-5)
    assert "0.080" in (tmp_path / result["report"]).read_text(encoding="utf-8")
    varied = "--vary", "R_2=47k:57k:6", "--vary", "R_c=3k:300k:5:log"
    code, out, _ = cli(
        "sweep", "pair.yaml", "--drive", "14V", "--duration", "300us", *varied, "--json", "--table", "csv"
    )
    result = json.loads(out)
    table = pd.read_csv(tmp_path / result["table"])
    locked = table["X2.phase"].notna().to_numpy().reshape(6, 5)
    assert locked[:4, 0].all() and not locked[2:, -1].any() and result["locked"] == locked.sum()
    assert np.abs(table["X2.frequency"] / table["X1.frequency"] - 1)[locked.ravel()].max() < 1e-3
    assert "Where they lock" in (tmp_path / result["report"]).read_text(encoding="utf-8")
