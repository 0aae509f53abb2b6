"""Build a model's solver, and run it."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from importlib import resources
from typing import Any

import numpy as np

from devsim.compiler.cache import load_generated
from devsim.errors import DevsimError
from devsim.physics.expression import evaluator
from devsim.physics.model import Model
from devsim.physics.profile import Profile
from devsim.physics.units import format_quantity
from devsim.solver.drive import Drive
from devsim.solver.equations import equations_of

MOST_STEPS = 30_000_000
MOST_ROWS = 1 << 19


@dataclass(frozen=True)
class Solution:
    """All in SI."""

    time: np.ndarray  # an event's time stands twice: before it and after
    values: dict[str, np.ndarray]  # the input and each state
    thinned: bool  # rows were dropped to stay within `MOST_ROWS`
    last: dict[str, float]  # the input and each state at the end
    spike_times: np.ndarray
    energies: np.ndarray  # drawn up to each spike
    swings: np.ndarray  # [spikes, 2]: the lowest and highest voltage since the spike before


@functools.lru_cache(maxsize=64)
def _solver(model: Model) -> Any:
    shared = [
        resources.files("devsim.solver").joinpath(name).read_text("utf-8")
        for name in ("steps.py", "integrator.py")
    ]
    try:
        return load_generated("\n".join([equations_of(model).source, *shared]))
    except OSError as error:
        raise DevsimError(
            f"the solver's cache cannot be written ({error}). Set DEVSIM_CACHE to a writable folder."
        ) from None


def solve(profile: Profile, drive: Drive, duration: float, tolerance: float) -> Solution:
    model = profile.model
    solver, equations = _solver(model), equations_of(model)
    starts = [model.inline(state.start) for state in model.states.values()]
    y = np.array([*evaluator(starts)(profile.parameters), 0], float)
    coefficients = np.array(evaluator(equations.coefficients)(profile.parameters), float)
    trace = np.empty((MOST_ROWS, len(y) + 2))
    status, reached, event, counts, spikes = solver.integrate(
        y, coefficients, drive.segments, drive.sine, duration, tolerance, MOST_STEPS, trace
    )
    if status != solver.FINISHED:
        states = ", ".join(
            f"{n} = {format_quantity(v, s.unit)}" for (n, s), v in zip(model.states.items(), y, strict=False)
        )
        problem = {
            solver.CHATTER: f"the event {[*model.events, ''][event]!r} fires again and again. Make its 'then' end "
            "its condition, leave a gap between opposite thresholds, or write 'crosses'",
            solver.RUNAWAY: "the solution runs away or is undefined. Check the signs and ranges in the equations",
            solver.TOO_LONG: f"{MOST_STEPS:,} steps are spent. Write a shorter duration, or check for a runaway",
        }[status]
        raise DevsimError(
            f"profile {profile.name!r}: at {format_quantity(reached, 's')}, with {states}, {problem}."
        )
    names, columns = [model.input, *model.states], trace[: counts[0]].T.copy()
    return Solution(
        time=columns[0],
        values=dict(zip(names, columns[1:], strict=False)),
        thinned=counts[2] > 1,
        last=dict(zip(names, [drive.at(duration), *y], strict=False)),
        spike_times=spikes[:, 0].copy(),
        energies=spikes[:, 1].copy(),
        swings=spikes[:, 2:].copy(),
    )
