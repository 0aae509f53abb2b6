"""Turn the rows of a sheet's table into numbers. Text between and after them is left out, and noted."""

from __future__ import annotations

import functools
import itertools
import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from devsim.errors import DevsimError, quote
from devsim.instruments.cells import as_cell, decimal_marks, is_botched, is_number, is_text, split_number
from devsim.instruments.labels import Unit, suffix_unit
from devsim.instruments.layout import HEADING_LINES, Heading, Layout, cell_at, read_heading
from devsim.instruments.row_kinds import is_count_row, lead_of
from devsim.instruments.sheets import Sheet

_OVERFLOW = 1e37  # SCPI's marks are 9.9e37 and 9.91e37
_SUMMARY = re.compile(
    r"(?i)(grand )?(total|sum|mean|average|avg|median|std|stdev|min|max|summe|mittelwert)\b"
)
_MAX_KINDS = 500  # more different words than this are values, and no tags
_OTHER_OVERFLOW = 7e22  # parameter analysers'


@dataclass
class Body:
    """Columns are keyed by their position in the file."""

    lines: np.ndarray  # each row's line, from 1
    decimal: str
    numbers: dict[int, np.ndarray] = field(default_factory=dict)  # as written
    cell_units: dict[int, list[Unit | None]] = field(default_factory=dict)  # where cells carry their own
    texts: dict[int, pd.Series] = field(default_factory=dict)
    blocks: list[int] = field(default_factory=list)  # rows at which a further table starts
    headers: list[tuple[list[list[str]], Heading]] = field(default_factory=list)  # above each of those
    notes: list[str] = field(default_factory=list)


def listed(lines: np.ndarray, most: int = 12) -> str:
    """Return such as "line 4" or "lines 4, 9 and 3 more"."""
    more = f" and {len(lines) - most:,} more" if len(lines) > most else ""
    return f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines[:most]))}{more}"


def read_body(sheet: Sheet, layout: Layout, decimal: str | None) -> Body:
    mark = decimal or _decimal_mark(sheet, layout)
    frame = sheet.body(layout.first, "." if sheet.separator == "," else mark)
    frame = frame.drop(columns=[j - side for j in layout.beside for side in (0, 1)], errors="ignore")
    body = Body(np.arange(len(frame)) + layout.first + 1, mark)
    foreign: dict[int, np.ndarray] = {}  # where a column of numbers has text
    for j, column in frame.items():
        if column.dtype.kind in "iuf":
            body.numbers[j] = column.to_numpy(float, copy=False)
        else:
            _convert(body, j, column, foreign, j in layout.core)
    body.numbers = {j: values for j, values in body.numbers.items() if not np.isnan(values).all()}

    keep = np.zeros(len(frame), bool)
    for values in body.numbers.values():
        keep |= ~np.isnan(values)
    _drop_summaries(body, frame, keep)
    starts: list[int] = []
    others = _other_kinds(layout, body, frame, keep)
    if foreign or others.any():
        keep, starts = _without_text(layout, body, frame, foreign, keep, others)
    _drop_counts(body, keep, starts)
    if not keep.all():
        body.lines, body.texts = body.lines[keep], {j: cells[keep] for j, cells in body.texts.items()}
        body.numbers = {j: values[keep] for j, values in body.numbers.items()}
        body.cell_units = {j: list(np.array(units, object)[keep]) for j, units in body.cell_units.items()}
        body.numbers = {j: values for j, values in body.numbers.items() if not np.isnan(values).all()}
    body.blocks = [int(keep[:start].sum()) for start in starts]
    blank_overflows(body)
    return body


def _decimal_mark(sheet: Sheet, layout: Layout) -> str:
    cells = [cell_at(row, j) for row in sheet.head[layout.first :] for j in layout.core]
    certain, possible = decimal_marks(cells)
    if not sheet.separator:  # where numbers are stored as such, only those typed as text tell
        certain, possible = decimal_marks(cell for cell in cells if not re.search(r"\.\d{17}e", cell))
    if len(certain) == 1:
        return certain.pop()
    if not certain and possible == {","} and sheet.separator != ";":
        example = next(cell for cell in cells if "," in cell and is_number(cell))
        raise DevsimError(
            f"in numbers such as {quote(example)}, the comma could mark decimals or thousands. "
            "Write --decimal comma or --decimal point."
        )
    return "," if possible == {","} and not certain else "."


def _as_texts(column: pd.Series) -> pd.Series:
    codes, spellings = pd.factorize(column)
    merged, words = pd.factorize(np.array([*map(as_cell, spellings), ""], object))
    return pd.Series(pd.Categorical.from_codes(merged[codes], words))


