"""Fit several models to the same points, and rank them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from devsim.config.field import Field
from devsim.errors import DevsimError, suggest, warn_once
from devsim.files import shipped
from devsim.fitting.features.signal import correlation_length
from devsim.fitting.fit import conclude, solve
from devsim.fitting.problem import FitProblem, Tables, read_problem
from devsim.fitting.result import Fit
from devsim.fitting.search import Optimum
from devsim.fitting.verdict import Verdict, judge
from devsim.physics.model_file import SETTINGS
from devsim.physics.profile import PROFILES, Profile, load_profile, read_profile
from devsim.physics.synapse import is_synapse

AUTO = "auto"
_SCREENING_STEPS, _TOKEN_STEPS, _FINALISTS = 15, 3, 2
_HOPELESS = 3.0  # times the leader's error
_FEWEST_POINTS = 30  # that count as independent
_JITTER = 0.02  # of a frequency or an amplitude, as read off a few noisy cycles
_LEAST_ERROR = 1e-3  # below this, no instrument tells one model from another


@dataclass(frozen=True)
class _Entry:
    label: str
    start: Profile
    problem: FitProblem
    optimum: Optimum
    verdicts: list[Verdict]  # of the fitted files
    screened: bool  # by a short search alone

    @property
    def error(self) -> float:
        return float(np.sqrt(np.mean([verdict.free_run.error**2 for verdict in self.verdicts])))

    @property
    def misfit(self) -> float:
        return float(np.sqrt(np.mean([_misfit(verdict) ** 2 for verdict in self.verdicts])))

    @property
    def is_good(self) -> bool:
        return not any(verdict.causes for verdict in self.verdicts)


def best_fit(settings: Field, first: Profile | None = None) -> Fit:
    """Fit the profile and those that it is compared with, or for "auto" the library. Return the best one's fit.

    `first` stands for the profile that `settings` names.
    """
    reference = settings.get("profile")
    automatic = first is None and reference.value == AUTO
    named = [] if automatic else [first or read_profile(reference)]
    named += [_profile_of(item) for item in settings.get("compare").items()]
    if automatic and settings.get("free").value is not None:
        raise settings.get("free").error("'auto' fits every model's own parameters. Name a profile instead.")
    library = [each for each in _library() if each not in named] if automatic else []
    profiles = [*named, *library]
    problems, unsuited = _read(profiles, len(named), settings)
    labels = _labels(profiles)
    entries: list[_Entry] = []
    with settings.blame():
        for k, problem in sorted(problems.items(), key=lambda item: len(item[1].limits)):
            # Once a model leaves nothing but noise, one with more parameters has little to gain.
            short = _TOKEN_STEPS if any(entry.is_good for entry in entries) else _SCREENING_STEPS
            try:
                entries.append(_enter(labels[k], profiles[k], problem, None if k < len(named) else short))
            except DevsimError as error:
                unsuited[k] = error
        if not entries:
            raise _none_suits(unsuited, labels)
        entries = _finals(entries)
    scores = _scores(entries)
    order = np.argsort(scores, kind="stable")
    best = entries[order[0]]
    fit = conclude(best.problem, best.optimum)
    dropped = [f"{labels[k]} could not be fitted: {error}" for k, error in unsuited.items() if k < len(named)]
    for warning in dropped:
        warn_once(warning)
    return replace(
        fit,
        warnings=dropped + fit.warnings,
        ranking=[_row(entries[k], scores[k]) for k in order],
        unsuited={labels[k]: str(error) for k, error in sorted(unsuited.items())},
        _start=best.start,
        _rivals={entries[k].label: entries[k].verdicts for k in order[1:]},
    )


def _profile_of(item: Field) -> Profile:
    return item.value if isinstance(item.value, Profile) else read_profile(item)


def _library() -> list[Profile]:
    """The built-in devices and synapses. The neurons and circuits describe no single measured device.

    A synapse's further states, such as wear, do not show in a few trains of pulses.
    """
    profiles = map(load_profile, shipped(PROFILES))
    return [
        each
        for each in profiles
        if each.model.device or (is_synapse(each.model) and len(each.model.states) == 1)
    ]


def _labels(profiles: Sequence[Profile]) -> list[str]:
    names = [each.name for each in profiles]
    return [name + f" ({names[:k].count(name) + 1})" * (name in names[:k]) for k, name in enumerate(names)]


def _read(
    profiles: Sequence[Profile], named: int, settings: Field
) -> tuple[dict[int, FitProblem], dict[int, DevsimError]]:
    """Return each profile's problem or why it has none, by position. The first `named` must have one."""
    tables: Tables = {}
    own = _shared_out(profiles, settings)
    problems: dict[int, FitProblem] = {}
    unsuited = {}
    for k, profile in enumerate(profiles):
        try:
            problems[k] = read_problem(profile, own[k], tables, problems[0].kinds if k and named else None)
        except DevsimError as error:
            if k < named:
                raise
            unsuited[k] = error
    # Models are comparable only if they take each file for the same kind of measurement.
    for kinds, _ in Counter(problem.kinds for problem in problems.values()).most_common(1):
        for k in [k for k, problem in problems.items() if problem.kinds != kinds]:
            try:
                problems[k] = read_problem(profiles[k], own[k], tables, kinds)
            except DevsimError as error:
                del problems[k]
                unsuited[k] = error
    return problems, unsuited


