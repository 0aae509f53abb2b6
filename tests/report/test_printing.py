"""`devsim report --figures`: what a journal asks of a figure."""

import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import devsim
from devsim.report.folder_views import folder_views
from devsim.report.layout import draw
from devsim.runs.folder import RunFolder
from tests.report.legibility import faults

STORED = Path(__file__).parents[1] / "compatibility"
FOLDERS = sorted(STORED.glob("format1*/runs/*"))
EACH_FOLDER = pytest.mark.parametrize("folder", FOLDERS, ids=lambda path: f"{path.parts[-3]}-{path.name}")


@pytest.fixture
def printed(cli):
    def run(folder, *flags):
        code, out, err = cli("report", folder, "--out", "print", "--json", *flags)
        assert code == 0, err
        return [Path(path) for path in json.loads(out)["figures"]]

    return run


@EACH_FOLDER
@pytest.mark.parametrize(
    "inches", [3.5, *(pytest.param(each, marks=pytest.mark.long) for each in (2.2, 7.2))]
)
def test_no_text_is_clipped_overlapped_or_of_another_size(folder, inches):
    views = folder_views(RunFolder(folder))[0]
    found = {name: faults(draw(view, inches, for_print=True)) for name, view in views.items()}
    assert found and not any(found.values()), found


def test_ticks_made_while_saving_take_the_same_room_as_the_first():
    figure = devsim.plot(devsim.iv("selector", range="25mV:3V:20"))
    figure.as_bytes("svg")
    ticks = [tick for ax in figure.axes for axis in (ax.xaxis, ax.yaxis) for tick in axis.majorTicks]
    assert len(ticks) > 4 and {tick.get_tick_padding() for tick in ticks} == {2.5}


@pytest.mark.long
@EACH_FOLDER
def test_every_figure_has_its_numbers_beside_it(printed, folder):
    paths = printed(folder, "--figures", "svg")
    tables = [pd.read_csv(path.with_suffix(".csv")) for path in paths]
    assert tables[0].select_dtypes("number").size > 0 and all(table.shape[1] > 1 for table in tables)


def test_a_pdf_has_the_width_and_holds_text_in_an_embedded_truetype_font(printed):
    pypdf = pytest.importorskip("pypdf")
    [path] = printed(STORED / "format1_devices/runs/iv", "--figures", "pdf", "--width", "89mm")
    [page], sizes = pypdf.PdfReader(path).pages, set()
    text = page.extract_text(visitor_text=lambda text, _, __, ___, size: text.strip() and sizes.add(size))
    assert float(page.mediabox.width) == pytest.approx(89 / 25.4 * 72, abs=0.01)
    assert "voltage across the device (V)" in text and sizes == {7, 8}
    assert {font.get_object()["/Subtype"] for font in page["/Resources"]["/Font"].values()} == {"/Type0"}


def test_svg_and_png_have_the_width_and_the_svg_holds_text(printed):
    svg, png = printed(STORED / "format1_devices/runs/iv", "--figures", "svg,PNG", "--width", "3.5in")
    root = ElementTree.parse(svg).getroot()
    texts = root.findall(".//{*}text")
    assert root.get("width") == "252pt" and "threshold, 2 V" in [each.text for each in texts]
    assert {re.search(r"([\d.]+)px", each.get("style"))[1] for each in texts} == {"7", "8"}
    with Image.open(png) as image:
        assert image.width == 2100 and image.info["dpi"][0] == pytest.approx(600, abs=0.1)


def test_the_numbers_are_those_of_the_closed_form(printed):
    """The stored neuron charges through 100 kohm and 1 nF to half of I R, and then rests for 20 us."""
    profile = STORED / "format1/profile.yaml"
    sweep = {"kind": "sweep", "profile": str(profile), "vary": {"drive": "15uA:50uA:8"}, "duration": "3 ms"}
    printed(devsim.run({"format": 1} | sweep, out="run").folder, "--width", "89mm")
    table = pd.read_csv("print/figures/frequency.csv")
    period = 20e-6 - 1e-4 * np.log(1 - 1 / (1e5 * table["drive (A)"]))
    np.testing.assert_allclose(table["frequency (Hz)"], 1 / period, rtol=1e-6)
    assert len(table) == 8 and Path("print/figures/frequency.pdf").exists()


def test_another_format_leaves_the_svg_for_print_alone(cli):
    shutil.copytree(STORED / "format1_devices/runs/iv", "run")
    cli("report", "run", "--figures", "svg")
    before = Path("run/figures/iv.svg").read_bytes()
    cli("report", "run", "--figures", "pdf")
    assert Path("run/figures/iv.svg").read_bytes() == before


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--figures", "jpg"], "--figures: .*'jpg'.*pdf"),
        (["--figures", ""], "--figures"),
        *(
            (["--width", width], "--width: .*89mm")
            for width in ("89", "5V", "1mm", "-89mm", "1..5in", "nan", "")
        ),
    ],
)
def test_bad_flags_are_refused_before_anything_is_written(cli, flags, message):
    code, _, err = cli("report", STORED / "format1/runs/simulate", "--out", "print", *flags)
    assert code == 2 and re.search(message, err) and not Path("print").exists()