def _convert(body: Body, j: int, column: pd.Series, foreign: dict[int, np.ndarray], is_core: bool) -> None:
    """Read a column that the fast parser could not; only its odd cells are looked at one by one."""
    if not is_core and column.iloc[:5000].nunique() <= _MAX_KINDS:  # tags and flags: a few words, often
        texts = _as_texts(column)
        if all(is_text(word) and not is_botched(word) for word in texts.cat.categories if word):
            body.texts[j] = texts
            return
    plain = column.astype(object)
    if body.decimal == ",":
        plain = plain.map(lambda v: v if not isinstance(v, str) else "x" if "." in v else v.replace(",", "."))
    values = pd.to_numeric(plain, errors="coerce").to_numpy(float, copy=True)
    if column.dtype.kind in "bMm":
        values[:] = np.nan
    odd = np.flatnonzero(np.isnan(values) & column.notna().to_numpy())
    codes, spellings = pd.factorize(column.iloc[odd].astype(object))
    cells = [as_cell(spelling) for spelling in spellings]
    certain, _ = decimal_marks(cells)
    mark = certain.pop() if len(certain) == 1 and np.isnan(values).all() else body.decimal
    parsed = [split_number(cell, mark) for cell in cells]
    values[odd] = np.array([number for number, _ in parsed])[codes]
    text = np.zeros(len(column), bool)
    text[odd] = np.array([is_text(cell) for cell in cells], bool)[codes]
    words = np.array([is_text(cell) and not is_botched(cell) for cell in cells], bool)[codes]
    if not is_core and words.sum() > np.isfinite(values).sum():
        body.texts[j] = _as_texts(column)
        return
    body.numbers[j] = values
    if text.any():
        foreign[j] = text
    if any(suffix for _, suffix in parsed):
        units = np.full(len(column), None)
        units[odd] = np.array([suffix_unit(suffix) if suffix else None for _, suffix in parsed])[codes]
        body.cell_units[j] = list(units)


def _drop_summaries(body: Body, frame: pd.DataFrame, keep: np.ndarray) -> None:
    """Leave out rows such as "Total" under the table."""
    for index in np.flatnonzero(keep[-50:])[::-1] + max(len(keep) - 50, 0):
        if not _SUMMARY.match(label := lead_of([as_cell(value) for value in frame.iloc[index]])):
            return
        keep[index] = False
        body.notes.append(f"The row {quote(label)} on line {body.lines[index]} was left out.")


def _row(frame: pd.DataFrame, index: int) -> list[str]:
    cells = frame.iloc[index]
    return [as_cell(cells.get(j)) for j in range(max(frame.columns) + 1)]


def _other_kinds(layout: Layout, body: Body, frame: pd.DataFrame, numeric: np.ndarray) -> np.ndarray:
    """Return the rows that hold numbers after a word that no sample starts with."""
    others = np.zeros(len(frame), bool)
    for j in (j for j in body.texts if j < min(layout.core)):
        codes, words = body.texts[j].cat.codes.to_numpy(), body.texts[j].cat.categories
        groups, leads = pd.factorize(pd.Series(words, dtype=object).str.replace(r"\d+", "0", regex=True))
        codes = np.where(numeric, groups[codes], -1)
        counts = np.bincount(codes[numeric], minlength=len(leads))
        for k in np.flatnonzero(counts) if len(leads) <= _MAX_KINDS else ():
            if leads[k] not in (layout.samples.lead, ""):
                rows = [_row(frame, i) for i in np.flatnonzero(codes == k)[:20]]
                if layout.samples.exclude(rows, 3 * counts[k] <= counts.max()):
                    others |= codes == k
    return others


def _drop_counts(body: Body, keep: np.ndarray, starts: list[int]) -> None:
    for start, end in itertools.pairwise([0, *starts, len(keep)]):
        first, size = start + int(keep[start:end].argmax()), int(keep[start:end].sum())
        if is_count_row(np.array([values[first] for values in body.numbers.values()]), size - 1):
            keep[first] = False
            body.notes.append(f"Line {body.lines[first]} gives the number of rows, and was left out.")


