"""The explorer without a browser: its curves against closed forms and the fitter, and its sliders' habits."""

import io
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import devsim
from devsim.display.explorer.scale import allows, scale_around
from devsim.physics.model import Parameter
from tests.fitting.synthetic import DEVICE, exact_trace, iv_loop, phase_times

pytestmark = pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")
STATIC = {name: DEVICE[name] for name in ("R_off", "R_on", "V_th", "V_hold")}
TIME = np.linspace(0, 1e-3, 101)


def own_model(equation="dv/dt = (i - v / R) / C", **more):
    units = {"R": {"unit": "ohm"}, "C": {"unit": "F", "above": 0}} | {name: {"unit": "V"} for name in more}
    model = {
        "input": {"i": "A"},
        "parameters": units,
        "states": {"v": {"unit": "V"}},
        "equations": [equation],
    }
    return {"name": "mine", "model": model, "parameters": {"R": "1 kohm", "C": "100 nF", **more}}


def charging(r, c):
    return pd.DataFrame({"time (s)": TIME, "voltage (V)": 1e-3 * r * -np.expm1(-TIME / r / c)})


def loop():
    return iv_loop(DEVICE, np.random.default_rng(0))


def model_lines(explorer):
    return [line.get_xydata() for ax in explorer.figure.axes for line in ax.lines if line.get_animated()]


def shown(explorer):
    return explorer._repr_mimebundle_()[0]["image/png"]


def status(explorer):
    return explorer.children[1].children[0].value


def measurement(kind):
    """Return a profile, a synthetic measurement, and the options that it needs."""
    if kind == "iv":
        return "ideal_switch", loop(), {}
    if kind == "oscillation":
        trace = exact_trace(DEVICE, 6, np.random.default_rng(0), cycles=5)
        return "vo2_switch", trace, {"drive": "6 V", "parameters": {"R_s": "15 kohm"}}
    if kind == "response":
        return own_model(), charging(2e3, 1.5e-7), {"drive": "1 mA"}
    if kind == "frequency":
        drives = np.linspace(3, 10, 12)
        table = {"V (V)": drives, "f (Hz)": [1 / sum(phase_times(DEVICE, drive)) for drive in drives]}
        return devsim.load_profile("vo2_switch").replace(**DEVICE), pd.DataFrame(table), {}
    if kind == "temperature":
        kelvin = np.concatenate([up := np.linspace(306, 369, 40), up[::-1]])
        ohms = 0.1 * np.exp(4000 / kelvin) * (1 + np.tanh(0.4 * (np.repeat([344, 339], 40) - kelvin))) + 90
        return "vo2_thermal", pd.DataFrame({"T (K)": kelvin, "R (ohm)": ohms}), {}
    up, down = (np.expm1(-np.arange(51) / a) / np.expm1(-50 / a) for a in (35, 12))
    return "reram_synapse", pd.DataFrame({"LTP (uS)": 20 + 60 * up, "LTD (uS)": 80 - 60 * down}), {}


@pytest.mark.parametrize("kind", ["iv", "oscillation", "response", "frequency", "temperature", "pulses"])
def test_the_curve_and_error_are_the_fit_s_free_run(kind):
    profile, data, options = measurement(kind)
    explorer = devsim.explore(profile, data, **options)
    fit = explorer.fit(max_steps=10)
    explorer.move(**fit.values)
    assert fit.files[0]["kind"] == kind and not explorer.message
    assert explorer.error == pytest.approx(fit.error, rel=1e-6, abs=1e-9)
    points = fit.to_frame().query("series == series.iloc[0]")
    x, y = model_lines(explorer)[0].T
    assert len(x) > 0.5 * len(points)
    np.testing.assert_allclose(y, points.model[points.x.isin(x)], rtol=1e-6, atol=1e-15)


