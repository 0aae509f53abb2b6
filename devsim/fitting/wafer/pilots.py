"""Choose one model for all files, and the values to start from, on a few of them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from devsim.errors import DevsimError
from devsim.files import shipped
from devsim.fitting.wafer.files import WaferFile
from devsim.fitting.wafer.outcome import UNREADABLE, Outcome
from devsim.physics.profile import PROFILES, Profile, load_profile

_AT_ONCE = 2  # however many cores there are, so that every machine chooses alike
_MAX_LIFELESS = 4  # pilots, before the devices are taken not to be switches
_TRIALS, _MAX_RIVALS = 6, 3
_POINTS = 30  # that count as independent in a file
_LEAST_ERROR, _FAILED_ERROR = 1e-3, 3.0


def _scattered(files: list[WaferFile]) -> list[WaferFile]:
    """Return them in an order whose every beginning covers the whole list."""
    return [files[k] for k in np.argsort((0.7 + np.arange(len(files)) * (math.sqrt(5) - 1) / 2) % 1)]


def fit_pilots(files: list[WaferFile], fitted: Callable[[list[WaferFile]], list[Outcome]]) -> list[Outcome]:
    """Fit files in full, until some are of working devices."""
    order, tried = _scattered(files), []
    for begin in range(0, len(order), _AT_ONCE):
        tried += fitted(order[begin : begin + _AT_ONCE])
        usable = [each for each in tried if math.isfinite(each.error)]
        if alive := [each for each in usable if each.signs_of_life]:
            usable = alive
        may_be_dead = all(each.file["kind"] in ("iv", "response") for each in usable)
        if alive or not may_be_dead or len(usable) >= _MAX_LIFELESS:
            break
    if not usable:
        file, outcome = min(zip(order, tried, strict=True), key=lambda pair: pair[1].fault == UNREADABLE)
        reason = outcome.reason or "the model gives no such curve."
        raise DevsimError(f"none of the {len(files):,} files could be fitted. {file.name}: {reason}")
    kind = Counter(each.file["kind"] for each in usable).most_common(1)[0][0]
    return [each for each in usable if each.file["kind"] == kind]


def choose(
    pilots: list[Outcome],
    files: list[WaferFile],
    tried: Callable[[int, Profile, list[str], list[WaferFile]], list[Outcome]],
) -> tuple[Outcome, list[dict[str, Any]]]:
    """Return a fit of the best model, and the ranking.

    One odd file must not choose for all, so the pilots' best models are `tried` on more, with their free parameters.
    """
    winners = {each.fit["ranking"][0]["profile"]: each for each in sorted(pilots, key=lambda p: -p.error)}
    rivals = _rivals(pilots, winners)
    if len(rivals) == 1:
        (leader,) = winners.values()
        best, *others = (
            {key: row[key] for key in ("profile", "error", "score")} for row in leader.fit["ranking"]
        )
        return leader, [best, *others]
    some, example = _scattered(files)[:_TRIALS], pilots[0]
    trials = {label: tried(k, start, free, some) for k, (label, (start, free)) in enumerate(rivals.items())}
    alive = [k for k in range(len(some)) if any(own[k].lives_like(example) for own in trials.values())]
    ranking: list[dict[str, Any]] = []
    for label, own in trials.items():
        errors = np.clip([own[k].error for k in alive] or [math.inf], _LEAST_ERROR, _FAILED_ERROR)
        charge = len(rivals[label][1]) * math.log(_POINTS)
        score = float(np.sum(2 * _POINTS * np.log(errors) + charge))
        ranking.append({"profile": label, "error": float(np.median(errors)), "score": score})
    ranking.sort(key=lambda row: (row["score"], row["profile"] not in winners))
    own = trials[label := ranking[0]["profile"]]
    fits = [own[k] for k in alive if own[k].lives_like(example) and not own[k].missed]
    if label in winners or not fits:
        return winners.get(label, example), ranking
    return sorted(fits, key=lambda each: each.error)[(len(fits) - 1) // 2], ranking


def _rivals(pilots: list[Outcome], winners: dict[str, Outcome]) -> dict[str, tuple[Profile, list[str]]]:
    """Return each winner with its values and free parameters, and so each built-in model that came second."""
    rivals = {
        label: (load_profile(each.profile), list(each.fit["parameters"])) for label, each in winners.items()
    }
    for row in (row for pilot in pilots for row in pilot.fit["ranking"][1:2]):
        label = row["profile"]
        if label not in rivals and label in shipped(PROFILES) and len(rivals) < _MAX_RIVALS:
            with suppress(DevsimError):
                rivals[label] = load_profile(label).replace(**row["values"]), list(row["values"])
    return rivals
