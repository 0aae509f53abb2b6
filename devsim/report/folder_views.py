"""The views of a run folder, and the values that its report needs beside them.

What needs pandas is imported by the kinds that use it: a simulation's report does without.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jinja2

from devsim.errors import DevsimError
from devsim.physics.profile import Profile, load_profile
from devsim.report import iv_figures, neuron_figures, training_figures
from devsim.report.simulation_figures import drawn_columns, simulation_views
from devsim.report.variation_figures import variation_views
from devsim.report.view import View
from devsim.runs.folder import RunFolder

Content = tuple[dict[str, View], dict[str, Any]]


@contextmanager
def reading(folder: RunFolder) -> Iterator[None]:
    """Blame the folder for a key or a column that is missing."""
    try:
        yield
    except (LookupError, AttributeError, TypeError, jinja2.UndefinedError) as error:
        raise DevsimError(
            f"{folder.path}: its files are incomplete ({error!r}). Restore them, or run again."
        ) from error


def folder_views(folder: RunFolder) -> Content:
    """Return the views, the main one first; and run.json, with the profile loaded and further values."""
    record = folder.read_record()
    if "results" not in record:
        raise DevsimError(
            f"{folder.path}: the run did not finish. Run it again with --resume --out {folder.path}."
        )
    with reading(folder):
        bare = record["kind"] == "train" and not record["profile"]  # a user's own network may have no device
        profile = None if bare else load_profile(record["profile"])
        views, values = _KINDS[record["kind"]](folder, record, profile)
    return views, record | values | {"profile": profile}


def _simulation(folder: RunFolder, record: dict[str, Any], profile: Profile) -> Content:
    trace = folder.read_columns("trace.csv", drawn_columns(profile.model))
    if devices := list(record["results"].get("devices", ())):
        spikes = folder.read_columns("device_spikes.csv", devices)
    else:
        spikes = folder.read_columns("spikes.csv", ["time"])
    return simulation_views(trace, profile.model, record["results"], spikes), {}


def _iv(folder: RunFolder, record: dict[str, Any], profile: Profile) -> Content:
    return iv_figures.iv_views(folder.read_columns("iv.csv", iv_figures.COLUMNS), record["results"]), {}


def _sweep(folder: RunFolder, record: dict[str, Any], profile: Profile) -> Content:
    from devsim.report.sweep_figures import sweep_views

    results = record["results"]
    return sweep_views(folder.read_table(Path(results["table"]).name), results), {}


def _fit(folder: RunFolder, record: dict[str, Any], profile: Profile) -> Content:
    from devsim.report.fit_figures import fit_views

    results = record["results"]
    rivals = folder.read_table("rivals.csv") if results.get("ranking", ())[1:] else None
    return fit_views(folder.read_table("overlay.csv"), results, rivals), {}


def _fit_each(folder: RunFolder, record: dict[str, Any], profile: Profile) -> Content:
    from devsim.report.wafer_figures import wafer_views

    table = folder.read_table("fits.csv")
    noted = table[table.note.notna()].sort_values("status", kind="stable").to_dict("records")
    poor = ((table.verdict == "poor") & (table.status == "working")).sum()
    views = wafer_views(table, folder.read_table("overlay.csv"), record["results"])
    return views, {"noted": noted, "poor": poor}


def _variations(folder: RunFolder, record: dict[str, Any], profile: Profile) -> Content:
    import pandas as pd

    return variation_views(pd.DataFrame(record["results"]["points"]), record["results"]["units"]), {}


def _training_run(folder: RunFolder, record: dict[str, Any], profile: Profile | None) -> Content:
    inspected, methods, views = record["inspected"], record["results"]["methods"], {}
    if len(record["tasks"]) > 1:
        accuracy = folder.read_table("accuracy.csv")
        views["accuracy_matrices"] = training_figures.accuracy_matrices(methods)
        views["forgetting_curves"] = training_figures.forgetting_curves(accuracy, methods)
        views["mean_accuracy"] = training_figures.mean_accuracy(accuracy)
    views["learning_curves"] = training_figures.learning_curves(folder.read_table("training.csv"))
    costs: dict[str, Any] = {"costs": [], "memory": 0}
    if profile:
        monitor = folder.read_table("monitor.csv")
        views |= neuron_figures.neuron_views(folder, inspected, profile)
        views["cost_per_step"] = neuron_figures.cost_per_step(monitor)
        sums = monitor.groupby("layer", sort=False).agg(
            {"spike_rate": "mean", "saved_bytes": "sum", "neurons": "sum"}
        )
        costs = {"costs": sums.reset_index().to_dict("records"), "memory": monitor.memory_bytes.max()}
    return views, {
        "best": inspected["method"],
        "synapses": (synapses := record["settings"]["synapses"]) and load_profile(synapses["profile"]),
        "selection": folder.read_table("selection.csv").to_dict("records"),
        **costs,
    }


def _unsupervised(folder: RunFolder, record: dict[str, Any], profile: Profile) -> Content:
    from devsim.report.unsupervised_figures import MAX_DRAWN, accuracy_curves, learned_weights

    weights, names = folder.read_table("weights.csv"), folder.read_table("neurons.csv")["class"]
    views = {
        "weights": learned_weights(weights, names.to_numpy(), record["sample_shape"]),
        "accuracy": accuracy_curves(folder.read_table("accuracy.csv")),
    }
    return views, {"max_drawn": MAX_DRAWN}


_KINDS: dict[str, Callable[..., Content]] = {
    "unsupervised": _unsupervised,
    "train": _training_run,
    "iv": _iv,
    "simulate": _simulation,
    "sweep": _sweep,
    "fit": _fit,
    "fit_each": _fit_each,
    "train_sweep": _variations,
}
