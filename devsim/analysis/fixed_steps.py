"""What a network's fixed steps make of constant drives, without torch."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from devsim.analysis.fixed_step_kernel import LANES, count_spikes
from devsim.analysis.steady_start import settled_states
from devsim.compiler.adjoint import plain
from devsim.compiler.llvm.expressions import functions_text
from devsim.compiler.llvm.jit import Library, object_code
from devsim.compiler.llvm.launch import launch
from devsim.compiler.step import INPUT, INPUT_OFFSET, INPUT_SCALE, STEP, derive_step
from devsim.physics.expression import evaluator
from devsim.physics.model import Model
from devsim.physics.profile import Profile
from devsim.solver.equations import numbered


class Firing(NamedTuple):
    """Each is shaped like the drives."""

    spikes: np.ndarray
    steps: np.ndarray  # with a spike in any of their substeps
    interval: np.ndarray  # seconds from the first spike to the second; NaN without two


class _Stepper:
    def __init__(self, model: Model, integrator: str) -> None:
        derived = derive_step(model, integrator)
        self.states = list(derived.after)
        advance = plain([*derived.after.values(), derived.spike])
        functions, coefficients = numbered({"advance": advance}, [*self.states, INPUT])
        self.advance = functions["advance"]
        self._starts, self._coefficients = (
            evaluator([derived.start[name] for name in self.states]),
            evaluator(list(coefficients)),
        )

    @functools.cached_property
    def library(self) -> Library:
        return Library(object_code(functions_text([self.advance], LANES), optimise=False))

    def given(self, profile: Profile, drive: Any, step: float) -> list[Any]:
        """Return the states at rest, the drive and the coefficients."""
        values = {**profile.parameters, INPUT: drive, INPUT_SCALE: 1.0, INPUT_OFFSET: 0.0, STEP: step}
        starts = dict(zip(self.states, self._starts(values), strict=True))
        starts |= settled_states(profile.model, profile.parameters)
        return [*(starts[name] for name in self.states), drive, *self._coefficients(values)]


_stepper = functools.lru_cache(maxsize=16)(_Stepper)


def firing(
    profile: Profile,
    drives: np.ndarray,
    steps: int,
    enough: float = math.inf,
    step: tuple[float, str] | None = None,
) -> Firing:
    """Hold each drive (SI) for `steps` steps, or until it has caused `enough` spikes. The model has no unknowns.

    `step` is a length in seconds and an integrator, in place of the profile's own step and its substeps.
    """
    substeps = 1 if step else profile.substeps
    length, integrator = step or ((profile.dt or math.nan) / substeps, profile.integrator)
    stepper, padded = _stepper(profile.model, integrator), np.resize(drives, -(-drives.size // LANES) * LANES)
    given, found = np.array(stepper.given(profile, 0.0, length), float), np.zeros((len(padded), 3))
    launch(
        count_spikes,
        LANES,
        len(given) + 1,
        advance=stepper.library.address("f0"),
        states=len(stepper.states),
        size=len(given),
        blocks=len(padded) // LANES,
        steps=steps,
        substeps=substeps,
        enough=enough,
        given=given,
        drives=padded.astype(float),
        found=found,
    )
    spikes, fired, between = (column[: drives.size].reshape(drives.shape) for column in found.T)
    return Firing(spikes, fired, np.where(spikes >= 2, between * length, np.nan))


def state_history(profile: Profile, drives: np.ndarray) -> Iterator[list[Any]]:
    """Yield the states, the model's own first, after each substep under constant `drives` (SI)."""
    assert profile.dt is not None
    stepper = _stepper(profile.model, profile.integrator)
    advance, known = (
        evaluator(stepper.advance[:-1]),
        stepper.given(profile, drives, profile.dt / profile.substeps),
    )
    while True:
        known[: len(stepper.states)] = states = advance({f"v{k}": value for k, value in enumerate(known)})
        yield states
