"""Sweep a device over a grid of values, or over its spread."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from devsim.errors import warn_once
from devsim.lab import fixed_step
from devsim.lab.cluster import on_cluster
from devsim.lab.plan import TOLERANCE, Plan, read_plan
from devsim.lab.points import FIGURES, RESULT, notes, seeks_window, solve_points
from devsim.lab.regime import DOUBTS, FAILED, INVALID, OSCILLATING, REGIMES
from devsim.physics.field import Field
from devsim.physics.profile import ProfileLike, load_profile
from devsim.solver.solve import solver_of

_CHECKED_POINTS = 64  # of a fixed-step sweep, against the accurate solver


def sweep(
    profile: ProfileLike,
    vary: Mapping[str, Any] | None = None,
    drive: Any = None,
    duration: float | str | None = None,
    *,
    samples: int | None = None,
    spread: Mapping[str, float | str] | None = None,
    seed: int = 0,
    tolerance: float = TOLERANCE,
    backend: str = "cpu",
    threads: int | None = None,
    scheduler: str | None = None,
) -> pd.DataFrame:
    """Simulate every combination of the values in `vary`, and return a row for each, in SI.

    `vary` maps a parameter, or "drive", to values: a sequence, "2V:12V:100" or "1k:1M:50:log".
    `samples` draws that many devices at each grid point, from the profile's spread and `spread`.
    `backend="gpu"` takes fixed steps. `scheduler` is the address of a Dask cluster.
    `.attrs["summary"]` holds the counts and warnings, and `.attrs["units"]` the units.
    """
    settings = {"vary": vary, "drive": drive, "duration": duration, "samples": samples, "spread": spread}
    settings |= {"seed": seed, "tolerance": tolerance, "backend": backend, "threads": threads}
    given = Field.of(settings | {"scheduler": scheduler}, "sweep")
    plan = read_plan(load_profile(profile), given)
    results = np.empty(plan.size, RESULT)
    for part, found in solve_parts(plan, plan.parts(), given):
        results[part.start : part.stop] = found
    return tabulate(plan, results)


def solve_parts(plan: Plan, parts: Sequence[range], settings: Field) -> Iterator[tuple[range, np.ndarray]]:
    """Yield each part with its results, as they finish. `settings` may give `threads` or a `scheduler`."""
    if settings.get("scheduler").value is not None:
        yield from on_cluster(settings.get("scheduler").text(), solve_points, plan, parts)
        return
    if plan.backend == "gpu":
        yield from ((part, solve_points(plan, part)) for part in parts)
        return
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = cores if settings.get("threads").value is None else settings.get("threads").integer(most=4096)
    solver_of(plan.profile.model)
    pool, stop = ThreadPoolExecutor(threads), np.zeros(1, bool)
    try:
        waiting = {pool.submit(solve_points, plan, part, stop): part for part in parts}
        for future in as_completed(waiting):
            yield waiting.pop(future), future.result()
    finally:
        stop[0] = True
        pool.shutdown(cancel_futures=True)


def column_of(name: str) -> str:
    """Keep a parameter apart from a result of the same name."""
    return f"parameter.{name}" if name in (*(RESULT.names or ()), "sample") else name


def tabulate(plan: Plan, results: np.ndarray) -> pd.DataFrame:
    points, model = np.arange(plan.size), plan.profile.model
    on_grid, sample = plan.grid(points)
    columns: dict[str, Any] = {column_of(name): values for name, values in on_grid.items()}
    units = {column_of(name): plan.units[name] for name in plan.axes}
    drawn = {name: f"{name}.drawn" if name in plan.axes else column_of(name) for name in plan.spread}
    if plan.samples:
        values = plan.values(points)
        columns |= {"sample": sample} | {column: values[name] for name, column in drawn.items()}
        units |= {column: plan.units[name] for name, column in drawn.items()}
    columns["regime"] = pd.Series(REGIMES).take(results["regime"]).array
    columns |= {name: results[name] for name in (*FIGURES, "spike_count")}
    if seeks_window(plan):
        columns["can_oscillate"] = results["can_oscillate"]
    columns["note"] = pd.Categorical.from_codes(results["note"], notes(model)).remove_unused_categories()
    table = pd.DataFrame(columns)
    units |= {"frequency": "Hz", "amplitude": model.amplitude_unit, "energy_per_spike": "J"}
    layout = {"axes": [column_of(name) for name in plan.axes], "drawn": list(drawn.values())}
    table.attrs = {"units": units, "summary": layout | _summary(plan, results)}
    for warning in table.attrs["summary"]["warnings"]:
        warn_once(warning, key=(warning, plan.profile, plan.duration))
    return table


def _summary(plan: Plan, results: np.ndarray) -> dict[str, Any]:
    regime, texts = results["regime"], notes(plan.profile.model)
    summary: dict[str, Any] = {
        "points": plan.size,
        "regimes": dict(zip(REGIMES, np.bincount(regime, minlength=len(REGIMES)).tolist(), strict=True)),
    }
    warnings = [
        f"{count:,} of {plan.size:,} points{' are in doubt' * (code < len(DOUBTS))}. {texts[code]}"
        for code, count in enumerate(np.bincount(results["note"]))
        if code and count
    ]
    if (frequency := results["frequency"][regime == OSCILLATING]).size:
        summary["frequency"] = {"min": frequency.min().item(), "max": frequency.max().item()}
    if plan.samples:
        # A device stays the same one at every drive.
        drives = tuple(i for i, name in enumerate(plan.axes) if name == plan.gain)
        invalid = (regime == INVALID).reshape(plan.shape).all(drives)
        summary |= {"devices": invalid.size, "invalid_devices": int(invalid.sum())}
        if seeks_window(plan):
            able = (results["can_oscillate"] | (regime == FAILED)).reshape(plan.shape).any(drives)
            summary["never_oscillating_devices"] = int((~able & ~invalid).sum())
    if plan.backend == "gpu":
        summary["fixed_step"] = check = _against_accurate(plan, results)
        if check["frequency_error"] > 0.01 or check["other_regime"]:
            warnings.append(
                f"Of {check['points']} points solved again accurately, {check['other_regime']} have another regime, "
                f"and the frequency is off by up to {check['frequency_error']:.1%}. Write a shorter dt."
            )
    return summary | {"warnings": warnings}


def _against_accurate(plan: Plan, results: np.ndarray) -> dict[str, Any]:
    chosen = np.random.default_rng(0).choice(plan.size, min(plan.size, _CHECKED_POINTS), replace=False)
    accurate = replace(plan, backend="cpu")
    truth = np.concatenate([solve_points(accurate, range(point, point + 1)) for point in chosen])
    both = (truth["regime"] == OSCILLATING) & (results["regime"][chosen] == OSCILLATING)
    errors = results["frequency"][chosen][both] / truth["frequency"][both] - 1
    return {
        "step": fixed_step.step_of(plan.profile, plan.duration),
        "points": len(chosen),
        "frequency_error": float(np.abs(errors).max(initial=0)),
        "other_regime": int((truth["regime"] != results["regime"][chosen]).sum()),
    }
