"""Find the table among a sheet's first rows: where it starts, its columns, and their headings."""

from __future__ import annotations

import itertools
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from devsim.instruments.cells import is_botched, is_number, is_text, split_number
from devsim.instruments.labels import quantity_named, read_label, read_unit
from devsim.instruments.row_kinds import Samples, lead_of
from devsim.instruments.sheets import SEPARATORS, Sheet, split_line

HEADING_LINES = 6  # above the numbers, among which the names and units are sought
_COMMENT = re.compile(r"^\s*(?:[#%;!*]+|//)\s*")


@dataclass(frozen=True)
class Heading:
    names: tuple[str, ...] = ()  # by position in the row
    units: tuple[str, ...] = ()


@dataclass(frozen=True)
class Layout:
    first: int  # row of the first numbers
    size: int  # of the longest run of them in the head
    core: tuple[int, ...]  # the columns that most rows fill; text in one ends a run
    beside: tuple[int, ...]  # columns that hold settings
    tag: str  # what rows of numbers start with, if they all do
    heading: Heading
    samples: Samples = field(default_factory=Samples)
    width: int = 0  # cells in the widest row of samples, empty ones too


def cell_at(row: list[str] | tuple[str, ...], column: int) -> str:
    return row[column] if column < len(row) else ""


def find_layout(sheet: Sheet) -> Layout | None:
    rows = sheet.head
    labels = Counter(
        (j, re.sub(r"\d+", "0", cell)) for row in rows for j, cell in enumerate(row) if is_text(cell)
    )

    def follows_label(row: list[str], j: int) -> bool:
        return j > 0 and labels[j - 1, re.sub(r"\d+", "0", row[j - 1])] == 1 and is_text(row[j - 1])

    patterns = Counter(
        (
            lead_of(row),
            tuple(j for j, cell in enumerate(row) if is_number(cell) and not follows_label(row, j)),
        )
        for row in rows
    )
    weights = {key: count**2 * len(key[1]) for key, count in patterns.items() if key[1]}
    if not weights:
        return None
    lead, core = max(reversed(weights), key=weights.__getitem__)

    def is_data(i: int) -> bool:
        cells = [cell_at(rows[i], j) for j in core]
        numeric = any(is_number(cell) or re.fullmatch(r"\(?\d+\.\d+[-)]", cell) for cell in cells)
        return numeric and all(is_botched(cell) for cell in cells if is_text(cell))

    filled = [i for i, row in enumerate(rows) if any(is_text(cell) or is_number(cell) for cell in row)]
    data = set(filter(is_data, filled))

    def runs_of_data() -> list[list[int]]:
        return [list(run) for is_in, run in itertools.groupby(filled, data.__contains__) if is_in]

    def has_lead(run: list[int]) -> bool:
        return any(lead_of(rows[i]) == lead for i in run)

    runs = list(filter(has_lead, runs_of_data()))
    tabled = {i for run in runs_of_data() if lead and len(run) > 5 for i in run}
    header = [row for i, row in enumerate(rows[: runs[0][0]]) if i not in tabled]
    samples = Samples.of(lead, [rows[i] for i in max(runs, key=len)], header)
    by_lead = defaultdict(list)
    for i in sorted(data):
        by_lead[lead_of(rows[i])].append(i)
    for alike in by_lead.values():
        if samples.exclude([rows[i] for i in alike[:20]], 3 * len(alike) <= len(by_lead[lead])):
            data -= set(alike)
    runs = runs_of_data()
    main = max(filter(has_lead, runs), key=len)
    block = [rows[i] for i in main]
    width = max(map(len, block))
    beside = [j for j in range(1, width) if j not in core and _holds_settings(block, j)]
    numeric = [j for j in range(width) if j not in beside and any(is_number(cell_at(r, j)) for r in block)]

    def heading(run: list[int]) -> Heading:
        above = list(itertools.takewhile(lambda i: i not in data, reversed(filled[: filled.index(run[0])])))
        return read_heading([sheet.lines[i] for i in above[:HEADING_LINES]], sheet.separator, numeric)

    # Earlier runs belong to it if they have its heading, or if only a stray line cuts them off.
    wanted = heading(main)
    start = next(
        run
        for run in runs
        if (has_lead(run) if wanted == Heading() else heading(run) == wanted) and _alike(rows, run, main)
    )
    tag = lead if all(lead_of(row) == lead for row in block) else ""
    return Layout(start[0], len(main), core, tuple(beside), tag, heading(start), samples, width)


