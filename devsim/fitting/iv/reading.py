"""The sweeps in a file."""

from __future__ import annotations

import numpy as np

from devsim.config.units import format_quantity
from devsim.errors import quote
from devsim.fitting.features.sweeps import Sweep, sweep_of
from devsim.fitting.measurement import Measurement
from devsim.instruments.table import Column


def read_sweeps(data: Measurement) -> list[Sweep]:
    """Several currents, each with its own voltage or all with one, are cycles side by side."""
    voltages, currents = data.table.having("voltage"), data.table.having("current")
    if not currents or len(voltages) not in (1, len(currents)):
        voltages, currents = [data.column("voltage")], [data.column("current")]
    pairs = list(zip(voltages * len(currents), currents, strict=False))
    if len(voltages) == 1 and (forward := [pair for pair in pairs if _agreement(*pair) > 0]):
        pairs = forward  # the others are the same current, on its way out of the other terminal
    clocks = data.table.having("time")
    sweeps = []
    for place, (voltage, current) in enumerate(pairs):
        clock = clocks[place : place + 1] if len(clocks) == len(pairs) else clocks[:1]
        v, i, *time = data.rows_of(voltage, current, *clock, ragged=len(pairs) > 1, overflows=True)
        i = _signed(data, current, v, i)
        sweeps.append(sweep_of(v, i, _rising(data, time[0]) if time else None, data.table.current_limit))
    data.warnings[:] = dict.fromkeys(data.warnings)
    if (limited := np.abs(np.concatenate([sweep.steadied[sweep.limited] for sweep in sweeps]))).size:
        limit = format_quantity(np.median(limited), "A" if sweeps[0].source == "voltage" else "V", 3)
        data.warnings.append(
            f"A compliance limit of {limit} holds {len(limited)} points, which show only that the device reaches it."
        )
    return sweeps


def _agreement(voltage: Column, current: Column) -> float:
    return float(np.nansum(np.sign(voltage.values * current.values)))


def _signed(data: Measurement, column: Column, voltage: np.ndarray, current: np.ndarray) -> np.ndarray:
    """A device without a battery carries its current with the voltage."""
    biased = np.isfinite(current) & (np.abs(voltage) > 0.2 * np.nanmax(np.abs(voltage)))
    against = (voltage * current < 0)[biased]
    if not against.any():
        return current
    if against.mean() > 0.95:
        data.warnings.append(f"{quote(column.name)} runs against the voltage, so its sign is turned.")
        return -current
    if not (current < 0).any():
        data.warnings.append(
            f"{quote(column.name)} is never negative, so it is given the sign of the voltage."
        )
        return np.where(voltage < 0, -current, current)
    return current


def _rising(data: Measurement, time: np.ndarray) -> np.ndarray | None:
    """A coarse clock stamps several readings alike, and they are spread between its ticks."""
    steps = np.diff(time)
    if not (steps >= 0).all() or not steps.any():
        data.warnings.append("The time does not run on from row to row, and is not used.")
        return None
    if steps.all():
        return time
    ticks = np.flatnonzero(np.append(True, steps > 0))
    after = time[-1] + np.ptp(time) / ticks[-1] * (len(time) - ticks[-1])
    return np.interp(np.arange(len(time)), [*ticks, len(time)], [*time[ticks], after])
