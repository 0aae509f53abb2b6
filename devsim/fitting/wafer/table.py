"""A row for each file: what was found, or why nothing was."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from devsim.fitting.wafer.files import WaferFile
from devsim.fitting.wafer.outcome import FAILED, UNREADABLE, Outcome

WORKING, DEAD, UNMATCHED = "working", "dead", "unmatched"
STATUSES = (WORKING, DEAD, UNMATCHED, FAILED, UNREADABLE)
FIRST = ("file", "group", "verdict", "error", "threshold", "hold", "note")
_FAR_WORSE, _CLOSE = 4.0, 0.1  # times the median error; an error that passes in any case
_LACKS = {"threshold": "switch", "frequency": "oscillate"}


def column_of(parameter: str) -> str:
    """Keep a parameter apart from a column of the same name."""
    taken = (*FIRST, "status", "undetermined", "frequency", "amplitude", "mean")
    return f"parameter.{parameter}" if parameter in taken or parameter.startswith("measured_") else parameter


def fits_table(files: list[WaferFile], outcomes: list[Outcome], leader: Outcome) -> pd.DataFrame:
    """`leader` is the fit of a working device, which shows what the others should do."""
    judged = [_fault(outcome, leader) for outcome in outcomes]
    errors = [outcome.error for outcome, fault in zip(outcomes, judged, strict=True) if not fault]
    usual = float(np.median(errors)) if errors else leader.error
    rows = []
    for file, outcome, fault in zip(files, outcomes, judged, strict=True):
        status, note = fault or _mismatch(outcome, leader, usual) or (WORKING, _remarks(outcome))
        row = {"file": file.name, "group": file.group, "note": note, "status": status}
        rows.append(row if fault else row | _found(outcome))
    names = list(
        dict.fromkeys(column_of(n) for each in (leader, *outcomes) for n in each.fit.get("parameters", ()))
    )
    table = pd.DataFrame(rows)
    table = table.reindex(columns=list(dict.fromkeys([*FIRST, *names, "status", "undetermined", *table])))
    return table.astype(dict.fromkeys(("error", "threshold", "hold"), float))


def _fault(outcome: Outcome, leader: Outcome) -> tuple[str, str] | None:
    if outcome.fault:
        return outcome.fault, outcome.reason
    for key in leader.signs_of_life:
        if not outcome.file["measured"].get(key):
            return DEAD, f"The device does not {_LACKS[key]}: the file shows no {key}."
    if (kind := outcome.file["kind"]) != leader.file["kind"]:
        return FAILED, f"Its kind of measurement is {kind}, where the others' is {leader.file['kind']}."
    return None


def _mismatch(outcome: Outcome, leader: Outcome, usual: float) -> tuple[str, str] | None:
    for key in leader.signs_of_life:
        if key not in outcome.signs_of_life:
            return UNMATCHED, f"The device has a {key}, but the fitted model does not {_LACKS[key]}."
    if not outcome.error <= max(_FAR_WORSE * usual, _CLOSE) or np.isinf(outcome.error):
        return UNMATCHED, f"The model misses it by {outcome.error:.0%}, against {usual:.1%} for most files."
    return None


def _remarks(outcome: Outcome) -> str:
    dropped = outcome.file["dropped_rows"]
    return f"Rows dropped for an empty, NaN or overflowed cell: {dropped:,}." if dropped else ""


def _found(outcome: Outcome) -> dict[str, Any]:
    fit, file = outcome.fit, outcome.file
    return (
        {"verdict": fit["verdict"], "error": fit["error"], "undetermined": " ".join(fit["undetermined"])}
        | {column_of(name): estimate["value"] for name, estimate in fit["parameters"].items()}
        | file["predicted"]
        | {f"measured_{key}": value for key, value in file["measured"].items()}
    )
