"""Match names to columns where their counts differ. Unless one match is certain, no column is named."""

from __future__ import annotations

import itertools
import re

import numpy as np

from devsim.errors import quote
from devsim.instruments.body import Body
from devsim.instruments.cells import is_number
from devsim.instruments.labels import read_label, read_unit
from devsim.instruments.layout import Heading, Layout, cell_at
from devsim.instruments.sheets import Sheet

_ASK = "which therefore stay unnamed. Say which is what with --columns."
# Columns that writers head and then leave off the end of a row.
_OPTIONAL = re.compile(r"(?i)(comment|note|remark|status|flag|event|marker|label|error|kommentar)s?|.*[=:].*")


def match_heading(sheet: Sheet, layout: Layout, body: Body) -> Heading:
    """Return the heading of a text file's table by position, and note how it was matched."""
    heading = layout.heading
    if not (cells := heading.names or heading.units):
        for line in [line.strip() for line in sheet.lines[: layout.first] if line.strip()][-3:]:
            if (
                "=" not in line
                and sum(any(read_label(word)) for word in re.split(r"[\s,;|]+", line)[:50]) > 1
            ):
                body.notes.append(f"The line {quote(line)} does not line up with the columns, {_ASK}")
                break
        return heading
    filled = [j for j, values in body.numbers.items() if j in layout.core or np.isfinite(values).mean() > 0.5]
    width = max(filled) + 1
    # A separator that ends both the heading and the rows makes no cell.
    is_padded = not cells[-1] and len(cells) != layout.width
    worded = [j for j, words in body.texts.items() if j >= layout.width and (words != "").any()]
    end = max(layout.width - is_padded, *(j + 1 for j in (*body.numbers, *worded)))
    surplus = [
        j
        for j in itertools.takewhile(lambda j: cells[j], range(end, len(cells)))
        if not (_OPTIONAL.fullmatch(cells[j]) or is_number(cells[j]) or is_number(cell_at(heading.units, j)))
    ]
    if heading.names and 0 < len(heading.units) < width and _contradict(heading):
        body.notes.append(f"The row of units is shorter than the names above the columns, {_ASK}")
        return Heading()
    if not surplus and len(cells) - is_padded >= width:
        return heading
    names = [cell for cell in cells if cell]
    places = _without_computed(heading, body) if surplus else _over_fewer(cells, filled, body)
    if places is None:
        body.notes.append(
            f"The heading has {len(names)} names ({', '.join(names[:8])}) over {width} columns, {_ASK}"
        )
        return Heading()
    if absent := [cells[j] for j in range(len(cells)) if cells[j] and j not in places]:
        body.notes.append(
            f"The heading names {', '.join(absent)}, which no column holds. The other names were taken in turn."
        )
    return Heading(
        *(
            tuple("" if j is None else cell_at(row, j) for j in places) if row else ()
            for row in vars(heading).values()
        )
    )


def _contradict(heading: Heading) -> bool:
    named = (read_label(name)[0] for name in heading.names)
    return any(quantity not in ("", "index", _quantity(heading, j)) for j, quantity in enumerate(named))


def _quantity(heading: Heading, j: int) -> str:
    quantity, unit = read_label(cell_at(heading.names, j))
    unit = read_unit(cell_at(heading.units, j), quantity) or unit
    return unit.quantity if unit else quantity


def _without_computed(heading: Heading, body: Body) -> list[int | None] | None:
    """Leave out a resistance or conductance that was to be computed, if no column is a ratio of two others."""
    quantities = [_quantity(heading, j) for j in range(len(heading.names))]
    kept: list[int | None] = [
        j
        for j, quantity in enumerate(quantities)
        if heading.names[j] and quantity not in ("resistance", "conductance")
    ]
    if not {"voltage", "current"} <= set(quantities) or len(kept) != max(body.numbers) + 1 or len(kept) > 12:
        return None
    if not all(heading.names[:-1]):  # the blank may or may not stand over a column
        return None
    with np.errstate(all="ignore"):
        for a, b, c in itertools.permutations([values[:500] for values in body.numbers.values()], 3):
            ratio = np.abs(a * b / c)
            ratio = ratio[np.isfinite(ratio) & (ratio > 0)]
            if len(ratio) < 3 or np.mean(np.abs(ratio / np.median(ratio) - 1) < 0.02) > 0.8:
                return None
    return kept


def _over_fewer(cells: tuple[str, ...], filled: list[int], body: Body) -> list[int | None] | None:
    """Place fewer names than there are cells: after a tag, or over the first of several like cycles."""
    count = len(cells) - (not cells[-1])
    tags = [j for j in range(filled[0]) if j not in body.texts or body.texts[j].nunique() == 1]
    if any(read_label(cells[0])) and filled == list(range(len(tags), len(tags) + count)):
        return [*[None] * len(tags), *range(count)]
    if count < 2 or filled != list(range(len(filled))) or len(filled) % count:
        return None
    sizes = np.array([np.nanmax(np.abs(body.numbers[j])) for j in filled]).reshape(-1, count)
    return [*range(count)] if (sizes.max(0) <= 10 * sizes.min(0)).all() else None
