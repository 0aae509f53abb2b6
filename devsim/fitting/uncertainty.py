"""Intervals and correlations at a fit's optimum, and what the data leaves open."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from devsim.config.units import format_quantity
from devsim.fitting.objectives.objective import Objective
from devsim.fitting.parameter_space import LOAD, ParameterSpace
from devsim.fitting.search import WeightedResiduals
from devsim.physics.covariance import Covariance

_Z = 1.959964
_FLAT = 2e-6  # a direction this much less sensitive than the best is lost in the derivatives' own error
_WIDEST = math.log(2)  # half of an interval that still counts as a result
_FARTHEST = 7.0  # e-folds: the standard deviation of a value that nothing is known of
_WIDEST_DRAWN = math.log(10)  # half of one that a normal distribution can still stand for


@dataclass(frozen=True)
class Estimate:
    """A value in SI with its 95 % interval, which reaches to the parameter's limits if nothing narrows it."""

    value: float
    low: float
    high: float
    unit: str

    def __str__(self) -> str:
        value, low, high = (format_quantity(x, self.unit) for x in (self.value, self.low, self.high))
        return f"{value} ({low} to {high})"

    def __repr__(self) -> str:
        return f"Estimate({self})"


@dataclass(frozen=True)
class Uncertainty:
    estimates: dict[str, Estimate]
    correlations: dict[str, dict[str, float]]  # among the parameters that are determined
    undetermined: list[str]
    on_bound: list[str]
    warnings: list[str]
    covariance: Covariance


def assess(
    objectives: Sequence[Objective], space: ParameterSpace, least_errors: dict[str, float]
) -> Uncertainty:
    """`least_errors` are standard errors, in SI, that the scatter between cycles sets."""
    names, here = space.names, np.ones(len(space.names))
    first = space.jacobian(WeightedResiduals(objectives, space.start), here, central=True)
    left, strengths, _ = _decomposed(first)
    leverage = (left[:, strengths > _FLAT * strengths[0]] ** 2).sum(1)
    jacobian = space.jacobian(WeightedResiduals(objectives, space.start, leverage), here, central=True)
    covariance, seen, sizes = _inverted(jacobian)
    flat = 1 - (seen**2).sum(0) > 1e-7
    errors = np.where(flat, np.inf, np.sqrt(np.diag(covariance)))
    drawable = _drawable(space, jacobian, least_errors)
    if (apart := _apart_from_open(jacobian, errors, [name in drawable.held for name in names])).any():
        covariance, flat = _with_prior(jacobian, _FARTHEST), flat & ~apart
        errors = np.where(apart, np.sqrt(np.diag(covariance)), errors)

    estimates, loose, on_bound, warnings = {}, [], [], []
    for name, error in zip(names, errors, strict=True):
        value, (lowest, highest), unit = (
            space.start[name],
            space.limits[name],
            space.model.parameters[name].unit,
        )
        size = value if space.is_logarithmic(name) else space.scale(name)
        half = _Z * max(error, least_errors.get(name, 0) / size)
        ends = (space.value(name, 1 - half), space.value(name, 1 + half)) if half < 14 else (lowest, highest)
        estimates[name] = Estimate(value, max(ends[0], lowest), min(ends[1], highest), unit)
        for side, limit in _bounds_reached(space, name):
            on_bound.append(name)
            warnings.append(
                f"{name} ended on its {side} bound, {format_quantity(limit, unit)}, so that is no measured value. "
                "Widen the bound, or fix it with --set."
            )
        if half > _WIDEST and name not in on_bound and np.isfinite(error):
            loose.append(name)
    advice = " ".join(dict.fromkeys(each.advice for each in objectives if each.parameters() & set(loose)))
    if loose:
        warnings.append(f"The data hardly determines {', '.join(loose)}. {advice}")
    warnings += _about_flat(objectives, space, flat, seen, sizes)
    open_names = [
        name for name, is_flat in zip(names, flat, strict=True) if is_flat or name in loose + on_bound
    ]
    known = [k for k, name in enumerate(names) if name not in open_names]
    correlations = {
        names[a]: {
            names[b]: float(covariance[a, b] / np.sqrt(covariance[a, a] * covariance[b, b])) for b in known
        }
        for a in known
    }
    return Uncertainty(estimates, correlations, open_names, on_bound, warnings, drawable)


