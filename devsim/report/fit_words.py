"""A fit's errors in plain words, for the terminal and the report."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from devsim.config.units import format_quantity

_CURVES = {"iv": "loop", "temperature": "R(T) curve"}  # whose errors are logarithmic
_OTHERS = {"frequency": "frequencies", "pulses": "pulse curves"}
_UNITS = {"frequency": "Hz", "threshold": "V", "hold": "V"}


def _percent(share: float) -> str:
    return f"{100 * share:.{1 if share < 0.1 else 0}f} %" if share >= 0.001 else "under 0.1 %"


def error_text(error: float | None, files: Sequence[Mapping[str, Any]]) -> str:
    """A large error of a logarithm is no longer a share, and reads better in decades."""
    if error is None:
        return "no answer"
    if error < 0.15 or any(file["kind"] not in _CURVES for file in files):
        return _percent(error)
    return f"{error / math.log(10):.2g} decades"


def how_close(files: Sequence[Mapping[str, Any]], verb: str = "follows") -> str:
    """Such as "follows the loop to 2.9 %"."""
    kinds = dict.fromkeys(file["kind"] for file in files)
    return ", and ".join(_of_one_kind([f for f in files if f["kind"] == kind], verb) for kind in kinds)


def _of_one_kind(files: Sequence[Mapping[str, Any]], verb: str) -> str:
    kind, many = files[0]["kind"], len(files) > 1
    if kind == "oscillation":
        if not all(file["predicted"].get("frequency") for file in files):
            return "does not oscillate where the device does"
        frequency, amplitude = (
            _percent(max(abs((f["predicted"][key] or 0) / f["measured"][key] - 1) for f in files))
            for key in ("frequency", "amplitude")
        )
        return f"{verb} the frequency to {frequency} and the amplitude to {amplitude}" + " at worst" * many
    what = _OTHERS.get(kind) or _CURVES.get(kind, "trace") + "s" * many
    if any(file["error"] is None for file in files):
        return f"gives no answer for the {what}"
    error = error_text(math.sqrt(sum(file["error"] ** 2 for file in files) / len(files)), files)
    return f"{verb} the {what} to {error}" + " of the range" * (kind not in _CURVES)


def beside_measured(file: Mapping[str, Any]) -> list[tuple[str, str, str]]:
    """Return (name, the model's, the measured) for a file's figures, such as its threshold."""
    rows = []
    for name, measured in file.get("measured", {}).items():
        unit, predicted = _UNITS.get(name) or file["drawn"][0]["unit"], file["predicted"].get(name)
        if measured is not None or predicted is not None:
            model, device = ("none" if x is None else format_quantity(x, unit) for x in (predicted, measured))
            rows.append((name, model, device))
    return rows
