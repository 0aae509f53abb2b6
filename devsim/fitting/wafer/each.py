"""Fit every file alone.

A few pilots choose the model and its starting values. A short search from there suits most files, and those that
it leaves worse off than the others get a full one.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from devsim.config.field import Field
from devsim.errors import DevsimError
from devsim.fitting.wafer.files import WaferFile
from devsim.fitting.wafer.outcome import UNREADABLE, Outcome, fit_alone, lost
from devsim.fitting.wafer.result import WaferFit, wafer_fit
from devsim.physics.model_file import SETTINGS
from devsim.physics.profile import Profile, load_profile
from devsim.sweeps.cluster import on_cluster
from devsim.sweeps.processes import cores, in_processes
from devsim.sweeps.resumable import Executor

PILOT, FIT, REFIT = "pilot", "fit", "refit"
_WORSE = 1.3  # times the usual error
_PILOTS = 2  # at a time, however many cores there are, so that every machine chooses alike
_MAX_LIFELESS = 4  # pilots, before the devices are taken not to be switches

# Carries out a stage's jobs; a run folder's also stores them, and skips those that it has.
Map = Callable[[str, Executor[WaferFile, Outcome], Sequence[WaferFile]], Iterable[tuple[WaferFile, Outcome]]]


def _in_memory(
    stage: str, execute: Executor[WaferFile, Outcome], files: Sequence[WaferFile]
) -> Iterable[tuple[WaferFile, Outcome]]:
    return execute(files)


def fit_each(
    settings: Field, files: list[WaferFile], first: Profile | None, carry_out: Map = _in_memory
) -> WaferFit:
    """`first` is the profile that `settings` names; None for "auto"."""

    def fitted(stage: str, shared: Field, start: Profile | None, some: Sequence[WaferFile]) -> list[Outcome]:
        execute = partial(_execute, settings, partial(fit_alone, shared, start, nearby=stage == FIT))
        found = {file.position: outcome for file, outcome in carry_out(stage, execute, some)}
        return [found[file.position] for file in some]

    shared = _without(settings, "data", "each", "group", "processes", "scheduler")
    pilots = _pilots(files, partial(fitted, PILOT, shared, first))
    ranking = _ranking(pilots)
    winners = [pilot for pilot in pilots if pilot.fit["ranking"][0]["profile"] == ranking[0]["profile"]]
    leader = min(winners or pilots, key=lambda pilot: pilot.error)
    start = load_profile(leader.profile)
    shared = _for_one_model(shared, start, list(leader.fit["parameters"]))
    outcomes = fitted(FIT, shared, start, files)
    usual = min(leader.error, float(np.median([outcome.error for outcome in outcomes])))
    again = [file for file in files if _may_do_better(outcomes[file.position], leader, usual)]
    for file, outcome in zip(again, fitted(REFIT, shared, start, again), strict=True):
        outcomes[file.position] = min(outcomes[file.position], outcome, key=lambda each: each.error)
    return wafer_fit(files, outcomes, leader, ranking, grouped=settings.get("group").value is not None)


def _execute(settings: Field, work: Callable[[WaferFile], Outcome], files: Sequence[WaferFile]) -> Any:
    if (scheduler := settings.get("scheduler")).value is not None:
        return on_cluster(work, files, scheduler.text())
    processes = settings.get("processes")
    return in_processes(
        work, files, cores() if processes.value is None else processes.integer(most=4096), lost
    )


def _without(settings: Field, *keys: str) -> Field:
    return replace(settings, value={key: each for key, each in settings.mapping().items() if key not in keys})


def _pilots(files: list[WaferFile], fitted: Callable[[list[WaferFile]], list[Outcome]]) -> list[Outcome]:
    """Try files from all over the list, until some are of working devices."""
    order = [files[k] for k in np.argsort((0.7 + np.arange(len(files)) * (math.sqrt(5) - 1) / 2) % 1)]
    tried: list[Outcome] = []
    for begin in range(0, len(order), _PILOTS):
        tried += fitted(order[begin : begin + _PILOTS])
        usable = [each for each in tried if each.fit and math.isfinite(each.error)]
        if alive := [each for each in usable if each.signs_of_life]:
            usable = alive
        may_be_dead = all(each.file["kind"] in ("iv", "response") for each in usable)
        if alive or not may_be_dead or len(usable) >= _MAX_LIFELESS:
            break
    if not usable:
        faults = list(zip(order, tried, strict=True))
        file, outcome = min(faults, key=lambda pair: pair[1].fault == UNREADABLE)
        reason = outcome.reason or "the model gives no such curve."
        raise DevsimError(f"none of the {len(files):,} files could be fitted. {file.name}: {reason}")
    kind = Counter(each.file["kind"] for each in usable).most_common(1)[0][0]
    return [each for each in usable if each.file["kind"] == kind]


def _may_do_better(outcome: Outcome, leader: Outcome, usual: float) -> bool:
    if outcome.fault:
        return outcome.fault != UNREADABLE
    alive = all(outcome.file["measured"].get(key) for key in leader.signs_of_life)
    return alive and bool(
        outcome.missed or (outcome.fit["verdict"] == "poor" and outcome.error > _WORSE * usual)
    )


def _ranking(pilots: list[Outcome]) -> list[dict[str, Any]]:
    """Scores add up over files. A model that some pilot could not try comes after those that all did."""
    rows: dict[str, list[dict[str, Any]]] = {}
    for row in (row for pilot in pilots for row in pilot.fit["ranking"] if row["score"] is not None):
        rows.setdefault(row["profile"], []).append(row)
    winners = {pilot.fit["ranking"][0]["profile"] for pilot in pilots}
    ranking = [
        {
            "profile": label,
            "error": math.sqrt(np.mean([row["error"] ** 2 for row in own])),
            "score": sum(row["score"] for row in own),
        }
        for label, own in rows.items()
    ]
    ranking.sort(key=lambda row: (-len(rows[row["profile"]]), row["score"]))
    # Only a pilot's winner has been searched in full, and has left a profile.
    best = next(row for row in ranking if row["profile"] in winners)
    return [best, *(row for row in ranking if row is not best)]


def _for_one_model(settings: Field, start: Profile, free: list[str]) -> Field:
    """Leave out what was meant for the models that lost."""
    entries = dict(_without(settings, "compare").mapping())
    for key in entries.keys() & {"parameters", "bounds"}:
        kept = {name: v for name, v in entries[key].mapping().items() if name in (*start.settable, *SETTINGS)}
        entries[key] = replace(entries[key], value=kept)
    if settings.get("free").value is not None:
        entries["free"] = Field.of(free, settings.origin, "free")
    return replace(settings, value=entries)
