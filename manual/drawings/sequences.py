"""One sample of the task of temporal order, and how long each capacitor remembers a pulse of it."""

from __future__ import annotations

from collections.abc import Iterator

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

import devsim
from devsim.report import style

DT = 0.8  # microseconds, as in the experiment


def pictures() -> Iterator[tuple[str, Figure]]:
    sample = devsim.data.load("temporal_order").test.x[0]
    first = int(sample.argmax(0).argmin())
    edges = np.arange(len(sample) + 1) * DT
    profile = devsim.load_profile("vo2_bench").replace(dt=DT * 1e-6, substeps=10, input_scale="0.5 V")
    with mpl.rc_context(style.settings(8)):
        figure = Figure(figsize=(4.7, 2.7), layout="constrained")
        pulses, memory = figure.subplots(2, sharex=True)
        for index, channel in enumerate(sample.T):
            look = style.line_look(index)
            pulses.stairs(channel, edges, baseline=None, label=f"Channel {index + 1}", linewidth=1.1, **look)
        for index, capacitor in enumerate(("0.1 nF", "0.3 nF", "1 nF", "3 nF")):
            layer = devsim.Neurons(profile.replace(C_m=capacitor), output="v")
            voltage = layer(sample[:, first].view(-1, 1, 1)).flatten()
            memory.plot(edges, [0, *voltage], label=capacitor, **style.line_look(index, 4, ordered=True))
        pulses.set(ylabel="Input")
        memory.set(xlabel="Time (µs)", ylabel="Voltage (V)")
        for ax in (pulses, memory):
            ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
        figure.align_ylabels()
        yield "sequences_task", figure
