"""The settings above and beside a table, and what they say about its columns."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from devsim.instruments.body import Body
from devsim.instruments.cells import is_number, is_text, split_number
from devsim.instruments.labels import Unit, quantity_named, read_unit, suffix_unit
from devsim.instruments.layout import Layout, cell_at
from devsim.instruments.sheets import Sheet

_PAIR = re.compile(r"([^\W\d][^=:]*?)\s*[=:]\s*(\S.*)")
_UNIT_AT_END = re.compile(r"(.*?)\s*[(\[]([^()\[\]]+)[)\]]")
INTERVAL = (
    r"(x ?)?incr(ement)?|delta ?[xt]|(sampl(e|ing)|time) ?(interval|period|step|increment)|sampling ?time|"
    r"h ?resolution|[xt] ?inc|dt"
)
RATE = r"sampl(e|ing) ?(rate|freq(uency)?)|fs"
START = r"start( ?time)?|[xt] ?(0|zero|start|origin|org)|h ?offset|time ?(offset|origin)"
X_UNIT = r"(horizontal|x|h|time) ?(units?( label)?|dimension)"
TIME_BASE = r"time ?base|horizontal ?scale"
VOLTS_PER_DIVISION = r"volt ?base|vertical ?scale|volts?[ /]?div"
_OWN_UNITS = r"(y|v|vertical|data|column)? ?units?( label)?"
LIMIT = r"(.* )?(limit|compliance)( ?\d)?"


@dataclass(frozen=True)
class Setting:
    key: str
    column: int  # of the key
    values: tuple[str, ...]  # the cells after it


def _unknown(word: str) -> Unit | None:
    is_unit = is_text(word) and re.fullmatch(r"[^\d:=]{1,16}", word) and not quantity_named(word)
    return Unit(word, known=False) if is_unit else None


class Settings:
    def __init__(self, sheet: Sheet, layout: Layout, decimal: str) -> None:
        self.sheet, self.layout = sheet, layout
        self.decimal, self.entries = decimal, []
        for row in sheet.head[: layout.first]:
            for j, cell in enumerate(row):
                if pair := _PAIR.fullmatch(cell.lstrip("#;%. ")):
                    self.entries.append(Setting(pair[1], j, (pair[2],)))
                if is_text(cell) and any(row[j + 1 :]):
                    self.entries.append(Setting(cell.strip("#;%.:= "), j, tuple(row[j + 1 :])))
        if sheet.separator == " ":
            pairs = (_PAIR.fullmatch(line.strip("#;% ")) for line in sheet.lines[: layout.first])
            self.entries = [Setting(pair[1], 0, (pair[2],)) for pair in pairs if pair] + self.entries
        for row, j in itertools.product(sheet.head[layout.first :], layout.beside):
            if cell_at(row, j):
                self.entries.append(Setting(row[j - 1], j - 1, (row[j],)))
        # A heading with a number where its unit would stand.
        for j, (name, value) in enumerate(zip(layout.heading.names, layout.heading.units, strict=False)):
            if is_number(value):
                self.entries.append(Setting(name, j, (value,)))

    def segments(self, body: Body) -> Iterator[tuple[slice, Settings]]:
        """Yield the rows of each repeat of the table, and the settings in the header before it."""
        bounds = itertools.pairwise([*body.blocks, len(body.lines)])
        for (start, end), (rows, heading) in zip(bounds, body.headers, strict=True):
            sheet = replace(self.sheet, head=rows, lines=[" ".join(row) for row in rows])
            layout = replace(self.layout, first=len(rows), beside=(), heading=heading)
            yield slice(start, end), Settings(sheet, layout, self.decimal)

    def named(self, pattern: str) -> list[Setting]:
        def plain(key: str) -> str:
            return re.sub(r"[_.\s]+", " ", re.sub(r"[(\[].*", "", key)).strip().lower()

        return [entry for entry in self.entries if re.fullmatch(pattern, plain(entry.key))]

    def number(self, pattern: str, *units: str) -> float | None:
        """Return the last setting so named, in SI, if it is bare or in one of `units`."""
        for entry in reversed(self.named(pattern)):
            text = re.sub(r"^\w+:", "", next(filter(None, entry.values), ""))
            written = _UNIT_AT_END.fullmatch(text) or _UNIT_AT_END.fullmatch(entry.key)
            text = re.sub(
                r"(?i)\s*sa?(mples)?/s(ec)?$", "Hz", text.partition("(")[0].partition("[")[0].strip()
            )
            value, suffix = split_number(text, self.decimal)
            after = cell_at(entry.values, 1) if not suffix and read_unit(cell_at(entry.values, 1)) else ""
            spelled = suffix or (written[2] if written else after)
            unit = (
                read_unit(spelled, "time" if "s" in units else "")
                if len(spelled) > 1 or spelled in "sSVA"
                else None
            )
            unit = unit or (suffix_unit(spelled) if spelled else Unit(""))
            if np.isfinite(value) and unit and unit.name in ("", *units):
                return value * unit.factor
        return None

    def x_unit(self) -> Unit | None:
        """Return the unit of the horizontal axis, if the file states one."""
        for entry in self.named(X_UNIT):
            word = next(filter(None, entry.values), "")
            return Unit("s") if word.lower() == "time" else read_unit(word, "time") or Unit(word, known=False)
        return Unit("s") if self.named(TIME_BASE) else None

    def units(self, columns: list[int], time: list[int], outright: bool = False) -> dict[int, Unit]:
        """Return what rows such as "Vertical Units,V,V,A" say, for the columns other than `time`.

        With `outright`, only what is said of each column in a row that can be about nothing else.
        """
        found: dict[int, Unit] = {}
        others = [j for j in columns if j not in time]
        for entry in self.named(_OWN_UNITS if outright else r"(?!.*axis).*units?( label)?"):
            heads_column = entry.column > 0 and entry.key.lower() == "unit" and len(entry.values) > 1
            if entry in self.named(X_UNIT) or self._is_heading(entry) or (outright and heads_column):
                continue
            words = [
                re.sub(r"^\w+:", "", word) for cell in entry.values for word in re.split(r"\s+(?=\w+:)", cell)
            ]
            words = list(itertools.takewhile(lambda word: not re.search("(?i)unit", word), words))
            units = {
                entry.column + 1 + k: unit
                for k, word in enumerate(words)
                if word and (unit := read_unit(word) or (_unknown(word) if outright else None))
            }
            right = [j for j in others if j > entry.column]
            if len(units) == 1 and len(right) > 1 and set(units) <= set(columns) and any(words[1:]):
                found |= units
            elif len(units) == 1:
                found |= dict.fromkeys(right, *units.values()) if len(others) == 1 or not outright else {}
            elif len(units) in (len(others), len(columns)):
                found |= zip(others if len(units) == len(others) else columns, units.values(), strict=True)
            elif self.layout.heading.names:
                found |= units
        return found

    def unit_of(self, name: str, quantity: str) -> Unit | None:
        """Return the unit in a setting that names its column or quantity, such as "Current unit: mA"."""
        for owner in filter(None, (re.escape(name.lower().replace("_", " ")), quantity)):
            for entry in self.named(f"{owner} ?units?|units? (of )?{owner}"):
                word = next(filter(None, entry.values), "")
                if not self._is_heading(entry) and (unit := read_unit(word, quantity) or _unknown(word)):
                    return unit
        return None

    def _is_heading(self, entry: Setting) -> bool:
        heading = self.layout.heading
        return entry.values in (heading.names[entry.column + 1 :], heading.units[entry.column + 1 :])

    def as_dict(self) -> dict[str, str]:
        return {entry.key: next(filter(None, entry.values), "") for entry in reversed(self.entries)}
