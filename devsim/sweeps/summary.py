"""What a sweep found, in short: its counts, ranges and warnings."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from devsim.analysis.locking import firing_members
from devsim.analysis.regime import DOUBTS, FAILED, INVALID, OSCILLATING, REGIMES
from devsim.sweeps import fixed_step
from devsim.sweeps.grid import SweepGrid
from devsim.sweeps.points import RESULT, notes, seeks_window, solve_points

_CHECKED_POINTS = 64  # of a fixed-step sweep, against the accurate solver


def summary_of(grid: SweepGrid, results: np.ndarray) -> dict[str, Any]:
    regime, texts = results["regime"], notes(grid.profile.model)
    summary: dict[str, Any] = {
        "points": grid.size,
        "regimes": dict(zip(REGIMES, np.bincount(regime, minlength=len(REGIMES)).tolist(), strict=True)),
    }
    warnings = [
        f"{count:,} of {grid.size:,} points{' are in doubt' * (code < len(DOUBTS))}. {texts[code]}"
        for code, count in enumerate(np.bincount(results["note"]))
        if code and count
    ]
    if (frequency := results["frequency"][regime == OSCILLATING]).size:
        summary["frequency"] = {"min": frequency.min().item(), "max": frequency.max().item()}
    if results.dtype != RESULT and len(names := firing_members(grid.profile.model)) > 1:
        locked = np.isfinite(results["members"]["phase"]).all(1) & (regime < INVALID)
        summary |= {"members": names, "locked": int(locked.sum())}
    if grid.samples:
        # A device stays the same one at every drive.
        drives = tuple(i for i, name in enumerate(grid.axes) if name == grid.gain)
        invalid = (regime == INVALID).reshape(grid.shape).all(drives)
        summary |= {"devices": invalid.size, "invalid_devices": int(invalid.sum())}
        if seeks_window(grid):
            able = (results["can_oscillate"] | (regime == FAILED)).reshape(grid.shape).any(drives)
            summary["never_oscillating_devices"] = int((~able & ~invalid).sum())
    if grid.uncertain:
        summary["uncertainty"], doubts = _of_uncertainty(grid, results)
        warnings += doubts
    if grid.backend == "gpu":
        summary["fixed_step"] = check = _against_accurate(grid, results)
        if check["frequency_error"] > 0.01 or check["other_regime"]:
            warnings.append(
                f"Of {check['points']} points solved again accurately, {check['other_regime']} have another regime, "
                f"and the frequency is off by up to {check['frequency_error']:.1%}. Write a shorter dt."
            )
    return summary | {"warnings": warnings}


def _of_uncertainty(grid: SweepGrid, results: np.ndarray) -> tuple[dict[str, Any], list[str]]:
    """Say what the bands hold and what they leave out; at a lone point, give the 95 % intervals."""
    profile, warnings = grid.profile, []
    assert profile.covariance is not None
    held = [name for name in profile.covariance.held if name not in grid.axes]
    origins = profile.provenance.get("parameters", {})
    inherited = [n for n, origin in origins.items() if origin.startswith("inherited") and n not in grid.axes]
    if held:
        warnings.append(
            f"The fit left {', '.join(held)} undetermined. The draws keep the profile's value there, so the bands "
            "are too narrow wherever that matters. Vary it to see."
        )
    if inherited:
        warnings.append(f"The bands take {', '.join(inherited)} as exact, though inherited and not measured.")
    if profile.provenance.get("verdict") == "poor":
        warnings.append(
            "The fit was poor. The bands hold the errors of its values, but not that of the model."
        )
    found: dict[str, Any] = {"drawn": list(grid.uncertain), "held": held, "inherited": inherited}
    if not grid.axes:
        going = results[results["regime"] == OSCILLATING]
        found["intervals"] = {
            name: dict(
                zip(("low", "median", "high"), np.quantile(x, (0.025, 0.5, 0.975)).tolist(), strict=True)
            )
            for name in ("frequency", "amplitude", "energy_per_spike")
            if (x := going[name][np.isfinite(going[name])]).size
        }
    return found, warnings


def _against_accurate(grid: SweepGrid, results: np.ndarray) -> dict[str, Any]:
    chosen = np.random.default_rng(0).choice(grid.size, min(grid.size, _CHECKED_POINTS), replace=False)
    accurate = replace(grid, backend="cpu")
    truth = np.concatenate([solve_points(accurate, range(point, point + 1)) for point in chosen])
    both = (truth["regime"] == OSCILLATING) & (results["regime"][chosen] == OSCILLATING)
    errors = results["frequency"][chosen][both] / truth["frequency"][both] - 1
    return {
        "step": fixed_step.step_of(grid.profile, grid.duration),
        "points": len(chosen),
        "frequency_error": float(np.abs(errors).max(initial=0)),
        "other_regime": int((truth["regime"] != results["regime"][chosen]).sum()),
    }