def _alike(rows: list[list[str]], run: list[int], main: list[int]) -> bool:
    return run is main or max(sum(map(is_number, rows[i])) for i in run) >= sum(
        map(is_number, rows[main[-1]])
    )


def _holds_settings(block: list[list[str]], j: int) -> bool:
    """Does each of this column's values stand after a label of its own?"""
    used = [row for row in block if cell_at(row, j)]
    labels = {row[j - 1] for row in used if is_text(row[j - 1])}
    whole = len(used) == len(block) and all(is_number(row[j]) for row in used)
    return bool(used) and len(labels) >= 0.8 * len(used) and not whole


def read_heading(above: list[str], separator: str, numeric: list[int]) -> Heading:
    """Return the names and units among the lines `above` a run of numbers, the nearest first."""
    above = list(itertools.dropwhile(lambda line: _is_counts(line, separator), above))[:3]
    rows = [_aligned(line, separator, numeric) for line in above]
    if (
        rows
        and len(words := above[0].split()) > 1
        and all(map(read_unit, words))
        and len(rows[0]) < 2 <= len(numeric)
    ):
        if len(words) != len(numeric):  # units that cannot be placed leave no name safe to use
            return Heading()
        rows[0] = [words[numeric.index(j)] if j in numeric else "" for j in range(max(numeric) + 1)]
    for depth, row in enumerate(rows):
        labelled = re.search(r"(?i)\w ?unit", cell_at(row, 0))
        is_setting = depth and (labelled or any(is_number(cell_at(row, j)) for j in numeric))
        if _is_unit_row(row, numeric) and not is_setting:
            others = [other for other in rows[depth + 1 : depth + 2] + rows[:depth] if _fits(other, numeric)]
            return Heading(tuple(others[0]) if others else (), tuple(row))
    # Of two commented rows of names, the lower one holds labels, unless it says more.
    if len(rows) > 1 and all(map(_COMMENT.match, above[:2])) and len(rows[0]) == len(rows[1]):
        lower, upper = (sum(bool(part) for cell in row for part in read_label(cell)) for row in rows[:2])
        if upper >= max(lower, 1) and all(map(is_text, rows[1])) and "=" not in above[1]:
            rows = rows[1:]
    for row in rows[:2]:
        cells = [cell_at(row, j) for j in numeric]
        is_setting = row is not rows[0] and any(map(is_number, cells))
        if (
            _fits(row, numeric)
            and not is_setting
            and all(re.fullmatch(r"\d{1,2}|.*[^\W\de].*", c) for c in cells if is_number(c))
        ):
            return Heading(tuple(row))
        if sum(map(bool, row)) > 1:
            break
    return Heading()


def _is_counts(line: str, separator: str) -> bool:
    """Is this a row such as "Dimension, 101, 101" or "# 6 6", which may stand between names and numbers?"""
    first, *cells = [cell for cell in split_line(_COMMENT.sub("", line), separator or "\t") if cell] or [""]
    numbers = [split_number(cell, ".")[0] for cell in cells]
    # Channels may be called 1, 2, 3.
    are_channels = is_text(first) and (any(read_label(first)) or numbers == sorted(set(numbers)))
    is_lone = len(numbers) == 1 and is_text(first) and numbers[0] > 16
    return bool(numbers) and all(number % 1 == 0 for number in numbers) and (is_lone or not are_channels)


