"""The profile that a fit leaves: valid whatever the verdict, and saying where each value came from."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from devsim import __version__
from devsim.files import file_hashes
from devsim.fitting.objectives.objective import Values
from devsim.fitting.parameter_space import ParameterSpace
from devsim.fitting.problem import FitProblem
from devsim.fitting.requirements import Requirements
from devsim.physics.covariance import Covariance
from devsim.physics.profile import Profile, load_profile


def consistent(problem: FitProblem, values: Values, idle: set[str]) -> dict[str, float]:
    """Meet the model's requirements, if need be by scaling inherited values as their fitted peers were."""
    model, values, old = problem.profile.model, dict(values), problem.profile.parameters
    if model.first_broken(values) < 0:
        return values
    for name in idle:
        peers = [
            n for n in problem.limits if model.parameters[n].unit == model.parameters[name].unit and old[n]
        ]
        moved = values | {name: old[name] * float(np.median([values[n] / old[n] for n in peers] or [1.0]))}
        required = Requirements(model, [name])
        if (required.margins(values) <= 0).any():
            values = moved
    if model.first_broken(values) >= 0:
        wall = Requirements(model, problem.limits).added_to(lambda _: np.zeros(1), 1.0)
        values = ParameterSpace(model, values, problem.limits).minimise(wall, 1e-6, 100)[0]
    return values


def fitted_profile(
    problem: FitProblem,
    values: Values,
    origins: dict[str, str],
    spread: dict[str, float],
    about: dict[str, Any],
    covariance: Covariance,
) -> Profile:
    """The starting profile's step and input scale suited another device, so networks choose them anew."""
    old, names = problem.profile, [each.data.name for each in problem.objectives]
    files = ", ".join(names[:3]) + f" and {len(names) - 3} more" * (len(names) > 3)
    inherited = [name for name, origin in origins.items() if origin.startswith("inherited")]
    source = f"Fitted to {files}. The fit is {about['verdict']}."
    source += f" Not measured, but inherited from {old.name}: {', '.join(inherited)}." * bool(inherited)
    kept = {name: share for name, share in old.spread.items() if name not in problem.limits}
    provenance = about | {"devsim": __version__, "files": file_hashes(problem.files), "parameters": origins}
    bare: dict[str, Any] = {
        "dt": None,
        "substeps": 1,
        "input_scale": None,
        "input_offset": None,
        "drive_range": None,
    }
    jitters = [
        each.figures["threshold_jitter"][0]
        for each in problem.objectives
        if "threshold_jitter" in each.figures
    ]
    if jitters and about["verdict"] == "good":
        bare["threshold_noise"] = round(float(np.mean(jitters)), 3) or None
    fitted = replace(
        old,
        name=f"{old.name}_fit",
        parameters=values,
        spread=kept | spread,
        source=source,
        provenance=provenance,
        correlations={pair: r for pair, r in old.correlations.items() if kept.keys() >= set(pair)},
        covariance=covariance,
        **bare,
    )
    return load_profile(fitted.to_dict())
