"""The README's picture: one device from its trace to a network, each panel drawn by `devsim.plot`."""

import subprocess
import sys
from collections.abc import Iterator

import matplotlib
from matplotlib.figure import Figure

import devsim
from devsim.report import style

COMMANDS = (
    "new measurement",
    "fit vo2_switch measurement.csv --drive 6V --set R_s=15k --out fit",
    "sweep fit/profile.yaml --vary drive=1V:15V:200 --vary R_s=1k:100k:200:log --duration 2ms --out map",
    # The demo, with the fitted device. Its strength did better on validation data than 5.
    "run permuted_digits --set profile=fit/profile.yaml --set parameters.drive_range=[0V,15V] --set seeds=[0] "
    "--set methods.ewc.strength=100 --out learning",
)
PANELS = {  # by run folder, the view and its title
    "fit": (None, "1. Fit a device"),
    "map": ("maps.regime", "2. Map where it oscillates"),
    "learning": ("mean_accuracy", "3. Train a network of it"),
}


def overview() -> Figure:
    with matplotlib.rc_context(style.settings(8)):
        figure = Figure(figsize=(8.4, 2.8), layout="constrained")
        for ax, (folder, (view, title)) in zip(figure.subplots(1, 3), PANELS.items(), strict=True):
            devsim.plot(folder, ax, view=view)
            ax.set_title(title, fontweight="bold", pad=20)
            handles, labels = ax.get_legend_handles_labels()
            labels = [label.replace("measured", "synthetic trace") for label in labels]
            ax.legend(
                handles,
                labels,
                loc="lower center",
                bbox_to_anchor=(0.5, 0.98),
                ncols=3,
                handlelength=1.2,
                columnspacing=0.8,
            )
        figure.axes[1].set_ylabel("load resistor (kΩ)")
        figure.axes[2].set(ylabel="mean test accuracy (%)", xticks=range(1, 6))
    return figure


def pictures() -> Iterator[tuple[str, Figure]]:
    for command in COMMANDS:
        subprocess.run(
            [sys.executable, "-m", "devsim", *command.split()], check=True, stdout=subprocess.DEVNULL
        )
    yield "overview", overview()