def test_a_slider_redraws_one_s_own_equations_over_the_measurement():
    explorer = devsim.explore(own_model(), data := charging(2e3, 1.5e-7), drive="1 mA")
    assert list(explorer.sliders) == ["R", "C"] and explorer.error > 0.2
    before = shown(explorer)
    explorer.sliders["R"].value = "2 kohm"
    np.testing.assert_allclose(model_lines(explorer)[0], charging(2e3, 1e-7), rtol=1e-6, atol=1e-12)
    np.testing.assert_allclose(explorer.figure.axes[0].lines[0].get_xydata(), data)
    assert shown(explorer) != before
    explorer.sliders["C"].text.value = "150n"
    assert explorer.error < 1e-6 and explorer.sliders["C"].text.value == "150 nF"
    assert dict(explorer.profile.parameters) == {"R": 2e3, "C": 1.5e-7}


def test_the_picture_holds_the_model_s_line_once_and_a_saved_figure_holds_it_too():
    def dark(png):
        return np.asarray(Image.open(io.BytesIO(png)).convert("L")) < 60

    explorer = devsim.explore(own_model(), charging(1e3, 1e-7), drive="1 mA")
    first, limits = dark(shown(explorer)), explorer.figure.axes[0].get_ylim()
    explorer.move(R=800)
    moved = dark(shown(explorer))
    assert (moved & ~first).sum() > 500 and (first & ~moved).sum() > 500
    assert explorer.figure.axes[0].get_ylim() == limits
    explorer.figure.savefig(saved := io.BytesIO(), format="png", dpi=explorer.figure.dpi)
    assert (dark(saved.getvalue()) & moved & ~first).sum() > 500


def test_the_axes_follow_the_model_but_keep_the_measurement_large():
    explorer = devsim.explore(own_model(), charging(1e3, 1e-7), drive="1 mA")
    explorer.move(R="1.3 kohm")
    assert 1.3 < explorer.figure.axes[0].get_ylim()[1] < 2
    explorer.move(R="1 Mohm", C="1 nF")
    assert explorer.figure.axes[0].get_ylim()[1] < 2


def test_a_failing_solver_gives_a_message_and_the_sliders_go_on():
    runaway = own_model("dv/dt = (i - v / R * (1 - v / V_x)) / C", V_x="100 V")
    for explorer in (
        devsim.explore(runaway, charging(1e3, 1e-7), drive="1 mA"),
        devsim.explore(runaway, drive="1 mA", duration="1 ms"),
    ):
        before = shown(explorer)
        explorer.sliders["V_x"].value = 0.5
        assert explorer.message.startswith("Not drawn") and "Not drawn" in status(explorer)
        assert shown(explorer) == before and explorer.profile.parameters["V_x"] == 100
        explorer.sliders["V_x"].value = 5
        assert not explorer.message and "Solving" not in status(explorer)
        assert model_lines(explorer)[0][-1, 1] == pytest.approx((5 - 5**0.5) / 2, rel=0.01)


def test_a_start_that_fails_can_be_left_if_there_is_a_measurement_to_show():
    runaway = own_model("dv/dt = (i - v / R * (1 - v / V_x)) / C", V_x="0.5 V")
    with pytest.raises(devsim.DevsimError, match="runs away"):
        devsim.explore(runaway, drive="1 mA", duration="1 ms")
    explorer = devsim.explore(runaway, charging(1e3, 1e-7), drive="1 mA")
    assert explorer.message
    explorer.move(V_x=1e6)
    assert not explorer.message and model_lines(explorer)[0][-1, 1] == pytest.approx(1, rel=1e-3)


def test_values_that_the_model_refuses_wait_for_the_other_slider():
    explorer = devsim.explore("ideal_switch", loop())
    explorer.sliders["V_hold"].value = 1.5
    assert "V_hold < V_th" in explorer.message and explorer.profile == devsim.load_profile("ideal_switch")
    explorer.sliders["V_th"].value = 2
    assert not explorer.message and explorer.profile.parameters["V_hold"] == 1.5
    explorer.sliders["R_on"].text.value = "3 V"
    assert "that is a voltage" in explorer.message and explorer.sliders["R_on"].text.value == "2.8 kohm"
    explorer.reset()
    assert not explorer.message and explorer.profile == devsim.load_profile("ideal_switch")


