"""The order in which a sparse matrix is eliminated, and the entries that this fills."""

from __future__ import annotations

import heapq
import itertools
from collections import Counter
from collections.abc import Collection, Mapping, Sequence


def elimination_order(pattern: Mapping[str, Collection[str]]) -> list[str]:
    """Return the rows' names, taking the one with the fewest neighbours each time."""
    neighbours = {name: {other for other in row if other in pattern} for name, row in pattern.items()}
    for name, others in neighbours.items():
        for other in list(others):
            neighbours[other].add(name)
    order: list[str] = []
    while neighbours:
        order.append(name := min(neighbours, key=lambda each: len(neighbours[each])))
        others = neighbours.pop(name) - {name}
        for other in others:
            neighbours[other] = (neighbours[other] | others) - {name}
    return order


def filled(rows: Sequence[Collection[int]]) -> list[list[int]]:
    """Return each row's columns in the LU factors, in order and with the diagonal."""
    found: list[list[int]] = []
    for index, row in enumerate(rows):
        columns = {*row, index}
        waiting = sorted(column for column in columns if column < index)
        while waiting:
            above = heapq.heappop(waiting)
            for column in {c for c in found[above] if c > above} - columns:
                columns.add(column)
                if column < index:
                    heapq.heappush(waiting, column)
        found.append(sorted(columns))
    return found


def compressed(rows: Sequence[Sequence[int]]) -> dict[str, list[int]]:
    """Return the tables with which `kernel.linear` walks the entries."""
    entries = {(row, column): 0 for row, columns in enumerate(rows) for column in columns}
    places = {entry: place for place, entry in enumerate(entries)}
    by_column = sorted(places, key=lambda entry: entry[1])
    counts = Counter(column for _, column in places)
    return {
        "row_starts": [*(places[row, columns[0]] for row, columns in enumerate(rows)), len(places)],
        "columns": [column for _, column in places],
        "diagonals": [places[row, row] for row in range(len(rows))],
        "mirrors": [places.get((column, row), -1) for row, column in places],
        "column_starts": [0, *itertools.accumulate(counts[column] for column in range(len(rows)))],
        "column_entries": [places[entry] for entry in by_column],
        "column_rows": [row for row, _ in by_column],
    }
