"""A synthetic capture of ten million rows: devsim.read beside pandas."""

from __future__ import annotations

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import csv

import devsim
from experiments.benchmarks.measure import Target, interleaved, print_table

ROWS = 10_000_000


def run():
    noise = np.random.default_rng(0).normal(size=(2, ROWS)).round(4)
    table = pyarrow.table(
        {"Time (us)": (np.arange(ROWS) * 1e-3).round(3), "CH1 (mV)": noise[0], "CH2 (V)": noise[1]}
    )
    with tempfile.TemporaryDirectory() as folder:
        csv.write_csv(table, path := Path(folder) / "capture.csv")
        seconds = interleaved(
            {"devsim.read": lambda: devsim.read(path), "pandas.read_csv": lambda: pd.read_csv(path)}, 3, 1
        )
    print_table(("", "Seconds"), [(name, f"{value:.2f}") for name, value in seconds.items()])
    return [
        Target(
            "read: time over pandas'", seconds["devsim.read"] / seconds["pandas.read_csv"], 1.5, at_most=True
        )
    ]