def test_what_a_browser_sends_back_unasked_changes_no_value():
    explorer = devsim.explore("ideal_switch", loop(), parameters={"V_th": 1.23456789})
    for slider in explorer.sliders.values():
        slider.handle.set_state(
            {"value": round(slider.handle.value / slider.handle.step) * slider.handle.step}
        )
    assert explorer.profile.parameters["V_th"] == 1.23456789
    handle = explorer.sliders["V_th"].handle
    handle.set_state({"value": handle.max})
    assert (
        explorer.profile.parameters["V_th"] == explorer.sliders["V_th"].max >= 3
    )  # as far as the sweep goes


def test_the_tuned_profile_says_so_and_drops_what_a_fit_concluded(tmp_path):
    fitted = devsim.fit("ideal_switch", loop()).profile
    explorer = devsim.explore(fitted, loop())
    assert explorer.profile == fitted
    explorer.move(V_th="2.5 V")
    explorer.profile.save(tmp_path / "tuned.yaml")
    tuned = devsim.load_profile(tmp_path / "tuned.yaml")
    assert tuned.parameters == {**fitted.parameters, "V_th": 2.5} and tuned.source.startswith("Tuned by hand")
    assert [tuned.provenance["parameters"][name] for name in ("V_th", "R_on")] == ["tuned", "fitted"]
    assert {"verdict", "proposed_bench"} <= fitted.provenance.keys() - tuned.provenance.keys()
    assert devsim.fit(tuned, loop()).values == pytest.approx(STATIC, rel=0.02)


def test_a_fit_from_the_explorer_keeps_a_known_value_where_its_slider_is():
    explorer = devsim.explore(own_model(), charging(2e3, 1.5e-7), drive="1 mA", parameters={"R": "1.5 kohm"})
    explorer.move(R="2 kohm")
    assert explorer.fit().values == pytest.approx({"C": 1.5e-7}, rel=1e-4, abs=0)


def test_each_file_has_its_own_drive_and_line():
    files = [{"file": charging(k * 1e3, 1e-7 / k), "drive": f"{k} mA"} for k in (1, 2)]
    explorer = devsim.explore(own_model(), files)
    assert explorer.error < 1e-6 and "All files" in repr(explorer)
    assert [line[-1, 1] for line in model_lines(explorer)] == pytest.approx([1, 2], rel=1e-3)


def test_without_data_an_oscillator_shows_its_waveform_and_has_a_slider_for_the_drive():
    explorer = devsim.explore("ideal_switch", parameters=DEVICE)
    explorer.move(drive="8 V", C_m="2 nF", duration="200 us")
    time, voltage = model_lines(explorer)[0].T
    peaks = np.unique(time[voltage > 2 - 1e-9])
    assert np.diff(peaks) == pytest.approx(sum(phase_times(DEVICE | {"C_m": 2e-9}, 8)), rel=1e-5)
    assert explorer.error is None and "oscillating" in repr(explorer)
    assert dict(explorer.profile.parameters) == DEVICE | {"C_m": 2e-9}


def test_without_data_a_bare_device_shows_its_loop():
    explorer = devsim.explore("ideal_switch", parameters=STATIC, range="0V:3V:61", loop=True)
    explorer.move(V_th="2.52 V", V_hold="0.52 V")
    voltage, current = model_lines(explorer)[0].T
    on = voltage > np.where(np.arange(121) <= 60, 2.52, 0.52)
    np.testing.assert_allclose(current, voltage / np.where(on, 1e3, 50e3), atol=1e-12)
    assert "threshold 2.52 V, hold 520 mV" in status(explorer)


