"""Solve a stretch of a sweep's points. One that is invalid or fails is marked, and the rest go on."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from devsim.analysis.can_oscillate import can_oscillate, has_window
from devsim.analysis.locking import MEMBER, firing_members, judge_members
from devsim.analysis.regime import DOUBTS, FAILED, FIGURES, INVALID, OSCILLATING, judge
from devsim.physics.model import Model
from devsim.solver.solve import FAILURES, solver_of
from devsim.sweeps import fixed_step
from devsim.sweeps.grid import SweepGrid

RESULT = np.dtype(
    [
        ("regime", np.int8),  # a position in REGIMES
        *((name, np.float64) for name in FIGURES),
        ("spike_count", np.int64),
        ("note", np.int16),  # a position in `notes`
        ("can_oscillate", np.bool_),
    ]
)


def result_dtype(grid: SweepGrid) -> np.dtype:
    """Return RESULT; for a circuit, with a MEMBER for each device that can spike."""
    members = len(firing_members(grid.profile.model)) if grid.backend == "cpu" else 0
    return np.dtype([*RESULT.descr, ("members", MEMBER, (members,))]) if members else RESULT


@functools.lru_cache(maxsize=64)
def notes(model: Model) -> list[str]:
    failures = [f"Failed: {text}." for text in FAILURES.values()]
    return [*DOUBTS, *failures, *(f"Invalid: it needs {text}." for text in model.conditions)]


def solve_points(grid: SweepGrid, part: range, stop: np.ndarray | None = None) -> np.ndarray:
    """Return a RESULT for each point. Another thread ends the work early by setting `stop[0]`."""
    model, values = grid.profile.model, grid.values(np.arange(part.start, part.stop))
    results = np.zeros(len(part), result_dtype(grid))
    broken = np.broadcast_to(model.first_broken(values), len(part))
    results["regime"], results["note"] = INVALID, len(DOUBTS) + len(FAILURES) + broken
    if (valid := broken < 0).any():
        results[valid] = _solve_valid(grid, _among(values, valid), stop)
    for name in FIGURES:
        results[name][results["regime"] >= INVALID] = np.nan
    return results


def _among(values: dict[str, Any], chosen: np.ndarray) -> dict[str, Any]:
    return {name: value[chosen] if np.ndim(value) else value for name, value in values.items()}


def _solve_valid(grid: SweepGrid, values: dict[str, Any], stop: np.ndarray | None) -> np.ndarray:
    model, gains = grid.profile.model, values[grid.gain]
    if grid.backend == "gpu":
        outcome = fixed_step.run(grid.profile, values, grid.waveform, gains, grid.duration)
    else:
        outcome = solver_of(model).many(values, grid.waveform, gains, grid.duration, grid.tolerance, stop)
    found = judge(model, values, outcome, grid.duration, grid.waveform.steady_from(grid.duration) is not None)
    results, status = np.zeros(len(gains), result_dtype(grid)), outcome.summaries["status"]
    for name in (*FIGURES, "spike_count"):
        results[name] = found[name]
    results["regime"] = np.where(status, FAILED, found["regime"])
    results["note"] = np.where(status, len(DOUBTS) + status - 1, found["doubt"])
    if results.dtype != RESULT:
        steady_from = grid.waveform.steady_from(grid.duration) or 0.0
        results["members"] = judge_members(model, values, outcome, grid.duration, steady_from)
    if seeks_window(grid):
        quiet = results["regime"] != OSCILLATING
        start = gains[quiet] * grid.waveform.peak
        results["can_oscillate"] = ~quiet
        results["can_oscillate"][quiet] = can_oscillate(
            model, _among(values, quiet), start, grid.duration, stop
        )
    return results


def seeks_window(grid: SweepGrid) -> bool:
    """Is each drawn device tried at other drives as well?"""
    return bool(grid.samples) and has_window(grid.profile.model) and grid.profile.model.needs_drive
