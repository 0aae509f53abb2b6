"""Fit one file of many. Whatever goes wrong with it becomes its outcome, and the others go on."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from devsim.config.field import Field
from devsim.errors import DevsimError
from devsim.fitting.fit import conclude, solve
from devsim.fitting.problem import read_problem
from devsim.fitting.ranking import best_fit
from devsim.fitting.requirements import Requirements
from devsim.fitting.result import Fit
from devsim.fitting.search import refine
from devsim.fitting.wafer.files import WaferFile
from devsim.instruments.reader import table_from
from devsim.physics.profile import Profile

FAILED = "failed"
UNREADABLE = "unreadable"
_MAX_DROPPED = 0.2  # of a file's rows, unless the user asked for it
_NEARBY_STEPS = 15
_MAX_DRAWN = 400  # points of a file
_SIGNS_OF_LIFE = ("threshold", "frequency")


@dataclass(frozen=True)
class Outcome:
    """Plain data, so that it can be sent and stored."""

    fit: dict[str, Any] = field(default_factory=dict)  # its summary; empty if there is none
    profile: dict[str, Any] = field(default_factory=dict)
    curve: dict[str, list[float | None]] = field(default_factory=dict)  # x, measured and model, thinned
    fault: str = ""  # UNREADABLE or FAILED
    reason: str = ""

    @property
    def file(self) -> dict[str, Any]:
        return self.fit["files"][0]

    @property
    def error(self) -> float:
        return math.inf if self.fit.get("error") is None else self.fit["error"]

    @property
    def missed(self) -> bool:
        """Does the data have a figure, such as a hold, that the model lacks?"""
        return any(
            value and not self.file["predicted"].get(key) for key, value in self.file["measured"].items()
        )

    def lives_like(self, other: Outcome) -> bool:
        """Was it fitted, and does its data show the other's signs of life?"""
        return bool(self.fit) and all(self.file["measured"].get(key) for key in other.signs_of_life)

    @property
    def signs_of_life(self) -> list[str]:
        """What shows, in the data and in the model, that the device switches."""
        return [
            key
            for key in _SIGNS_OF_LIFE
            if self.file["measured"].get(key) and self.file["predicted"].get(key)
        ]


def fit_alone(settings: Field, start: Profile | None, file: WaferFile, nearby: bool = False) -> Outcome:
    """Without a `start`, the settings name the profile. If it is `nearby`, few other starts are tried."""
    if file.path and not file.path.exists():
        raise DevsimError(
            f"{file.path}: it is gone. A cluster's workers must see the files under the same path."
        )
    options = replace(settings, value=settings.mapping() | file.entry.mapping())
    asked = options.get("drop_missing").value is not None and options.get("drop_missing").flag()
    entry = replace(file.entry, value=file.entry.mapping() | {"drop_missing": Field(True, settings.origin)})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the summary holds them
        try:
            own = replace(settings, value=settings.mapping() | {"data": entry})
            fit = _fit_nearby(own, start) if start and nearby else best_fit(own, start)
        except DevsimError as error:
            reason = _without_place(str(error), file, settings)
        except Exception as error:
            reason = f"the fit broke down ({type(error).__name__}: {error})."
        else:
            return _outcome_of(fit, asked)
        return Outcome(fault=FAILED if _is_readable(file, options) else UNREADABLE, reason=reason)


@np.errstate(all="ignore")
def _fit_nearby(settings: Field, start: Profile) -> Fit:
    problem = read_problem(start, settings)
    optimum = solve(replace(problem, max_steps=min(problem.max_steps, _NEARBY_STEPS)))
    if not optimum.converged:
        required = Requirements(problem.profile.model, problem.limits, ignored=problem.idle)
        optimum = refine(problem.objectives, optimum.space, required, problem.max_steps)
    return replace(conclude(problem, optimum), _start=start)


def lost(file: WaferFile) -> Outcome:
    return Outcome(fault=FAILED, reason="its process died twice, perhaps for lack of memory.")


def _outcome_of(fit: Fit, may_drop: bool) -> Outcome:
    points, dropped = fit.to_frame(), fit.files[0]["dropped_rows"]
    if not may_drop and dropped > max(_MAX_DROPPED * (len(points) + dropped), 1):
        reason = f"{dropped:,} rows have an empty, NaN or overflowed cell. Mend it, or add --drop-missing."
        return Outcome(fault=UNREADABLE, reason=reason)
    points = points[points.series == points.series.iloc[0]]
    points = points.iloc[:: math.ceil(len(points) / _MAX_DRAWN)]
    curve = {
        name: [float(f"{x:.6g}") if math.isfinite(x) else None for x in points[name]]
        for name in ("x", "measured", "model")
    }
    name = (fit._start or fit.profile).name
    return Outcome(fit.summary(), fit.profile.to_dict() | {"name": name}, curve)


def _is_readable(file: WaferFile, options: Field) -> bool:
    try:
        return file.path is None or table_from(file.path, options) is not None
    except Exception:
        return False


def _without_place(message: str, file: WaferFile, settings: Field) -> str:
    """The row names the file already."""
    for place in (settings.origin, str(file.path), file.name):
        message = message.removeprefix(f"{place}: ").removeprefix(f"{place}, ")
    return " ".join(message.replace(str(file.path), file.name).split())
