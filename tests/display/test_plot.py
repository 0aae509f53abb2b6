"""`devsim.plot`: what is drawn is the result, and stays true when a user restyles it."""

import re
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

import devsim
from devsim import DevsimError
from devsim.config.units import parse_quantity
from tests.report.legibility import drawn_texts, faults

STORED = Path(__file__).parents[1] / "compatibility/format1_devices"
SWITCH = {"R_off": 1e5, "R_on": 1e3, "V_th": 2, "V_hold": 1}


@pytest.fixture(scope="module")
def wave():
    return devsim.simulate("ideal_switch", "6 V", "300 us", parameters=SWITCH | {"R_s": 2e4, "C_m": 1e-9})


@pytest.fixture(scope="module")
def loop():
    return devsim.iv("ideal_switch", range="0V:3V:31", loop=True, parameters=SWITCH)


@pytest.fixture(scope="module")
def devices():
    return devsim.sweep("vo2_switch", drive="5 V", duration="500 us", samples=200, spread={"V_th": "5%"})


def ticks_in_si(figure, axis, unit):
    """Read the ticks as a reader would: by the unit in the label, or else by their own."""
    shown, stated = drawn_texts(figure), re.search(r"\((.+)\)$", axis.get_label_text().replace("\n", " "))
    places, values = [], []
    for place, label in zip(axis.get_majorticklocs(), axis.get_majorticklabels(), strict=True):
        if label in shown:
            text = label.get_text().replace("−", "-")
            places.append(place)
            values.append(parse_quantity(f"{text} {stated[1]}" if stated else text, unit))
    assert len(places) >= 2
    return places, values


def test_a_simulation_is_drawn_in_si(wave):
    top, bottom = wave.plot().axes
    np.testing.assert_array_equal(top.lines[0].get_xydata().T, [wave.traces["time"], wave.traces["v"]])
    assert (top.get_ylabel(), bottom.get_ylabel(), bottom.get_xlabel()) == (
        "v (V)",
        "current (mA)",
        "time (µs)",
    )


def test_the_limit_cycle_of_a_switch_lies_on_its_two_resistances(wave):
    volts, amperes = wave.plot(view="phase_portrait").axes[0].lines[-1].get_data()
    assert set((volts / amperes).round()) == {1e3, 1e5}
    assert (volts.min(), volts.max()) == pytest.approx((1, 2))


def test_the_phase_portrait_of_a_lone_state_is_its_rate():
    profile = devsim.load_profile(STORED.parent / "format1/profile.yaml")  # 100 kohm and 1 nF
    volts, rate = (
        devsim.simulate(profile, "9 uA", "300 us").plot(view="phase_portrait").axes[0].lines[-1].get_data()
    )
    drawn = np.isfinite(rate)
    assert drawn.mean() > 0.9
    np.testing.assert_allclose(rate[drawn], (0.9 - volts[drawn]) / 1e-4, rtol=0.01)


def test_the_histogram_counts_every_interval():
    noisy = devsim.simulate("vo2_switch", "5 V", "2 ms", noise="0.5 V", noise_interval="1 us", tolerance=1e-6)
    counts, edges, _ = noisy.plot(view="intervals").axes[0].patches[0].get_data()
    intervals = np.diff(noisy.spike_times)
    assert counts.sum() == len(intervals) and np.count_nonzero(counts) > 4
    assert np.average(edges[1:] + edges[:-1], weights=counts) / 2 == pytest.approx(intervals.mean(), rel=0.02)


def test_a_distribution_is_over_all_devices_and_not_only_those_that_oscillate(devices):
    frequency, share = devsim.plot(devices, view="distributions.frequency").axes[0].lines[0].get_data()
    going = devices.frequency[devices.regime == "oscillating"]
    assert 0.5 < share[-1] < 0.95
    np.testing.assert_allclose(share[1:], [(going <= each).sum() / 200 for each in frequency[1:]])


def test_a_loop_rises_on_the_off_branch_and_falls_on_the_on_branch(loop):
    rising, falling = (np.array(line.get_data()) for line in devsim.plot(loop).axes[0].lines[:2])
    assert np.interp(1.5, *rising) == pytest.approx(1.5e-5) and np.interp(1.5, *falling[:, ::-1]) == 1.5e-3


def test_selected_rows_are_drawn_alone(loop):
    [ax] = devsim.plot(loop[:15], view="iv.linear").axes
    assert ax.dataLim.x1 == pytest.approx(1.4)


def test_selected_columns_are_drawn_as_any_table(loop):
    assert len(devsim.plot(loop[["voltage", "current"]]).axes[0].lines[0].get_xdata()) == 61


def test_a_map_names_the_value_at_which_a_third_axis_is_held():
    vary = {"drive": "4V:7V:3", "R_s": "30k:50k:2", "C_m": "1n:3n:3"}
    table = devsim.sweep("vo2_switch", vary=vary, duration="500 us")
    assert devsim.plot(table, Figure().subplots()).axes[0].get_title() == "C_m = 2 nF"


@pytest.mark.parametrize("names", [["W" * 14, "M" * 30, "a", "W" * 9, "b"], ["x" * 32, "a", "y" * 32, "b"]])
def test_a_legend_of_long_names_stays_on_the_page(names):
    table = pd.DataFrame({"voltage (V)": [1, 2]} | {f"I {name} (A)": [1, 2] for name in names})
    table.attrs["roles"] = dict.fromkeys(table.columns[1:], "current")
    figure = devsim.plot(table, view="iv.linear", width="89mm")
    assert len(figure.legends[0].texts) == len(names) and not faults(figure)


