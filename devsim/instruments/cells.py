"""What a cell holds: a number however it is spelled, a mark for a missing one, or text."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from devsim.instruments.labels import suffix_unit

_NUMBER = re.compile(
    r"""(?:'|=")?(?P<sign>[-+−–]?)\ ?
    (?P<digits>\d{1,3}(?:[ '’\u00a0\u202f]\d{3})+(?:[.,]\d*)?|\d{1,3}(?:,\d{3})+(?:\.\d*)?
        |\d{1,3}(?:\.\d{3})+(?:,\d*)?|\d+(?:[.,]\d*)?|[.,]\d+)
    (?:\s?(?:[eEdD]|[x×*]\s?10\^)(?P<power>[-+−]?\d{1,3}))?"?\s*(?P<suffix>(?:[^\W\d]|[°℃%]){1,9})?""",
    re.VERBOSE,
)
_MISSING = re.compile(
    r"[-+]?(nan(\(ind\))?|inf(inity)?|∞|1\.#(inf|ind|qnan)\w*)|#?n/?a|n\.a\.|null|none|missing|[-–—?*]+|\.|"
    r"#(div/0|value|num|ref|name|null)[!?]?|(over|under)[ -]?(flow|load|range)|[-+]?(ol|ovl?d?|ovf|ovrflw)",
    re.IGNORECASE,
)
_BOTCHED = re.compile(r"[^\d=:]{0,12}\d*[.,]\d+([eE][-+]?\d+)?[^\d]{0,3}|[a-z.]{1,12} \d+")
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_COULD_BE_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


@functools.lru_cache(maxsize=1 << 16)
def _match(cell: str) -> re.Match[str] | None:
    match = _NUMBER.fullmatch(cell) if len(cell) < 80 else None
    return match if match and (not match["suffix"] or suffix_unit(match["suffix"])) else None


def is_number(cell: str) -> bool:
    return _match(cell) is not None


def is_text(cell: str) -> bool:
    return bool(cell) and not is_number(cell) and not _MISSING.fullmatch(cell)


def is_botched(cell: str) -> bool:
    """Is this text that was meant as a number, such as "ca. 0.5"?"""
    return bool(_BOTCHED.fullmatch(cell))


def decimal_marks(cells: Iterable[str]) -> tuple[set[str], set[str]]:
    """Return the marks that can only be decimal, and those that, as in "1,234", could also group thousands."""
    certain, possible = set(), set()
    for match in filter(None, map(_match, cells)):
        if marks := re.findall("[.,]", match["digits"]):
            if _COULD_BE_GROUPED.fullmatch(match["digits"]) and not match["power"]:
                possible.add(marks[0])
            else:
                certain.add(marks[-1] if marks.count(marks[-1]) == 1 else ".,".replace(marks[-1], ""))
    return certain, possible


def split_number(cell: str, decimal: str) -> tuple[float, str]:
    """Return a cell's number, or NaN, and the unit written after it."""
    if not (match := _match(cell)):
        return np.nan, ""
    digits = match["digits"]
    decimal = next(iter(decimal_marks([cell])[0]), decimal)
    digits = re.sub(rf"[^\d{decimal}]", "", digits).replace(",", ".")
    sign, power = "-" * (match["sign"] not in ("", "+")), (match["power"] or "0").replace("−", "-")
    return float(f"{sign}{digits}e{power}"), match["suffix"] or ""


def as_cell(value: object) -> str:
    """Return what a parser or a workbook gave, as text."""
    if isinstance(value, str):
        return value.translate(_FULL_WIDTH).strip().strip("\x00\x1a\ufeff\u200b")
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:.17e}"  # with a power, it cannot pass for grouped digits
    return "" if pd.isna(value) else str(value)
