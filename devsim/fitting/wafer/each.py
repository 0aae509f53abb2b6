"""Fit every file alone.

A few pilots choose the model and its starting values. A short search from there suits most files, and those that
it leaves worse off than the others get a full one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np

from devsim.config.field import Field
from devsim.fitting.wafer.files import WaferFile
from devsim.fitting.wafer.outcome import FAILED, Outcome, fit_alone, lost
from devsim.fitting.wafer.pilots import choose, fit_pilots
from devsim.fitting.wafer.result import WaferFit, wafer_fit
from devsim.physics.model_file import SETTINGS
from devsim.physics.profile import Profile, load_profile
from devsim.sweeps.cluster import on_cluster
from devsim.sweeps.processes import Processes, cores
from devsim.sweeps.resumable import Executor

FIT, REFIT = "fit", "refit"  # the stages after the choice of a model
_WORSE = 2.0  # times the usual error

# Carries out a stage's jobs; a run folder's also stores them, and skips those that it has.
Map = Callable[[str, Executor[WaferFile, Outcome], Sequence[WaferFile]], Iterable[tuple[WaferFile, Outcome]]]


def _in_memory(
    stage: str, execute: Executor[WaferFile, Outcome], files: Sequence[WaferFile]
) -> Iterable[tuple[WaferFile, Outcome]]:
    return execute(files) if files else ()


def fit_each(
    settings: Field, files: list[WaferFile], first: Profile | None, carry_out: Map = _in_memory
) -> WaferFit:
    """`first` is the profile that `settings` names; None for "auto"."""
    count, scheduler = settings.get("processes"), settings.get("scheduler")
    pool = Processes(min(cores() if count.value is None else count.integer(most=4096), len(files)))
    shared = _without(settings, "data", "each", "group", "processes", "scheduler")

    def fitted(stage: str, work: Callable[[WaferFile], Outcome], some: Sequence[WaferFile]) -> list[Outcome]:
        execute: Executor[WaferFile, Outcome] = partial(pool.map, work, lost=lost)
        if scheduler.value is not None:
            execute = partial(on_cluster, work, address=scheduler.text())
        found = {file.position: outcome for file, outcome in carry_out(stage, execute, some)}
        return [found[file.position] for file in some]

    def tried(number: int, start: Profile, free: list[str], some: list[WaferFile]) -> list[Outcome]:
        work = partial(fit_alone, _for_one_model(shared, start, free), start, nearby=True)
        return fitted(f"trial-{number}", work, some)

    with closing(pool):
        pilots = fit_pilots(files, partial(fitted, "pilot", partial(fit_alone, shared, first)))
        leader, ranking = choose(pilots, files, tried)
        start = load_profile(leader.profile)
        work = partial(fit_alone, _for_one_model(shared, start, list(leader.fit["parameters"])), start)
        outcomes = fitted(FIT, partial(work, nearby=True), files)
        usual = min(_WORSE * leader.error, float(np.median([outcome.error for outcome in outcomes])))
        again = [file for file in files if _may_do_better(outcomes[file.position], leader, usual)]
        for file, outcome in zip(again, fitted(REFIT, work, again), strict=True):
            outcomes[file.position] = min(outcomes[file.position], outcome, key=lambda each: each.error)
    return wafer_fit(files, outcomes, leader, ranking, grouped=settings.get("group").value is not None)


def _may_do_better(outcome: Outcome, leader: Outcome, usual: float) -> bool:
    if not outcome.lives_like(leader):
        return outcome.fault == FAILED
    return outcome.missed or (outcome.fit["verdict"] == "poor" and outcome.error > _WORSE * usual)


def _without(settings: Field, *keys: str) -> Field:
    return replace(settings, value={key: each for key, each in settings.mapping().items() if key not in keys})


def _for_one_model(settings: Field, start: Profile, free: list[str]) -> Field:
    """Leave out what was meant for the other models."""
    entries = _without(settings, "compare").mapping() | {"each": Field(True, settings.origin)}
    for key in entries.keys() & {"parameters", "bounds"}:
        kept = {name: v for name, v in entries[key].mapping().items() if name in (*start.settable, *SETTINGS)}
        entries[key] = replace(entries[key], value=kept)
    if settings.get("free").value is not None:
        entries["free"] = Field.of(free, settings.origin, "free")
    return replace(settings, value=entries)
