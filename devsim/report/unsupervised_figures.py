"""The figures of a run that learned without labels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from devsim.report.axes import colour_bar, label_axis, name_ticks
from devsim.report.style import line_look, marker
from devsim.report.view import View

if TYPE_CHECKING:
    import pandas as pd

MAX_DRAWN = 20  # neurons for each class


def learned_weights(table: pd.DataFrame, names: np.ndarray, shape: Sequence[int]) -> View:
    """Draw each neuron's weights [neurons, inputs] in the shape of a sample, in a row for the class it is named for."""
    weights, inputs = table.to_numpy(float), table.shape[1]
    width = shape[-1] if len(shape) > 1 else math.ceil(math.sqrt(inputs))
    height, classes = math.ceil(inputs / width), sorted(set(names), key=lambda name: (name < 0, name))
    rows = [weights[names == name][:MAX_DRAWN] for name in classes]
    sheet = np.full((len(rows), height + 1, max(map(len, rows)), width + 1), np.nan)
    for place, row in zip(sheet, rows, strict=True):
        tiles = np.pad(row, ((0, 0), (0, height * width - inputs)), constant_values=np.nan)
        place[:height, : len(row), :width] = tiles.reshape(-1, height, width).swapaxes(0, 1)
    picture = sheet.reshape(len(rows) * (height + 1), -1)

    def panel(ax: Any) -> None:
        colour_bar(ax, ax.imshow(picture, cmap="viridis", interpolation="nearest"), "weight", "")
        middles = np.arange(len(rows)) * (height + 1) + (height - 1) / 2
        name_ticks(ax.yaxis, ["none" if name < 0 else name for name in classes], middles)
        ax.set(xticks=[], ylabel="named for class")
        ax.tick_params(length=0)
        ax.spines[:].set_visible(False)

    slope, numbers = 0.7 * picture.shape[0] / picture.shape[1], {"class": names} | dict(table.items())
    return View({"weights": panel}, numbers, across=1, height=7, slope=max(slope - 0.1, 0.15))


def accuracy_curves(table: pd.DataFrame) -> View:
    seeds = table.groupby(["weights", "epoch"], sort=False).validation_accuracy.agg(["mean", "min", "max"])

    def panel(ax: Any) -> None:
        for index, (name, rows) in enumerate(seeds.reset_index().groupby("weights", sort=False)):
            [line] = ax.plot(rows.epoch, rows["mean"], marker=marker(index), label=name, **line_look(index))
            ax.fill_between(rows.epoch, rows["min"], rows["max"], color=line.get_color(), alpha=0.15, lw=0)
        ax.set_ylim(0, 1)
        label_axis(ax.xaxis, "epoch", whole=True)
        label_axis(ax.yaxis, "validation accuracy", "%")

    return View({"accuracy": panel}, seeds.add_suffix(" accuracy").reset_index())
