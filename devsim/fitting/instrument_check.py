"""After the search: fix what was fitted of the instruments, and ask whether an offset could have misled it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from devsim.config.units import format_quantity
from devsim.errors import DevsimError
from devsim.fitting.objectives.objective import Objective, Values
from devsim.fitting.objectives.response import TRIAL_OFFSET, Recorded
from devsim.fitting.objectives.steady_run import SteadyOscillation
from devsim.fitting.parameter_space import ParameterSpace
from devsim.fitting.search import WeightedResiduals

_LIKELY = 0.1  # of the signal: a larger offset would hardly go unnoticed
_MATTERS = 0.25  # the share by which a parameter must move, for a mere doubt to be worth a warning


def fix_channels(fitted: Sequence[Objective], held_out: Sequence[Objective], values: Values) -> None:
    """A held-out file gets the mean of the others' fitted channels: nothing may be fitted to it."""
    found = []
    for each in fitted:
        if isinstance(each, Recorded) and (asked := each.channel.fitted):
            lag, offset = each.channel_at({**values, **each.data.bench})
            found.append((each.channel.unit, asked, lag, offset * each.channel.sign))
            each.figures |= each.channel.keep(lag, offset)
    for each in held_out:
        if isinstance(each, Recorded) and (channel := each.channel).fitted:
            alike = [
                row[2:] for row in found if row[0] == channel.unit and set(channel.fitted) <= set(row[1])
            ]
            if not alike:
                raise DevsimError(
                    f"{each.data.name}: its {channel.fitted[0]} is to be fitted, but it is held out. State a value."
                )
            lag, offset = np.mean(alike, 0)
            each.figures |= channel.keep(
                lag if "bandwidth" in channel.fitted else channel.lag,
                offset * channel.sign * ("offset" in channel.fitted),
            )


def offset_warnings(
    objectives: Sequence[Objective], space: ParameterSpace, determined: Sequence[str]
) -> list[str]:
    """An oscillation has no baseline to show an offset, which the device's values may then take up unseen."""
    traces = [each for each in objectives if isinstance(each, SteadyOscillation)]
    told = any(each.data.instrument.offset or "offset" in each.data.instrument.fitted for each in traces)
    if not traces or told or len({(each.channel.unit, each.channel.sign) for each in traces}) > 1:
        return []
    size, channel = max(max(-each.steady.low, each.steady.high) for each in traces), traces[0].channel
    residuals_at = WeightedResiduals(objectives, space.start)
    residuals, slopes = residuals_at(space.start), space.jacobian(residuals_at, np.ones(len(space.names)))
    by_offset = (residuals_at(space.start | {TRIAL_OFFSET: 2e-5 * size}) - residuals) / 2e-5
    if not np.isfinite(by_offset).all():
        return []
    # How the parameters would make up for an offset of `size`, and what of it they could not hide.
    moves = -np.linalg.solve(slopes.T @ slopes + 0.1 * np.eye(len(space.names)), slopes.T @ by_offset)
    shown = by_offset + slopes @ moves
    error = 1 / max(float(np.linalg.norm(shown)), 1e-9)
    best = -float(shown @ residuals) * error**2
    reach = min(abs(best) + 2 * error, _LIKELY)
    moved = [
        n
        for n, move in zip(space.names, moves, strict=True)
        if n in determined and abs(move) * reach > _MATTERS
    ]
    remedy = (
        "Record the channel without a drive, and write --offset with what it shows; or write --offset fit."
    )
    if abs(best) > max(3 * error, 0.01):
        offset = format_quantity(best * size * channel.sign, channel.unit, 2)
        return [
            f"An offset in the {traces[0].main} cannot be ruled out: the fit would be closer with one of about "
            f"{offset}, and the values would change. {remedy}"
        ]
    if moved:
        offset = format_quantity(reach * size, channel.unit, 2)
        return [
            f"An offset of {offset} in the {traces[0].main} cannot be ruled out, and would change "
            f"{', '.join(moved)} by over {_MATTERS:.0%}. {remedy}"
        ]
    return []
