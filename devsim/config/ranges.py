"""Read the values that a sweep takes a quantity through."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from devsim.config.field import Field

MAX_POINTS = 50_000_000
_FORMS = "FROM:TO:COUNT, FROM:TO:COUNT:log, or a list such as 1nF,2nF,5nF"


def read_values(field: Field, unit: str | None) -> np.ndarray:
    """Return values in SI from a range, a list with commas, or a sequence."""
    given = field.value
    if isinstance(given, str) and ":" in given:
        return _range(field, unit)
    if isinstance(given, str):
        words = [word.strip() for word in given.split(",")]
        if len({bool(re.fullmatch(r"[-+.0-9eE]+", word)) for word in words if word != "0"}) > 1:
            raise field.wrong("a unit on every value of the list, and points for decimals")
        items = [replace(field, value=word) for word in words]
    elif isinstance(given, range) or hasattr(given, "__array__"):
        array = np.asarray(given)
        if array.ndim != 1 or not array.size:
            raise field.error(f"got an array of shape {list(array.shape)}. Pass one row of values.")
        if array.dtype.kind in "fiu" and np.isfinite(array).all():
            return array.astype(float)
        items = Field.of(array.tolist(), field.origin, field.key).items()
    else:
        items = field.items()
    if not items:
        raise field.wrong(_FORMS)
    return np.array([item.quantity(unit) for item in items])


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
