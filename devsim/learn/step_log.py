"""A table that grows by blocks of rows, in memory or in a CSV file."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from devsim.errors import DevsimError

if TYPE_CHECKING:
    import pandas as pd

_ROWS_BEFORE_WRITING = 4096


class StepLog:
    def __init__(self, columns: Sequence[str], path: str | os.PathLike[str] | None) -> None:
        self.columns, self.path = list(columns), None if path is None else Path(path).absolute()
        self._blocks: list[tuple[int, Sequence[Any]]] = []
        self._waiting = 0
        if self.path is not None:
            try:
                with self.path.open("x", encoding="utf-8") as file:
                    file.write(",".join(columns) + "\n")
            except OSError as error:
                raise DevsimError(
                    f"{path}: {error.strerror}. Give the log a new file in a folder that exists."
                ) from None

    def add(self, rows: int, values: Sequence[Any]) -> None:
        """Add `rows` rows. Each column's value is an array of that length, or one value for them all."""
        self._blocks.append((rows, values))
        self._waiting += rows
        if self._waiting >= _ROWS_BEFORE_WRITING:
            self.flush()

    def flush(self) -> None:
        if self.path is not None and self._blocks:
            self._in_memory().to_csv(self.path, mode="a", header=False, index=False, lineterminator="\n")
            self._blocks, self._waiting = [], 0

    def to_frame(self) -> pd.DataFrame:
        import pandas as pd

        self.flush()
        return self._in_memory() if self.path is None else pd.read_csv(self.path, converters={"layer": str})

    def _in_memory(self) -> pd.DataFrame:
        import pandas as pd

        counts = [rows for rows, _ in self._blocks]
        columns = zip(self.columns, zip(*(values for _, values in self._blocks), strict=True), strict=False)
        table = {name: np.concatenate(v) if np.ndim(v[0]) else np.repeat(v, counts) for name, v in columns}
        return pd.DataFrame(table, columns=self.columns)
