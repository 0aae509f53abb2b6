"""Fit a profile to measurements."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from devsim.config.field import Field
from devsim.errors import warn_once
from devsim.fitting.bias_point import propose_bias
from devsim.fitting.file_summary import file_summary
from devsim.fitting.fitted_profile import consistent, fitted_profile
from devsim.fitting.instrument_check import fix_channels, offset_warnings
from devsim.fitting.objectives.objective import widening
from devsim.fitting.parameter_space import ParameterSpace
from devsim.fitting.problem import FitProblem, read_problem
from devsim.fitting.requirements import Requirements
from devsim.fitting.result import Fit
from devsim.fitting.search import Optimum, WeightedResiduals, search
from devsim.fitting.uncertainty import assess
from devsim.fitting.verdict import judge
from devsim.physics.profile import Profile
from devsim.physics.roles import specimen_parameters

_MAX_CYCLES = 200  # fitted one by one


def fit_from(profile: Profile, settings: Field) -> Fit:
    """Fit one profile, with arguments that know their place in a file."""
    problem = read_problem(profile, settings)
    with settings.blame():
        optimum = solve(problem)
    return conclude(problem, optimum)


@np.errstate(all="ignore")
def solve(problem: FitProblem) -> Optimum:
    model, start = problem.profile.model, {**problem.profile.parameters, **problem.counted}
    required = Requirements(model, problem.limits, ignored=problem.idle)
    step = max(each.difference_step for each in problem.objectives)
    space = ParameterSpace(model, start, problem.limits, step).at(start)
    return search(problem.objectives, space, required, problem.max_steps)


@np.errstate(all="ignore")
def conclude(problem: FitProblem, optimum: Optimum) -> Fit:
    """Judge the best values, and make a profile of them."""
    model, objectives, bearing, idle = (
        problem.profile.model,
        problem.objectives,
        problem.bearing,
        problem.idle,
    )
    required = Requirements(model, problem.limits, ignored=idle)
    space = optimum.space
    spread, least_errors = _between_cycles(problem, space, required)
    found = assess(objectives, space, least_errors)
    fix_channels(objectives, problem.held_out, space.start)

    verdicts = [judge(each, space.start) for each in (*objectives, *problem.held_out)]
    causes = [f"{v.objective.data.name}: {cause}" for v in verdicts[: len(objectives)] for cause in v.causes]
    causes += [
        f"The data pulls against the model's requirement {text}." for text in required.pressed(space.start)
    ]
    if not optimum.converged:
        causes.append(
            f"The search for {', '.join(space.names)} stopped at its limit of {problem.max_steps} steps, short of "
            "the best values. Raise max_steps, or start nearer."
        )
    warnings = [
        f"{each.data.name}: {text}"
        for each in (*objectives, *problem.held_out)
        for text in each.data.warnings
    ]
    warnings += found.warnings + offset_warnings(objectives, space, list(found.correlations))
    warnings += [
        f"{v.objective.data.name} is predicted poorly. {v.causes[0]}"
        for v in verdicts[len(objectives) :]
        if v.causes
    ]

    values = consistent(problem, space.start | _common_bench(problem), idle)
    origins = _origins(problem, values, found.undetermined)
    if leaned_on := [n for n in specimen_parameters(model) if n in bearing and origins[n] == "inherited"]:
        warnings.append(
            f"The fit rests on inherited values of {', '.join(sorted(leaned_on))}. Check them, or free them."
        )
    proposed = propose_bias(problem.profile, values, origins, () if problem.one_of_many else verdicts)
    warnings += proposed.warnings
    values, origins = values | proposed.replaced, origins | dict.fromkeys(proposed.replaced, "proposed")
    verdict = "poor" if causes else "good"
    files = [file_summary(v, k >= len(objectives), objectives) for k, v in enumerate(verdicts)]
    benches = [
        {key: file[key] for key in ("name", "kind", "drive", "bench") if file[key]}
        for file in files[: len(objectives)]
    ]
    about = {"verdict": verdict, "causes": causes, "bench": benches} | proposed.provenance
    for warning in (*warnings, *(f"The fit is poor. {cause}" for cause in causes[:3])):
        warn_once(warning, key=(warning, *values.values()))
    return Fit(
        verdict=verdict,
        causes=causes,
        parameters=found.estimates,
        undetermined=found.undetermined,
        on_bound=found.on_bound,
        warnings=warnings + causes,
        profile=fitted_profile(problem, values, origins, spread, about, found.covariance),
        correlations=found.correlations,
        spread=spread,
        proposal=proposed.bias,
        files=files,
        _verdicts=verdicts,
    )


def _between_cycles(
    problem: FitProblem, space: ParameterSpace, required: Requirements
) -> tuple[dict[str, float], dict[str, float]]:
    """Fit each cycle alone. Return the parameters' spread as shares, and the standard errors of their means."""
    cycles = [cycle for each in problem.objectives for cycle in each.cycles()][:_MAX_CYCLES]
    found: dict[str, list[float]] = {}
    for cycle in cycles if len(cycles) > 2 else ():
        limits = {name: limit for name, limit in space.limits.items() if name in cycle.parameters()}
        if limits:
            residuals_at = required.added_to(WeightedResiduals([cycle], space.start), 1e4)
            values = replace(space, limits=limits).minimise(residuals_at, 0.02, 30, 1e-4)[0]
            for name in limits:
                found.setdefault(name, []).append(values[name])
    deviations = {name: float(np.std(values, ddof=1)) for name, values in found.items() if len(values) > 2}
    shares = {name: deviation / abs(space.start[name] or np.inf) for name, deviation in deviations.items()}
    errors = {
        name: d / np.sqrt(len(found[name])) * widening(len(found[name]) - 1) for name, d in deviations.items()
    }
    return {name: float(f"{share:.3g}") for name, share in shares.items() if 1e-4 < share <= 1}, errors


def _common_bench(problem: FitProblem) -> dict[str, float]:
    """Where every file has its own value of a parameter, the profile gets the first file's."""
    first, *others = (each.data.bench for each in problem.objectives)
    return {name: value for name, value in first.items() if all(name in bench for bench in others)}


def _origins(problem: FitProblem, values: Mapping[str, float], undetermined: list[str]) -> dict[str, str]:
    old, origins = problem.profile, {}
    for name, value in values.items():
        if name in problem.limits:
            origins[name] = "undetermined" if name in undetermined else "fitted"
        elif name in problem.fixed or name in _common_bench(problem):
            origins[name] = "set"
        elif name in problem.counted:
            origins[name] = "counted"
        elif value == old.model.parameters[name].default and name not in specimen_parameters(old.model):
            origins[name] = "default"
        else:
            origins[name] = (
                "inherited" if value == old.parameters[name] else "inherited, and scaled to suit the rest"
            )
    return origins
