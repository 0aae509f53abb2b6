"""The one curve that tells most about a profile, chosen from its physics alone."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from devsim.analysis.bias_point import is_bare
from devsim.analysis.commands import iv, simulate
from devsim.analysis.drive_range import LADDER
from devsim.analysis.firing_drive import few_periods, firing_drive, time_scale
from devsim.analysis.iv_range import telling_sweep
from devsim.analysis.simulate import Simulation
from devsim.errors import DevsimError, DevsimWarning
from devsim.physics.expression import evaluate, evaluator
from devsim.physics.model import SPIKE, Model
from devsim.physics.profile import Profile, ProfileLike, load_profile
from devsim.physics.roles import ENDURANCE, LIMITS, PULSE_COUNT, roles_of
from devsim.physics.synapse import is_synapse, pulse_rules, starts
from devsim.solver.drive import UNIT_DRIVE
from devsim.solver.solve import solver_of

if TYPE_CHECKING:
    import pandas as pd

_MAX_PULSES = 2000  # in each direction, where the model states no count
_LONGEST_LIFE = 100_000  # pulses that are followed
_FULL_SWINGS = {"V": 1.0, "1": 1.0}  # a drive, or else a response, that counts as large


def characteristic(profile: ProfileLike) -> pd.DataFrame | Simulation:
    """Return the curve by which a profile is best known. All in SI.

    For a two-terminal device it is the table of `iv`. For a neuron, an oscillator or a circuit it is a `Simulation`
    of a few spikes, or else of one pulse. For a synapse it is a table of `cycle`, `pulse`, `polarity` and
    `conductance`: the first cycle up and down, and a late one if the cell has an endurance.
    """
    profile = load_profile(profile)
    with _choosing(profile):
        if is_synapse(profile.model):
            return pulse_response(profile)
        chosen = _conditions(profile)
        return simulate(profile, **chosen) if "duration" in chosen else iv(profile, **chosen)


def conditions(profile: Profile) -> dict[str, Any]:
    """Return the arguments that give that curve: of `simulate` if "duration" is among them, else of `iv`."""
    with _choosing(profile):
        return _conditions(profile)


@contextmanager
def _choosing(profile: Profile) -> Iterator[None]:
    # The warnings' advice is for the user's own runs.
    with warnings.catch_warnings(action="ignore", category=DevsimWarning):
        try:
            yield
        except DevsimError as error:
            raise DevsimError(
                f"profile {profile.name!r}: no curve could be chosen for it ({str(error).rstrip('.')}). "
                "Plot what simulate or iv returns for a drive of your own."
            ) from None


def _conditions(profile: Profile) -> dict[str, Any]:
    model = profile.model
    if not model.needs_drive:
        return {"drive": 0, "duration": few_periods(profile, 0.0)}
    if not is_bare(profile) and not _is_conductor(model):
        for once in (False, True) if SPIKE in model.events and not model.device else (False,):
            if (drive := firing_drive(profile, once)) is not None:
                return {"drive": _written(drive, model), "duration": few_periods(profile, drive)}
    if model.device or _is_conductor(model):
        return telling_sweep(profile)
    width = float(f"{5 * time_scale(profile):.2g}")
    height = _written(_large_drive(profile, width), model)
    return {"drive": f"step:{height}:0:{width}", "duration": 2 * width}


def _written(drive: float, model: Model) -> str:
    """A device takes its source from the drive's unit."""
    return f"{drive!r} {model.input_unit}" if model.device else repr(drive)


def _is_conductor(model: Model) -> bool:
    """Is it a device in all but the declaration: its input the voltage across it, and a current its output?"""
    if model.circuit or model.device or not {"voltage", "current"} <= model.outputs.keys():
        return False
    return model.inline(model.outputs["voltage"]).value == model.input


def _large_drive(profile: Profile, duration: float) -> float:
    model = profile.model
    if profile.drive_range:
        return max(profile.drive_range, key=abs)
    if profile.input_scale:
        return profile.input_scale + (profile.input_offset or 0.0)
    if model.input_unit in _FULL_SWINGS:
        return _FULL_SWINGS[model.input_unit]
    drives = LADDER[::16]
    last = (
        solver_of(model).many(profile.parameters, UNIT_DRIVE, drives, duration, 1e-5, max_steps=10_000).last
    )
    for name, state in model.states.items():
        moved = abs(last[name] - last[name][0])
        if (large := moved >= 0.3 * _FULL_SWINGS.get(state.unit, abs(last[name][0]) or np.inf)).any():
            return float(f"{drives[large][0]:.1g}")
    raise DevsimError("it never fires, and nothing tells how large a drive is. Set 'input_scale'")


def pulse_response(profile: Profile) -> pd.DataFrame:
    """A cycle goes up and down, each way for the stated count of pulses, or else until the end is near."""
    import pandas as pd

    model, values, roles = profile.model, profile.parameters, roles_of(profile.model)
    names, rules = pulse_rules(model)
    after_pulse = {polarity: evaluator(rule) for polarity, rule in rules.items()}
    states = dict(zip(names, (evaluate(start, values) for start in starts(model, names)), strict=True))
    low, high = (values[roles[role]] for role in LIMITS)
    count = round(values[roles[PULSE_COUNT]]) if PULSE_COUNT in roles else None

    def cycle(number: int) -> list[tuple[int, int, int, float]]:
        rows = [(number, 0, 0, float(states[names[0]]))]
        for polarity, end in ((1, high), (-1, low)):
            for _ in range(count or _MAX_PULSES):
                states.update(zip(names, after_pulse[polarity]({**values, **states}), strict=True))
                rows.append((number, len(rows), polarity, float(states[names[0]])))
                if len(rows) > _LONGEST_LIFE or (not count and abs(rows[-1][-1] - end) < 0.01 * (high - low)):
                    break
        return rows

    first = cycle(1)
    last: list[tuple[int, int, int, float]] = []
    life = min(values[roles[ENDURANCE]], _LONGEST_LIFE) if ENDURANCE in roles else 0
    spent, number = len(first) - 1, 1
    while spent + len(last or first) - 1 <= life:
        last = cycle(number := number + 1)
        spent += len(last) - 1
    return pd.DataFrame(first + last, columns=["cycle", "pulse", "polarity", "conductance"])