def test_a_slider_for_the_bench_gets_an_oscillation_or_says_that_it_does_nothing():
    explorer = devsim.explore("ideal_switch", sliders=["C_m"])
    spikes = (model_lines(explorer)[0][:, 1] > 1.2 - 1e-9).sum()
    explorer.move(C_m=explorer.sliders["C_m"].value / 2)
    assert "oscillating" in repr(explorer) and "depend" not in status(explorer)
    assert (model_lines(explorer)[0][:, 1] > 1.2 - 1e-9).sum() >= 2 * spikes > 0
    assert "does not depend on C_m." in status(devsim.explore("ideal_switch", loop(), ["V_th", "C_m"]))


def test_without_data_a_synapse_shows_its_pulses_and_counts_them_whole():
    explorer = devsim.explore("reram_synapse")
    explorer.sliders["N"].handle.value += 7
    count = explorer.sliders["N"].value
    pulses, conductance = model_lines(explorer)[0].T
    assert count % 1 == 0 and count != 64 and pulses[-1] == 2 * count
    assert conductance[int(count)] == pytest.approx(explorer.profile.parameters["G_max"], rel=1e-9, abs=0)


def test_sliders_are_chosen_by_name_pattern_and_range():
    pair = devsim.explore(
        "coupled_pair", sliders={"X2.V_*": None, "C_c": "1pF:1nF"}, drive=5, duration="50us"
    )
    assert list(pair.sliders) == ["X2.V_th", "X2.V_hold", "C_c"]
    slider = pair.sliders["C_c"]
    slider.handle.value = slider.handle.max // 2
    assert (slider.min, slider.max, slider.value) == pytest.approx((1e-12, 1e-9, 31.6e-12), rel=0.01, abs=0)
    slider.value = "5 nF"
    assert slider.max > 5e-9 and pair.profile.parameters["C_c"] == 5e-9


@given(
    unit=st.sampled_from(["V", "ohm", "K", "1", "F"]),
    value=st.just(0.0) | st.floats(1e-15, 1e9) | st.floats(-1e9, -1e-15),
    bounds=st.sampled_from([{}, {"above": 0}, {"at_least": 0}, {"above": 0, "below": 1}, {"at_most": 0}]),
)
def test_every_step_of_a_slider_is_allowed_and_they_rise(unit, value, bounds):
    if allows(spec := Parameter(unit, bounds=bounds), value):
        scale = scale_around(spec, value, 1.0)
        values = [scale.value_at(position) for position in range(scale.steps + 1)]
        spec.check(values)
        assert values[0] <= value <= values[-1] and (np.diff(values) >= 0).all() and len(set(values)) > 400


def test_a_file_s_name_stays_text(tmp_path):
    charging(1e3, 1e-7).to_csv(path := tmp_path / "_<img src=x>$\\bad{$.csv", index=False)
    explorer = devsim.explore(own_model(), [path, path], drive="1 mA")
    assert "&lt;img src=x&gt;" in status(explorer) and "<img" not in status(explorer)
    assert sum("$\\bad{$" in text.get_text() for text in explorer.figure.legends[0].get_texts()) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sliders": ["V_thh"]}, "Did you mean 'V_th'"),
        ({"sliders": {"V_th": "2V:3V"}}, "V_th is 1.2 V, outside this range"),
        ({"sliders": {"V_th": "2V:1V"}}, "the lower end first"),
        ({"sliders": {"V_th": "1A:2A"}}, "that is a current"),
        ({"drve": "5 V"}, "Did you mean 'drive'"),
        ({"drive": "5 V"}, "a waveform needs both"),
        ({"duration": "1 ms", "range": "0V:1V:5"}, "Keep one of them"),
        ({"data": loop(), "duration": "1 ms"}, "duration"),
        ({"data": loop(), "sliders": "drive"}, "part of the measurement"),
        ({"data": "absent.csv"}, "absent.csv"),
    ],
)
def test_bad_arguments_are_explained(options, message):
    with pytest.raises(devsim.DevsimError, match=message):
        devsim.explore("ideal_switch", **options)


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    with pytest.raises(devsim.DevsimError, match="'notebook' extra"):
        devsim.explore("ideal_switch")