def _without_text(
    layout: Layout,
    body: Body,
    frame: pd.DataFrame,
    foreign: dict[int, np.ndarray],
    numeric: np.ndarray,
    others: np.ndarray,
) -> tuple[np.ndarray, list[int]]:
    """Return which rows belong to the table, and where its repeats start."""
    text = np.logical_or.reduce([others, *(foreign[j] for j in foreign if j in layout.core)])
    data = numeric & ~text
    used = np.flatnonzero(data | text)
    runs = np.split(used, np.flatnonzero(np.diff(data[used])) + 1)

    row = functools.cache(functools.partial(_row, frame))
    columns = [j for j, values in body.numbers.items() if not np.isnan(values[data]).all()]
    lead, starts, ours = lead_of(row(int(data.argmax()))), [], True
    gap: list[int] = []

    def follows_heading() -> bool:
        lines = ["".join(row(i)) for i in gap[-1 - bool(layout.heading.units) :]]
        return bool(layout.heading.names) and _repeats(lines, layout.heading)

    for run in runs:
        # A row that starts with another word than the table's is a setting, whatever numbers follow.
        if not data[run[0]] or (
            run[0]
            and all(lead_of(row(i)) not in (lead, "") for i in run[:50])
            and (layout.tag or not lead)
            and not follows_heading()
        ):
            gap += list(run)
            data[run] = False
            continue
        if gap:
            _refuse_typos(body, foreign, gap, [row(i) for i in gap[:3]], layout)
            header = [row(i) for i in range(gap[0], run[0])[-_MAX_KINDS:] if any(row(i))]
            above = ["\t".join(cell.replace("\t", " ") for cell in cells) for cells in header[::-1]]
            heading = read_heading(above[:HEADING_LINES], "", columns)
            if heading != Heading() and layout.heading != Heading():
                ours = _same(heading, layout.heading, columns) or _repeats(above, layout.heading)
            starts += [run[0]] * ours
            body.headers += [(header, heading)] * ours
            if not ours:
                body.notes.append(
                    f"Another table, with other headings, starts on line {body.lines[run[0]]}. It was left out."
                )
        data[run], gap = ours, []
    if (stray := np.flatnonzero(text)).size:
        body.notes.append(f"Text among or after the numbers was left out: {listed(body.lines[stray], 4)}.")
    for j, wrong in foreign.items():
        if (bad := np.flatnonzero(wrong & data)).size:
            body.notes.append(
                f"Column {j + 1} has text in place of a number on {listed(body.lines[bad], 4)}."
            )
    return data, starts


def _same(found: Heading, wanted: Heading, columns: list[int]) -> bool:
    def words(heading: Heading) -> list[str]:
        return [re.sub(r"\s", "", cell_at(heading.names, j) + cell_at(heading.units, j)) for j in columns]

    return "".join(words(found)) == "".join(words(wanted))


def _repeats(above: list[str], wanted: Heading) -> bool:
    """Do these lines hold the first table's names and units, however they are spaced?"""
    *lines, names, units = (
        re.sub(r"\W", "", text)
        for text in (*above[:HEADING_LINES], "".join(wanted.names), "".join(wanted.units))
    )
    return all(text in lines for text in (names, units) if text)


def _refuse_typos(
    body: Body, foreign: dict[int, np.ndarray], gap: list[int], rows: list[list[str]], layout: Layout
) -> None:
    """In the middle of a table, a row of numbers with one odd cell is a mistake and no remark."""
    for index, cells in zip(gap, rows, strict=False):
        wrong = [j for j in layout.core if j in foreign and foreign[j][index]]
        numbers = sum(is_number(cell_at(cells, j)) for j in layout.core)
        is_remark = len(gap) > 2 or re.match(r"[#%;!*]|//", next(filter(None, cells), ""))
        lead, samples = lead_of(cells), layout.samples
        is_header = lead in samples.header or (samples.tagged and lead != samples.lead)
        if (
            len(wrong) == 1
            and not (is_remark or is_header)
            and (numbers or re.match(r"[-+.]?\d", cells[wrong[0]]))
        ):
            if any(cell_at(cells, j) == cell_at(layout.heading.names, j) for j in wrong):
                continue
            raise DevsimError(
                f"line {body.lines[index]}, column {wrong[0] + 1}: got {quote(cells[wrong[0]])}. "
                "Write a number, or leave the cell empty."
            )


def blank_overflows(body: Body) -> None:
    for j, values in body.numbers.items():
        if max(np.nanmax(values), -np.nanmin(values)) >= _OTHER_OVERFLOW / 2:
            size = np.abs(values)
            marks = (size >= _OVERFLOW) | np.isclose(size, _OTHER_OVERFLOW, rtol=1e-6, atol=0)
            if marks.any():
                body.numbers[j] = np.where(marks, np.nan, values)
                body.notes.append(
                    f"Column {j + 1} has overflow marks, read as missing, on {listed(body.lines[marks], 4)}."
                )
