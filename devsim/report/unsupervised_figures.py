"""The figures of a run that learned without labels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from devsim.report.style import COLOURS, GREY, WIDTH, panels

if TYPE_CHECKING:
    import pandas as pd

MOST_DRAWN = 20  # neurons for each class


def learned_weights(weights: np.ndarray, names: np.ndarray, shape: Sequence[int]) -> Figure:
    """Draw each neuron's weights [neurons, inputs] in the shape of a sample, in a row for the class it is named for."""
    inputs = weights.shape[1]
    width = shape[-1] if len(shape) > 1 else math.ceil(math.sqrt(inputs))
    height, classes = math.ceil(inputs / width), sorted(set(names), key=lambda name: (name < 0, name))
    rows = [weights[names == name][:MOST_DRAWN] for name in classes]
    sheet = np.full((len(rows), height + 1, max(map(len, rows)), width + 1), np.nan)
    for place, row in zip(sheet, rows, strict=True):
        tiles = np.pad(row, ((0, 0), (0, height * width - inputs)), constant_values=np.nan)
        place[:height, : len(row), :width] = tiles.reshape(-1, height, width).swapaxes(0, 1)
    picture = sheet.reshape(len(rows) * (height + 1), -1)
    figure, [ax] = panels(1, height=float(np.clip(0.85 * WIDTH * picture.shape[0] / picture.shape[1], 2, 8)))
    image = ax.imshow(picture, cmap="viridis", interpolation="nearest")
    middles = np.arange(len(rows)) * (height + 1) + (height - 1) / 2
    ax.set_yticks(middles, ["none" if name < 0 else str(name) for name in classes])
    ax.set(xticks=[], ylabel="Named for class")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    figure.colorbar(image, ax=ax, label="Weight", shrink=0.6)
    return figure


def accuracy_curves(table: pd.DataFrame) -> Figure:
    figure, [ax] = panels(1)
    for (name, rows), colour in zip(table.groupby("weights", sort=False), (COLOURS[0], GREY), strict=True):
        seeds = rows.groupby("epoch").validation_accuracy.agg(["mean", "min", "max"])
        ax.plot(seeds.index, seeds["mean"], "o-", color=colour, label=name)
        ax.fill_between(seeds.index, seeds["min"], seeds["max"], color=colour, alpha=0.15, linewidth=0)
    ax.set(xlabel="Epoch", ylabel="Validation accuracy", ylim=(0, 1))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="lower right")
    return figure