def _shared_out(profiles: Sequence[Profile], settings: Field) -> list[Field]:
    """Give each profile the values and bounds of the parameters that it has; `free` is the first one's."""
    if len(profiles) == 1:
        return [settings]
    known = {name for each in profiles for name in (*each.settable, *SETTINGS)}

    def narrowed(section: Field, profile: Profile) -> Field:
        entries = section.mapping()
        for key in entries.keys() & {"parameters", "bounds"}:
            values = entries[key].mapping()
            for name in values.keys() - known:
                raise values[name].error(f"none of the models has this parameter. {suggest(name, known)}")
            kept = {name: value for name, value in values.items() if name in (*profile.settable, *SETTINGS)}
            entries = entries | {key: replace(entries[key], value=kept)}
        for key in entries.keys() & {"data", "hold_out"}:
            files = [narrowed(f, profile) if isinstance(f.value, dict) else f for f in entries[key].items()]
            entries = entries | {key: replace(entries[key], value=files)}
        return replace(section, value=entries)

    others = replace(settings, value={k: v for k, v in settings.mapping().items() if k != "free"})
    return [narrowed(others if k else settings, profile) for k, profile in enumerate(profiles)]


def _none_suits(unsuited: dict[int, DevsimError], labels: Sequence[str]) -> DevsimError:
    """What most models stumble over is a fault of the file or the options, and is told as such."""
    cause, count = Counter(map(str, unsuited.values())).most_common(1)[0]
    if len(unsuited) == 1 or count > len(unsuited) / 3:
        return next(error for error in unsuited.values() if str(error) == cause)
    lines = "".join(f"\n  {labels[k]}: {error}" for k, error in sorted(unsuited.items()))
    return DevsimError(f"none of the models suits the data.{lines}")


@np.errstate(all="ignore")
def _enter(label: str, start: Profile, problem: FitProblem, steps: int | None = None) -> _Entry:
    """`steps` cuts the search short."""
    steps = min(steps or problem.max_steps, problem.max_steps)
    optimum, screened = solve(replace(problem, max_steps=steps)), steps < problem.max_steps
    verdicts = [judge(each, optimum.space.start) for each in problem.objectives]
    return _Entry(label, start, problem, optimum, verdicts, screened)


def _finals(entries: list[_Entry]) -> list[_Entry]:
    """Search in full for the most promising of the models that were screened."""
    entries = [entries[k] for k in np.argsort(_scores(entries), kind="stable")]
    for k, entry in enumerate(entries[:_FINALISTS]):
        if entry.screened and not (
            k and (entries[0].is_good or entry.misfit > _HOPELESS * entries[0].misfit)
        ):
            entries[k] = replace(entry, screened=False)
            with suppress(DevsimError):
                full = _enter(entry.label, entry.start, entry.problem)
                entries[k] = full if full.misfit <= 1.05 * entry.misfit else entries[k]
    return entries


def _misfit(verdict: Verdict) -> float:
    """An oscillation's error says nothing of its shape, and two figures are easily matched."""
    error = verdict.free_run.error
    if verdict.objective.kind == "oscillation":
        error = np.hypot(
            max(error - _JITTER, 0), max((judged.error for judged in verdict.series), default=0.0)
        )
    return float(np.nan_to_num(error, nan=np.inf, posinf=np.inf))


def _independent_points(verdict: Verdict) -> float:
    if verdict.objective.kind == "oscillation":  # whose cycles repeat one another
        return _FEWEST_POINTS
    errors = np.nan_to_num(np.concatenate([s.errors()[s.counted] for s in verdict.free_run.series]), posinf=0)
    bound = np.quantile(np.abs(errors), 0.9)  # or one point beside a jump would hide what the others share
    errors = np.clip(errors, -bound, bound)
    return max(len(errors) / correlation_length(errors), min(len(errors), _FEWEST_POINTS))


@np.errstate(all="ignore")
def _scores(entries: Sequence[_Entry]) -> list[float]:
    """The Bayesian information criterion. Independent points are counted once, in the closest model's residuals."""
    closest = min(entries, key=lambda entry: entry.misfit)
    points = np.array([_independent_points(verdict) for verdict in closest.verdicts])
    return [
        float(2 * points @ np.log([max(_misfit(verdict), _LEAST_ERROR) for verdict in entry.verdicts]))
        + len(entry.problem.limits) * math.log(points.sum())
        for entry in entries
    ]


def _row(entry: _Entry, score: float) -> dict[str, Any]:
    return {
        "profile": entry.label,
        "error": entry.error,
        "score": score,
        "values": {name: entry.optimum.space.start[name] for name in entry.problem.limits},
        "screened": entry.screened,
    }
