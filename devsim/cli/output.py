"""Results go to stdout, progress to stderr."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=None, pad_edge=False, show_header=any(header))
    for title in header:
        table.add_column(title, overflow="fold")
    for row in rows:
        table.add_row(*row)
    Console(markup=False, highlight=False, emoji=False).print(table)


@contextmanager
def progress_bar(total: int, shown: bool = True) -> Iterator[Callable[[str, int], None]]:
    """Yield `advance(label, steps)`. A log file gets a line at every tenth, in place of the bar."""
    console = Console(stderr=True)
    columns = (
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.description}", markup=False),
    )
    with Progress(
        *columns,
        console=console,
        transient=True,
        disable=not (shown and console.is_terminal),
        refresh_per_second=4,
    ) as bar:
        task, done = bar.add_task("starting", total=total), 0

        def advance(label: str, steps: int) -> None:
            nonlocal done
            bar.update(task, description=label, advance=steps)
            if shown and not console.is_terminal and (done + steps) * 10 // total > done * 10 // total:
                print(f"{(done + steps) / total:4.0%} {label}", file=sys.stderr, flush=True)
            done += steps

        yield advance
