"""Read the values that a sweep takes a quantity through."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from devsim.config.field import Field

MAX_POINTS = 50_000_000
_FORMS = "FROM:TO:COUNT, FROM:TO:COUNT:log, or a list such as 1nF,2nF,5nF"


def is_range(field: Field) -> bool:
    return isinstance(field.value, str) and ":" in field.value


def read_list(field: Field) -> list[Field]:
    """Return the items of a sequence or of a list with commas, as written. They may be text."""
    items = field.items()
    if isinstance(field.value, str):
        words = [word.strip() for word in field.value.split(",")]
        # "1,5V" may well mean 1.5 V.
        numbers = [word for word in words if re.match(r"[-+]?\.?[0-9]", word) and word != "0"]
        if len({bool(re.fullmatch(r"[-+.0-9eE]+", word)) for word in numbers}) > 1:
            raise field.wrong("a unit on every value of the list, and points for decimals")
        items = [replace(field, value=word) for word in words]
    if not items:
        raise field.wrong(_FORMS)
    return items


def read_values(field: Field, unit: str | None) -> np.ndarray:
    """Return values in SI from a range, a list with commas, or a sequence."""
    given = field.value
    if is_range(field):
        return _range(field, unit)
    if isinstance(given, range) or (hasattr(given, "__array__") and not isinstance(given, str)):
        array = np.asarray(given)
        if array.ndim != 1 or not array.size:
            raise field.error(f"got an array of shape {list(array.shape)}. Pass one row of values.")
        if array.dtype.kind in "fiu" and np.isfinite(array).all():
            return array.astype(float)
        field = Field.of(array.tolist(), field.origin, field.key)
    return np.array([item.quantity(unit) for item in read_list(field)])


def _range(field: Field, unit: str | None) -> np.ndarray:
    parts = [replace(field, value=part.strip()) for part in field.value.split(":")]
    if len(parts) < 3 or [part.value for part in parts[3:]] not in ([], ["log"], ["lin"]):
        raise field.wrong(_FORMS)
    first, last, count = parts[0].quantity(unit), parts[1].quantity(unit), parts[2].integer(2, MAX_POINTS)
    if parts[-1].value != "log":
        return np.linspace(first, last, count)
    if np.sign(first) * np.sign(last) <= 0:
        raise field.wrong("two ends of one sign, and neither 0, for a log range")
    return np.geomspace(first, last, count)
