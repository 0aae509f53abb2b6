"""How results show themselves, in a notebook and at a prompt."""

import re
import shutil
from pathlib import Path

import pytest

import devsim
from devsim.experiment.api import Run

STORED = Path(__file__).parents[1] / "compatibility"
LOOPS = STORED / "format1_devices/loops"


def test_a_profile_shows_its_equations_values_and_source_as_text():
    document = devsim.load_profile("vo2_switch").to_dict() | {"name": "<i>mine", "source": "<script>a & b"}
    html = devsim.load_profile(document)._repr_html_()
    assert "<mfrac>" in html and "V_th" in html and "1.2 V" in html
    assert "&lt;script&gt;a &amp; b" in html and "&lt;i&gt;mine" in html and "<script" not in html


def test_two_divisions_share_one_bar():
    document = devsim.load_profile("ideal_switch").to_dict()
    document["model"]["equations"] = ["i = v * R_on / R_off / (R_on + R_off)"]
    html = devsim.load_profile(document)._repr_html_()
    assert html.count("<mfrac>") == 1 and "i=v⋅RonRoff⋅(Ron+Roff)" in re.sub("<.*?>", "", html)


def test_the_repr_of_a_large_circuit_is_short():
    text = repr(devsim.load_profile("thermal_lattice"))
    assert len(text) < 500 and text.endswith(" more)")


def test_a_simulation():
    found = devsim.simulate(STORED / "format1/profile.yaml", "20 uA", "2 ms")  # 100 us ln 2 + 20 us a cycle
    assert repr(found) == "Simulation(stored: oscillating at 11.2 kHz, 22 spikes in 2 ms, 1 V peak to peak)"
    assert "11.196 kHz" in (html := found._repr_html_()) and "data:image/png" in html and "intervals" in html


def test_a_fit():
    fit = devsim.fit("ideal_switch", LOOPS / "A_1.csv")
    assert (
        repr(fit).startswith("Fit(ideal_switch_fit: good, error 0.")
        and "kohm" in repr(fit)
        and len(repr(fit)) < 200
    )
    assert repr(fit["R_on"]) == f"Estimate({fit['R_on']})"
    assert "95 % interval" in (html := fit._repr_html_()) and "data:image/png" in html


def test_a_bare_devices_proposed_drive_is_in_volts():
    fit = devsim.fit("ideal_switch", LOOPS / "A_1.csv")
    assert fit.profile.model.input_unit == "A"  # but the proposed load makes it a voltage
    assert f"<b>{fit.proposal['drive']:.4g} V</b>" in fit._repr_html_()


def test_a_circuit_tells_whether_its_devices_lock():
    found = devsim.simulate("coupled_pair", "14 V", "120 us")
    assert "<td>0.500</td>" in found._repr_html_()


@pytest.mark.long
def test_a_wafer():
    wafer = devsim.fit("ideal_switch", LOOPS, each=True, group=r"(\w)_", processes=1)
    assert "8 of 8 files work" in repr(wafer) and "mV between devices" in repr(wafer.spread["V_th"])
    assert "4 of 4 devices work" in (html := wafer._repr_html_()) and "Between cycles" in html
    assert wafer.plot(view="distributions.V_th").axes[0].lines[0].get_ydata()[-1] == 1


@pytest.mark.parametrize("folder", sorted(STORED.glob("format1*/runs/*")), ids=lambda path: path.name)
def test_a_run_of_each_kind(folder):
    html = Run(folder=str(folder))._repr_html_()
    assert html.count("data:image/png") == 1 and len(html) < 400_000 and "<html" not in html


def test_a_run_whose_folder_has_gone_still_shows_its_numbers(tmp_path):
    run = devsim.run(STORED / "format1_devices/iv.yaml", out=tmp_path / "iv")
    shutil.rmtree(run.folder)
    assert run._repr_html_() is None and repr(run).endswith("threshold 2 V, hold 1 V)")
