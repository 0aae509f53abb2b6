"""Columns of numbers as the CSV that pandas writes. Importing pandas takes longer than most simulations."""

from __future__ import annotations

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

_CELLS_AT_ONCE = 100_000


def write_columns(path: Path, columns: Mapping[str, np.ndarray]) -> None:
    """Write each number in the fewest digits that read back as it, and NaN as an empty cell."""
    length, stride = max(map(len, columns.values())), 1 + _CELLS_AT_ONCE // len(columns)
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerow(columns)
        for start in range(0, length, stride):
            cells = [map(repr, values[start : start + stride].tolist()) for values in columns.values()]
            lines = (",".join(row).replace("nan", "") or '""' for row in zip(*cells, strict=True))
            file.write("\n".join(lines) + "\n")


def read_columns(path: Path, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Return the named columns as floats."""
    wanted = arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.float64()), include_columns=names)
    table = arrow_csv.read_csv(path, convert_options=wanted)
    # A column's own `to_numpy` would import pandas.
    blocks = [np.asarray(batch.to_tensor(null_to_nan=True)) for batch in table.to_batches()]
    return dict(zip(names, np.concatenate([np.empty((0, len(names))), *blocks]).T, strict=True))