def _inverted(jacobian: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the covariance within the directions that the data sees, those directions, and the columns' sizes."""
    _, strengths, directions = _decomposed(jacobian)
    seen, sizes = strengths > _FLAT * strengths[0], np.maximum(np.linalg.norm(jacobian, axis=0), 1e-100)
    scaled = directions[seen] / strengths[seen, None] / sizes
    return scaled.T @ scaled, directions[seen], sizes


def _with_prior(jacobian: np.ndarray, widths: np.ndarray | float) -> np.ndarray:
    """Return the covariance, if each parameter were known beforehand to these standard deviations."""
    pull = np.eye(jacobian.shape[1]) / widths
    inverse = np.linalg.inv(np.linalg.qr(np.vstack([jacobian, pull]), "r"))
    return inverse @ inverse.T


def _apart_from_open(jacobian: np.ndarray, errors: np.ndarray, held: list[bool]) -> np.ndarray:
    """Return which parameters seem open only because an open one, moved without limit, would drag them along.

    They stay put, to within twice their own error, while that one goes over all the range that it could have.
    """
    if not any(held):
        return np.zeros(len(held), bool)
    free, pinned = (np.diag(_with_prior(jacobian, np.where(held, w, _FARTHEST))) for w in (_FARTHEST, 1e-9))
    return (_Z * errors > _WIDEST) & (free < 4 * pinned) & (_Z * np.sqrt(free) <= _WIDEST) & ~np.array(held)


def _bounds_reached(space: ParameterSpace, name: str) -> list[tuple[str, float]]:
    value = space.start[name]
    size = value if space.is_logarithmic(name) else space.scale(name)
    ends = zip(("lower", "upper"), space.limits[name], strict=True)
    return [(side, limit) for side, limit in ends if abs(value - limit) < 1e-3 * size]


def _drawable(space: ParameterSpace, jacobian: np.ndarray, least_errors: dict[str, float]) -> Covariance:
    """Hold the least determined parameters, one by one, until the data fixes the rest.

    Where it fixes only R times C, one of them is held, and the other then carries the error of the product.
    """
    names, matrix = [name for name in space.names if not _bounds_reached(space, name)], np.zeros((0, 0))
    while names:
        columns = jacobian[:, [space.names.index(name) for name in names]]
        found, seen, _ = _inverted(columns)
        unseen, variances = 1 - (seen**2).sum(0), np.diag(found)
        if unseen.max() <= 1e-7 and _Z * np.sqrt(variances.max()) <= _WIDEST_DRAWN:
            matrix = found
            break
        del names[np.argmax(np.diag(_with_prior(columns, 1e3)))]
    logarithmic = tuple(name for name in names if space.is_logarithmic(name))
    units = np.array([1.0 if name in logarithmic else space.scale(name) for name in names])
    least = [least_errors.get(name, 0) / (space.start[name] if name in logarithmic else 1) for name in names]
    matrix = matrix * units * units[:, None]
    np.fill_diagonal(matrix, np.maximum(np.diag(matrix), np.square(least)))
    narrowed = {
        name: space.limits[name]
        for name in names
        if any(math.isfinite(end) and (end or name not in logarithmic) for end in space.limits[name])
    }
    held = tuple(name for name in space.names if name not in names)
    return Covariance.of(names, matrix, logarithmic=logarithmic, bounds=narrowed, held=held)


def _decomposed(jacobian: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return np.linalg.svd(jacobian / np.maximum(np.linalg.norm(jacobian, axis=0), 1e-100), full_matrices=False)


def _about_flat(
    objectives: Sequence[Objective],
    space: ParameterSpace,
    flat: np.ndarray,
    seen: np.ndarray,
    sizes: np.ndarray,
) -> list[str]:
    names = np.array(space.names)
    idle, tied = list(names[flat & (sizes < 1e-6)]), list(names[flat & (sizes >= 1e-6)])
    warnings = [f"{', '.join(idle)}: no effect on this measurement. {objectives[0].advice}"] if idle else []
    if not tied:
        return warnings
    units = {space.model.parameters[name].unit for name in tied}
    if len(seen) == len(names) - len(idle) - 1 and units == {"ohm", "F"}:
        example = f", as in --set {LOAD}=10kohm" if LOAD in tied else " with --set"
        why = (
            "only their products and ratios, since every R times k with every C over k gives the same voltage"
        )
        remedy = f"Give one known resistor{example}, or measure the current too."
    else:
        why, remedy = "only a combination of them", f"Fix one with --set. {objectives[0].advice}"
    return [*warnings, f"The data cannot determine {', '.join(tied)}: it fixes {why}. {remedy}"]