def _aligned(line: str, separator: str, numeric: list[int]) -> list[str]:
    """Split a heading, which may be a comment, or be written with another separator than the numbers."""
    if separator == " " or (separator or "\t") not in line[:2]:  # a lone "#" names an index
        line = _COMMENT.sub("", line)
    row, wanted = split_line(line, separator or "\t"), max(numeric) + 1
    if separator == " ":
        tight = re.sub(r"\s+(?=[(\[/])|(?<=/)\s+", "", line.strip())
        choices = [
            re.split(r"\s{2,}|\t", line.strip()),
            split_line(tight, " "),
            re.split(r"(?<=[)\]])\s+|\s{2,}(?![(\[\s])", line.strip()),
        ]
        choices = [row, *choices] if not re.search(r"\s[(\[]", line) else choices
    elif not separator:
        return row
    elif realigned := _realigned(row, line, separator, numeric):
        return realigned
    elif len(row) >= wanted:
        return row
    else:
        choices = []
    choices = [split_line(line, other) for other in SEPARATORS if other not in (separator, " ")] + choices
    return next((choice for choice in choices if len(choice) == wanted), [] if separator == " " else row)


def _realigned(row: list[str], line: str, separator: str, numeric: list[int]) -> list[str]:
    """Return the names where doubled separators, or one inside a name, put them off by a certain amount."""
    named, wanted = [j for j, cell in enumerate(row) if cell], max(numeric) + 1
    if not named:
        return []
    is_padded = separator == "\t" or named == list(range(0, 2 * len(named), 2))
    if named[-1] >= wanted and len(named) == wanted and is_padded:
        return [row[j] for j in named]
    is_spread = len(numeric) > 1 and (separator == "\t" or numeric == list(range(0, wanted, 2)))
    if is_spread and named == list(range(len(numeric))) != numeric and numeric[0] == 0 and len(row) < wanted:
        return [row[numeric.index(j)] if j in numeric else "" for j in range(wanted)]
    if named[-1] >= wanted and separator == "," and '"' not in line:  # "V(a,b)" and "Time, ms"
        names: list[str] = []
        for cell in map(str.strip, re.split(r",(?![^()\[\]]*[)\]])", line.rstrip(", "))):
            quantity, own = read_label(names[-1]) if names else ("", None)
            unit = read_unit(cell, quantity) if quantity and not own else None
            if unit and unit.quantity == quantity and f", {cell}" in line:
                names[-1] += f", {cell}"
            else:
                names.append(cell)
        return names if len(names) == wanted else []
    return []


def _fits(row: list[str], numeric: list[int]) -> bool:
    """Could these be the columns' names? Side by side, only the first cycle needs any."""
    named = [j for j in numeric if cell_at(row, j)]
    if len(named) == 1 and len(numeric) > 1:
        telling = named == numeric[1:] or (any(read_label(row[named[0]])) and len(row) > numeric[1])
        return len(numeric) == 2 and telling and "=" not in row[named[0]]
    return bool(named) and any(is_text(row[j]) and re.search(r"[^\W\d]", row[j]) for j in named)


def _is_unit_row(row: list[str], numeric: list[int]) -> bool:
    cells = [cell for j in numeric if is_text(cell := cell_at(row, j))]
    others = [cell for cell in cells if not read_unit(cell) and not re.fullmatch(r"[(\[].*[)\]]", cell)]
    return len(others) < len(cells) and 2 * len(others) <= len(cells) and not any(map(_is_name, others))


def _is_name(cell: str) -> bool:
    """Does it head a column, like "time" or "I (mA)"? Then a "V" beside it is a name too."""
    quantity, unit = read_label(cell)
    has_unit = unit is not None and unit.known and "/" not in cell  # counts/ms is itself a unit
    return has_unit or cell in ("T", "Value") or bool({quantity, quantity_named(cell)} - {"", "index"})
