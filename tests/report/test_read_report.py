"""`devsim read --report`."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from devsim import DevsimError
from devsim.cli.app import app
from devsim.instruments.reader import table_of
from devsim.report.column_figures import column_views
from devsim.report.layout import draw


def drawn(**columns):
    views, _ = column_views(table_of(pd.DataFrame(columns), "synthetic"))
    return {name: draw(view) for name, view in views.items()}


def read(*arguments):
    return CliRunner().invoke(app, ["read", *map(str, arguments)], catch_exceptions=False)


def test_the_page_says_what_was_assumed_and_keeps_text_as_text(tmp_path):
    (path := tmp_path / "<b>.csv").write_text("Voltage,I (mA),<img src=x> $\\frac$\n0,0,5\n1,2,6\n2,4,8\n")
    result = read(path, "--report", page := tmp_path / "a.html", "--out", tmp_path / "si.csv", "--json")
    assert json.loads(result.stdout)["report"] == str(page)
    assert pd.read_csv(tmp_path / "si.csv")["I (A)"].tolist() == [0, 0.002, 0.004]
    html = page.read_text(encoding="utf-8")
    assert "no unit for Voltage" in html and "0 A to 4 mA" in html and html.count("<img") == 2
    assert "&lt;img src=x&gt;" in html and "<b>" not in html


@pytest.mark.parametrize("name", ["taken.html", "a.pdf"])
def test_a_report_needs_a_new_html_file(tmp_path, name):
    (tmp_path / "taken.html").write_text("mine")
    with pytest.raises(DevsimError, match="--report"):
        read(tmp_path / "a.csv", "--report", tmp_path / name)
    assert (tmp_path / "taken.html").read_text() == "mine"


def test_a_long_file_is_thinned_and_keeps_a_lone_spike():
    volts = np.zeros(200_000)
    volts[123_457] = 3
    [ax] = drawn(time_ms=np.arange(len(volts)), voltage=volts)["columns"].axes
    points = ax.lines[0].get_xydata()
    assert len(points) < 5000 and points[points[:, 1].argmax()].tolist() == pytest.approx([123.457, 3])


def test_a_long_loop_is_drawn_as_its_own_points_on_an_axis_in_amperes():
    phase = np.arange(100_000) / 7
    linear, log = drawn(voltage=np.cos(phase), current=1e-3 * np.sin(phase))["iv"].axes
    [line] = linear.lines
    assert line.get_linestyle() == "None" and 4000 < len(line.get_xdata()) < 15_000
    np.testing.assert_allclose(np.hypot(line.get_xdata(), 1e3 * line.get_ydata()), 1)
    assert log.yaxis.get_major_formatter()(1e-4) == "100 µA"


def test_a_time_that_turns_back_is_drawn_against_the_row():
    axes = drawn(time=[0, 1, 2, 0, 1], voltage=[1, 2, 3, 4, 6])["columns"].axes
    assert axes[0].lines[0].get_ydata().tolist() == [0, 1, 2, 0, 1] and axes[-1].get_xlabel() == "row"


@pytest.mark.parametrize("order", ["V1 I1 V2 I2", "I1 V1 I2 V2"])
def test_each_current_is_drawn_against_its_own_voltage(order):
    columns = {"V1": [0, 1], "I1": [0, 0], "V2": [4, 5], "I2": [6, 7]}
    lines = drawn(**{name: columns[name] for name in order.split()})["iv"].axes[0].lines
    assert [line.get_xydata().tolist() for line in lines] == [[[0, 0], [1, 0]], [[4, 6], [5, 7]]]
