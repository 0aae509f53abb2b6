"""Write a run folder's figures and its self-contained report.html.

What needs pandas is imported by the kinds that use it: a simulation's report does without.
"""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from devsim.config.units import format_quantity
from devsim.errors import DevsimError
from devsim.files import write_text
from devsim.physics.profile import Profile, load_profile
from devsim.report import fit_words, iv_figure, style, training_figures
from devsim.report.equations import equation_lines
from devsim.report.variation_figures import shown, variation_figures
from devsim.report.waveforms import drawn_columns, spike_raster, waveforms
from devsim.runs.folder import RunFolder, versions

if TYPE_CHECKING:
    from devsim.instruments.table import Table

_Content = tuple[dict[str, Figure], dict[str, Any]]  # the figures, and the values for the template
_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("devsim.report"), autoescape=True, undefined=jinja2.StrictUndefined
)
_templates.filters["percent"] = lambda share: f"{100 * share:z.1f}\N{NO-BREAK SPACE}%"
_templates.filters["count"] = "{:,}".format
_templates.filters["layer"] = training_figures.layer_title
_templates.filters["quantity"] = format_quantity
_templates.filters["shown"] = shown


def write_report(folder: RunFolder, target: Path | None = None) -> Path:
    """Write report.html and figures/ into `target`, by default the run folder. Return the page's path."""
    record, target = folder.read_record(), target or folder.path
    if "results" not in record:
        raise DevsimError(
            f"{folder.path}: the run did not finish. Run it again with --resume --out {folder.path}."
        )
    try:
        with matplotlib.rc_context(style.SETTINGS):
            # A user's own network may have no device.
            bare = record["kind"] == "train" and not record["profile"]
            profile = None if bare else load_profile(record["profile"])
            figures, values = _KINDS[record["kind"]](folder, record, profile)
            images = {
                name: _save(figure, target / "figures" / f"{name}.svg") for name, figure in figures.items()
            }
        values |= {
            "profile": profile,
            "equations": profile and equation_lines(profile.model),
            "images": images,
        }
        page = _templates.get_template(f"{record['kind']}.html").render(record | values)
    except (LookupError, AttributeError, TypeError, jinja2.UndefinedError) as error:
        raise DevsimError(
            f"{folder.path}: its files are incomplete ({error!r}). Restore them, or run again."
        ) from error
    write_text(target / "report.html", page)
    return target / "report.html"


def write_columns_report(table: Table, path: Path) -> None:
    """Write one page that draws how an instrument's file was read."""
    from devsim.report.column_figures import column_figures

    with matplotlib.rc_context(style.SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page's tables show every name
        figures, values = column_figures(table)
        images = {name: _save(figure) for name, figure in figures.items()}
    about = {"settings": {"title": Path(table.origin).name}, "versions": versions(), "images": images}
    write_text(path, _templates.get_template("read.html").render(about | values, table=table.summary()))


def _save(figure: Figure, path: Path | None = None) -> str:
    """Return the figure as a data URL, and write it if it has a path."""
    figure.savefig(svg := io.StringIO(), format="svg", dpi=200, metadata={"Date": None})
    if path:
        write_text(path, svg.getvalue())
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue().encode()).decode()


def _simulation(folder: RunFolder, record: dict[str, Any], profile: Profile) -> _Content:
    frequency = record["results"]["frequency"]
    period = record["results"].get("period") or (1 / frequency if frequency else None)
    trace = folder.read_columns("trace.csv", drawn_columns(profile.model))
    figures = {"waveforms": waveforms(trace, profile.model, period)}
    if len(devices := list(record["results"].get("devices", ()))) > 2:
        figures["spikes"] = spike_raster(folder.read_columns("device_spikes.csv", devices), trace["time"][-1])
    return figures, {}


