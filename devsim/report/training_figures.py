"""The figures of a continual-learning run: what the network learns and remembers."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from devsim.report.axes import colour_bar, label_axis, write_cells
from devsim.report.style import GREY, line_look, marker
from devsim.report.view import View

if TYPE_CHECKING:
    import pandas as pd

METHOD_TITLES = {
    "none": "No protection",
    "ewc": "EWC",
    "online_ewc": "Online EWC",
    "si": "Synaptic intelligence",
    "replay": "Replay",
    "joint": "Joint training",
    "metaplasticity": "Metaplasticity",
}


def _best(methods: Mapping[str, Any]) -> str:
    return max(methods, key=lambda name: (name != "joint", methods[name]["final_accuracy"]))


def accuracy_matrices(methods: Mapping[str, Any]) -> View:
    matrices = {name: np.array(result["accuracy_matrix"]) for name, result in methods.items()}

    def panel(ax: Any, name: str) -> None:
        matrix = matrices[name]
        edges = (0.5, len(matrix) + 0.5)
        image = ax.imshow(matrix, vmin=0, vmax=1, cmap="Blues", extent=(*edges, *edges[::-1]), aspect="auto")
        write_cells(ax, matrix, lambda share: f"{100 * share:.0f}", matrix > 0.6, first=1)
        if not ax.texts:
            colour_bar(ax, image, "test accuracy", "%")
        ax.set_title(METHOD_TITLES[name] + " (%)" * bool(ax.texts))
        label_axis(ax.xaxis, "tested on task", whole=True)
        label_axis(ax.yaxis, "after learning task", whole=True)

    def numbers() -> dict[str, np.ndarray]:
        after, task = np.indices(next(iter(matrices.values())).shape).reshape(2, -1) + 1
        return {"after_task": after, "task": task} | {name: each.ravel() for name, each in matrices.items()}

    panels = {name: partial(panel, name=name) for name in methods}
    return View(panels, numbers, narrowest=1.6, height=3.2, share="y", main=_best(methods))


def forgetting_curves(accuracy: pd.DataFrame, methods: Mapping[str, Any]) -> View:
    learned = accuracy[accuracy.task <= accuracy.after_task]
    by_point = learned.groupby(["method", "task", "after_task"], sort=False)
    seeds = by_point.accuracy.agg(["mean", "min", "max"]).reset_index()

    def panel(ax: Any, method: str) -> None:
        for index, (task, rows) in enumerate(seeds[seeds.method == method].groupby("task")):
            look = line_look(index, seeds.task.max()) | {"marker": marker(index), "clip_on": False}
            ax.plot(rows.after_task, rows["mean"], label=f"task {task}", **look)
            ax.fill_between(rows.after_task, rows["min"], rows["max"], color=look["color"], alpha=0.15, lw=0)
        ax.set(title=METHOD_TITLES[method], ylim=(max(0, learned.accuracy.min() - 0.05), 1.01))
        ax.grid(axis="y", alpha=0.25)
        label_axis(ax.xaxis, "tasks learned", whole=True)
        label_axis(ax.yaxis, "test accuracy", "%")

    panels = {name: partial(panel, method=name) for name in seeds.method.unique()}
    table = seeds.rename(columns={key: f"{key} accuracy" for key in ("mean", "min", "max")})
    return View(panels, table, narrowest=1.6, height=2.8, share="y", main=_best(methods))


def mean_accuracy(accuracy: pd.DataFrame) -> View:
    """Draw every method in one panel: its accuracy over the tasks that it has learned so far."""
    learned = accuracy[accuracy.task <= accuracy.after_task]
    means = learned.groupby(["method", "after_task"], sort=False).accuracy.mean().reset_index()

    def panel(ax: Any) -> None:
        for index, (method, rows) in enumerate(means.groupby("method", sort=False)):
            look = line_look(index) | {"marker": marker(index)}
            ax.plot(rows.after_task, rows.accuracy, label=METHOD_TITLES[method], **look)
        ax.set_ylim(0, 1.02)
        label_axis(ax.xaxis, "tasks learned", whole=True)
        label_axis(ax.yaxis, "mean test accuracy on them", "%")

    return View({"mean_accuracy": panel}, means, in_report=False)


def learning_curves(training: pd.DataFrame) -> View:
    epochs = training.epoch.max()
    running = training.assign(epoch=(training.task - 1) * epochs + training.epoch)
    losses = running.groupby(["method", "epoch"], sort=False).loss.mean().reset_index()

    def panel(ax: Any) -> None:
        for index, (method, rows) in enumerate(losses.groupby("method", sort=False)):
            label = METHOD_TITLES[method] * (losses.method.nunique() > 1)
            ax.plot(rows.epoch, rows.loss, marker=marker(index), ms=2.5, label=label, **line_look(index))
        for task in range(1, training.task.max()):
            ax.axvline(task * epochs + 0.5, color=GREY, lw=0.5)
        ax.set_ylim(bottom=0)
        label_axis(ax.xaxis, "epoch", whole=True)
        label_axis(ax.yaxis, "training loss")

    return View({"loss": panel}, losses, across=1, height=2.3)
