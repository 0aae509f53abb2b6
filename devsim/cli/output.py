"""Results go to stdout, progress to stderr."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich import progress
from rich.console import Console
from rich.table import Table

from devsim.experiment.progress import Progress


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=None, pad_edge=False, show_header=any(header))
    for title in header:
        table.add_column(title, overflow="fold")
    for row in rows:
        table.add_row(*row)
    Console(markup=False, highlight=False, emoji=False).print(table)


class ProgressBar(Progress):
    """A log file gets a line at every tenth, in place of the bar."""

    def __init__(self) -> None:
        console = Console(stderr=True)
        self._total = self._done = 0
        self._bar = progress.Progress(
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            disable=not console.is_terminal,
            refresh_per_second=4,
        )

    def start(self, total: int) -> None:
        self._total, self._task = total, self._bar.add_task("starting", total=total)
        self._bar.start()

    def advance(self, label: str, steps: int) -> None:
        if not self._total:
            return
        before, self._done = self._done, self._done + steps
        self._bar.update(self._task, description=label, advance=steps)
        if self._bar.disable and self._done * 10 // self._total > before * 10 // self._total:
            print(f"{self._done / self._total:4.0%} {label}", file=sys.stderr, flush=True)

    def close(self) -> None:
        if not self._bar.disable:
            self._bar.stop()
