"""Tell a table's samples from rows of another kind: other tags, a repeated header, counts and totals."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from devsim.instruments.cells import is_number, is_text, split_number

_COUNTS = re.compile(
    r"(?i)[#%;!*]|//|(dim(ension)?s?|counts?|size|length|shape|points|samples|channels|rows)0?$"
)
_DATA_TAG = re.compile(r"(?i)data[ _]?(value|row|point)?s?|values?")


def lead_of(row: list[str]) -> str:
    """Return the text that a row starts with, less its digits, so that time stamps are alike."""
    first = next(filter(None, row), "")
    return re.sub(r"\d+", "0", first) if is_text(first) else ""


def _shape(row: list[str]) -> frozenset[int]:
    return frozenset(j for j, cell in enumerate(row) if is_number(cell))


def _is_whole(row: list[str], least: float = -np.inf) -> bool:
    numbers = (split_number(cell, ".")[0] for cell in row if is_number(cell))
    return all(number % 1 == 0 and number >= least for number in numbers)


@dataclass(frozen=True)
class Samples:
    """What the rows of samples look like."""

    lead: str = ""  # the word that they start with
    columns: frozenset[int] = frozenset()  # that hold a number in any of them
    whole: bool = False  # are all their numbers whole?
    tagged: bool = False  # does that word say what kind of row it is? Otherwise it is a value, such as "up"
    header: frozenset[str] = frozenset()  # what rows above the table start with

    @classmethod
    def of(cls, lead: str, rows: list[list[str]], above: list[list[str]]) -> Samples:
        own = [row for row in rows if lead_of(row) == lead]
        own = own[:: max(1, len(own) // 200)]
        leads = Counter(filter(None, map(lead_of, above)))
        family = re.match(r"[A-Z][a-z]+(?=[A-Z][a-z]+$)", lead)  # such as the Meas of MeasName and MeasRow
        kin = family and any(lead_of(row).startswith(family[0]) and not _shape(row) for row in above[-4:])
        tagged = bool(kin or _DATA_TAG.fullmatch(lead))
        header = frozenset(word for word, count in leads.items() if count <= 3 and word != lead)
        return cls(lead, frozenset().union(*map(_shape, own)), all(map(_is_whole, own)), tagged, header)

    def exclude(self, rows: list[list[str]], is_rare: bool) -> bool:
        """Are these rows, which all start with one word, of another kind?"""
        lead = lead_of(rows[0])
        if lead in (self.lead, ""):
            return False
        if not self.lead and sum(map(bool, rows[0][: min(self.columns)])) > 1:  # a setting beside a sample
            return False
        if self.tagged or (lead in self.header and (is_rare or not self.lead)) or _COUNTS.match(lead):
            return True
        is_odd = all(_shape(row) != self.columns or (_is_whole(row) and not self.whole) for row in rows)
        is_wider = all(_shape(row) - self.columns for row in rows)
        return is_rare and is_odd and (is_wider or all(_is_whole(row, least=1) for row in rows))


def is_count_row(row: np.ndarray, following: int) -> bool:
    """Does a table's first row, with no word before it, give the number of rows that follow?"""
    given = row[~np.isnan(row)]
    if following < 3 or following not in given:
        return False
    is_shape = len(given) == 2 and set(given) == {following, len(row)}
    return is_shape or bool((given == following).all())
