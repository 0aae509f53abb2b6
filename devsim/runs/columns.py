"""Columns of numbers as CSV, exactly. Arrow writes them many times as fast as pandas, and loads sooner."""

from __future__ import annotations

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv


def write_columns(path: Path, columns: Mapping[str, np.ndarray]) -> None:
    """Write each number in the fewest digits that read back as it, and NaN as an empty cell."""
    table = pa.Table.from_arrays([_as_arrow(values) for values in columns.values()], list(columns))
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerow(columns)  # Arrow would quote every name
        file.flush()
        arrow_csv.write_csv(
            table, file.buffer, arrow_csv.WriteOptions(include_header=False, quoting_style="none")
        )


def read_columns(path: Path, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Return the named columns as floats."""
    wanted = arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.float64()), include_columns=names)
    with arrow_csv.open_csv(path, convert_options=wanted) as batches:
        # A column's own `to_numpy` would import pandas.
        blocks = [np.asarray(batch.to_tensor(null_to_nan=True, row_major=False)).T for batch in batches]
    return dict(zip(names, np.hstack([np.empty((len(names), 0)), *blocks]), strict=True))


def _as_arrow(values: np.ndarray) -> pa.Array:
    """Build the array from buffers, since `pa.array` would import pandas."""
    buffers: list[np.ndarray | bytes]
    if values.dtype.kind == "f" and not np.array_equal(values, np.trunc(values)):
        kind, buffers = pa.float64(), [np.ascontiguousarray(values, float)]
    else:
        # Arrow writes 6.0 as "6", and a column of those would be read as integers.
        cells = list(map(repr, values.tolist()))
        kind, buffers = (
            pa.large_string(),
            [np.cumsum([0, *map(len, cells)], dtype=np.int64), "".join(cells).encode()],
        )
    present = np.packbits(~np.isnan(values), bitorder="little")
    return pa.Array.from_buffers(kind, len(values), [pa.py_buffer(part) for part in (present, *buffers)])