def _iv(folder: RunFolder, record: dict[str, Any], profile: Profile) -> _Content:
    return {
        "iv": iv_figure.iv_figure(folder.read_columns("iv.csv", iv_figure.COLUMNS), record["results"])
    }, {}


def _sweep(folder: RunFolder, record: dict[str, Any], profile: Profile) -> _Content:
    from devsim.report.sweep_figures import sweep_figures

    results = record["results"]
    figures, held = sweep_figures(folder.read_table(Path(results["table"]).name), results)
    return figures, {"held": held}


def _fit(folder: RunFolder, record: dict[str, Any], profile: Profile) -> _Content:
    from devsim.report.fit_figures import fit_figures

    results = record["results"]
    ranking = [row["profile"] for row in results.get("ranking", ())]
    rivals = folder.read_table("rivals.csv") if ranking[1:] else None
    figures = fit_figures(folder.read_table("overlay.csv"), results["files"], ranking, rivals)
    return figures, {"words": fit_words}


def _fit_each(folder: RunFolder, record: dict[str, Any], profile: Profile) -> _Content:
    from devsim.report.wafer_figures import wafer_figures

    table = folder.read_table("fits.csv")
    noted = table[table.note.notna()].sort_values("status", kind="stable").to_dict("records")
    poor = ((table.verdict == "poor") & (table.status == "working")).sum()
    figures = wafer_figures(table, folder.read_table("overlay.csv"), record["results"])
    return figures, {"noted": noted, "poor": poor}


def _variations(folder: RunFolder, record: dict[str, Any], profile: Profile) -> _Content:
    import pandas as pd

    results = record["results"]
    figures = variation_figures(pd.DataFrame(results["points"]), results["units"])
    return figures, {"titles": training_figures.METHOD_TITLES}


def _training_run(folder: RunFolder, record: dict[str, Any], profile: Profile | None) -> _Content:
    inspected, methods = record["inspected"], record["results"]["methods"]
    figures = {"learning_curves": training_figures.learning_curves(folder.read_table("training.csv"))}
    costs: dict[str, Any] = {"costs": [], "memory": 0}
    if profile:
        monitor = folder.read_table("monitor.csv")
        figures |= training_figures.inside_figures(folder, inspected, profile)
        figures["cost_per_step"] = training_figures.cost_per_step(monitor)
        sums = monitor.groupby("layer", sort=False).agg(
            {"spike_rate": "mean", "saved_bytes": "sum", "neurons": "sum"}
        )
        costs = {"costs": sums.reset_index().to_dict("records"), "memory": monitor.memory_bytes.max()}
    if len(record["tasks"]) > 1:
        figures["accuracy_matrices"] = training_figures.accuracy_matrices(methods)
        figures["forgetting_curves"] = training_figures.forgetting_curves(folder.read_table("accuracy.csv"))
    return figures, {
        "titles": training_figures.METHOD_TITLES,
        "best": inspected["method"],
        "synapses": (synapses := record["settings"]["synapses"]) and load_profile(synapses["profile"]),
        "selection": folder.read_table("selection.csv").to_dict("records"),
        **costs,
    }


def _unsupervised(folder: RunFolder, record: dict[str, Any], profile: Profile) -> _Content:
    from devsim.report.unsupervised_figures import MOST_DRAWN, accuracy_curves, learned_weights

    weights, names = folder.read_table("weights.csv"), folder.read_table("neurons.csv")["class"]
    figures = {
        "weights": learned_weights(weights.to_numpy(float), names.to_numpy(), record["sample_shape"]),
        "accuracy": accuracy_curves(folder.read_table("accuracy.csv")),
    }
    return figures, {"most_drawn": MOST_DRAWN}


_KINDS: dict[str, Callable[..., _Content]] = {
    "unsupervised": _unsupervised,
    "train": _training_run,
    "iv": _iv,
    "simulate": _simulation,
    "sweep": _sweep,
    "fit": _fit,
    "fit_each": _fit_each,
    "train_sweep": _variations,
}