def test_a_result_and_its_folder_give_the_same_figure(tmp_path):
    fit = devsim.fit("ideal_switch", STORED / "loops/A_1.csv")
    keys = {"format": 1, "kind": "fit", "profile": "ideal_switch", "data": str(STORED / "loops/A_1.csv")}
    run = devsim.run(keys, out=tmp_path / "run")
    first, *others = (
        devsim.plot(each, view="fit").axes[0].lines for each in (fit, run, run.folder, dict(run))
    )
    for lines in others:
        for a, b in zip(first, lines, strict=True):
            np.testing.assert_allclose(a.get_xydata(), b.get_xydata())
    np.testing.assert_allclose(first[0].get_ydata(), devsim.read(STORED / "loops/A_1.csv").iloc[:, 1])


@pytest.mark.parametrize("name", ["ideal_switch", "ideal_lif", "reram_synapse", "coupled_pair"])
@pytest.mark.parametrize("view", [None, "schematic"])
def test_a_profile_has_a_curve_and_a_schematic(name, view):
    figure = devsim.load_profile(name).plot(view=view, width="120 mm")
    assert figure.axes[0].has_data() and not faults(figure)


def test_a_file_is_drawn_from_its_path_or_its_table():
    path = STORED / "loops/A_1.csv"
    for each in (path, str(path), devsim.read(path), pd.read_csv(path, comment="#")):
        assert devsim.plot(each).axes[0].get_ylabel() == "current (mA)"


def test_a_users_axes_get_the_drawing_and_nothing_else_changes(wave, loop):
    figure, before = Figure(figsize=(6, 2)), dict(matplotlib.rcParams)
    left, middle, right, spare = figure.subplots(1, 4)
    assert wave.plot(left) is figure and devsim.plot(loop, np.array([middle, right, spare])) is figure
    assert left.get_ylabel() == "v (V)" and right.get_yscale() == "log" and not spare.has_data()
    assert (
        len(figure.axes) == 4 and tuple(figure.get_size_inches()) == (6, 2) and matplotlib.rcParams == before
    )


def test_two_results_in_one_axes_differ_in_colour_and_share_true_ticks(wave):
    ax = Figure().subplots()
    wave.plot(ax)
    devsim.simulate(wave.profile, "7 V", "3 ms").plot(ax)
    assert ax.lines[0].get_color() != ax.lines[1].get_color()
    np.testing.assert_allclose(*ticks_in_si(ax.figure, ax.xaxis, "s"))


@pytest.mark.parametrize("label", ["I (A)", "$I_d$ (mA)", "I (uA)", "the current", ""])
def test_ticks_stay_true_under_a_new_label_and_new_limits(loop, label):
    [ax] = devsim.plot(loop, view="iv.linear").axes
    ax.set(ylabel=label, ylim=(0, 4e-5))
    np.testing.assert_allclose(*ticks_in_si(ax.figure, ax.yaxis, "A"))


@settings(max_examples=12)
@given(st.integers(-14, 5), st.floats(-1e3, 1e3), st.floats(1, 10))
def test_ticks_are_true_and_legible_at_any_scale(power, offset, span):
    values = 10.0**power * (offset + span * np.linspace(0, 1, 5))
    table = pd.DataFrame({"voltage (V)": values, "current (A)": values})
    figure = devsim.plot(table, view="iv.linear", width="60mm")
    for axis, unit in ((figure.axes[0].xaxis, "V"), (figure.axes[0].yaxis, "A")):
        np.testing.assert_allclose(*ticks_in_si(figure, axis, unit), atol=1e-3 * span * 10.0**power, rtol=0)
    assert not faults(figure)


def test_pyplot_holds_a_figure_only_once_it_is_shown(wave, monkeypatch):
    from matplotlib import pyplot

    pyplot.close("all")
    shown = []
    monkeypatch.setattr(pyplot, "show", lambda: shown.append(pyplot.gcf()))
    figure = wave.plot()
    assert not pyplot.get_fignums()
    figure.show()
    assert shown == [figure] and figure.axes[0].has_data()
    pyplot.close("all")


def test_a_users_dollars_stay_text(tmp_path):
    name = r"cost $\notmath$ <b>"
    devsim.plot(pd.DataFrame({name: [1, 2, 3]})).savefig(tmp_path / "a.svg")
    assert r"cost $\notmath$ &lt;b&gt;" in (tmp_path / "a.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda wave, loop: devsim.plot(3), "got 3. Pass what read"),
        (lambda wave, loop: devsim.plot("vo2_swich"), "Did you mean 'vo2_switch'"),
        (lambda wave, loop: devsim.plot(STORED), "run.json: no such file"),
        (lambda wave, loop: devsim.plot(loop[:0]), "the table is empty"),
        (lambda wave, loop: wave.plot(view="phase_portrat"), "Did you mean 'phase_portrait'"),
        (lambda wave, loop: wave.plot(view="waveforms.x"), "waveforms.current"),
        (lambda wave, loop: wave.plot("intervals"), "write view='intervals'"),
        (lambda wave, loop: wave.plot(width=89), "width: got 89. .*89mm"),
        (lambda wave, loop: wave.plot(Figure().subplots(), width="89mm"), "ax and width"),
    ],
)
def test_bad_input_says_what_to_write(wave, loop, call, message):
    with pytest.raises(DevsimError, match=message):
        call(wave, loop)
