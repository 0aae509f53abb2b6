"""Pages of HTML: a run folder's self-contained report, and a result's summary in a notebook."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from devsim.config.units import format_quantity
from devsim.files import replacing, write_text
from devsim.report import fit_words
from devsim.report.equations import equation_lines
from devsim.report.folder_views import folder_views, reading
from devsim.report.layout import draw
from devsim.report.neuron_figures import layer_title
from devsim.report.training_figures import METHOD_TITLES
from devsim.report.variation_figures import shown
from devsim.report.view import View
from devsim.runs.folder import RunFolder, versions

if TYPE_CHECKING:
    from devsim.instruments.table import Table

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("devsim.report"), autoescape=True, undefined=jinja2.StrictUndefined
)
_templates.filters["percent"] = lambda share: f"{100 * share:z.1f}\N{NO-BREAK SPACE}%"
_templates.filters["count"] = "{:,}".format
_templates.filters["layer"] = layer_title
_templates.filters["quantity"] = format_quantity
_templates.filters["shown"] = shown
_templates.globals |= {"words": fit_words, "titles": METHOD_TITLES, "equations_of": equation_lines}


def write_report(folder: RunFolder, target: Path | None = None, figures: bool = True) -> Path:
    """Write report.html, and figures/ if asked, into `target`: by default the run folder. Return the page's path."""
    (views, values), target = folder_views(folder), target or folder.path
    with reading(folder):
        images = _images(views, target / "figures" if figures else None)
        page = _templates.get_template(f"{values['kind']}.html").render(values, images=images)
    write_text(target / "report.html", page)
    return target / "report.html"


def write_columns_report(table: Table, path: Path) -> None:
    """Write one page that draws how an instrument's file was read."""
    from devsim.report.column_figures import column_views

    views, values = column_views(table)
    about = {"settings": {"title": Path(table.origin).name}, "versions": versions(), "images": _images(views)}
    write_text(path, _templates.get_template("read.html").render(about | values, table=table.summary()))


def notebook_summary(kind: str, views: Mapping[str, View], values: Mapping[str, Any]) -> str:
    """Return the top of that kind's report and its main figure, as a piece of HTML."""
    image = {}
    if views:
        name = next(iter(views))
        name = "last_cycles" if "last_cycles" in views and views["last_cycles"].in_report else name
        png, size = draw(views[name])._repr_png_()  # not SVG, which notebook viewers strip
        image = {"name": name, "url": _data_url("png", png), **size}
    return _templates.get_template("notebook.html").render(values, kind=kind, image=image, views=list(views))


def _images(views: Mapping[str, View], folder: Path | None = None) -> dict[str, str]:
    """Return a report's figures as data URLs, and write them if there is a `folder`."""
    images = {}
    for name, view in views.items():
        if view.in_report:
            svg = draw(view).as_bytes("svg")
            images[name] = _data_url("svg+xml", svg)
            if folder:
                with replacing(folder / f"{name}.svg") as scratch:
                    scratch.write_bytes(svg)
    return images


def _data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
