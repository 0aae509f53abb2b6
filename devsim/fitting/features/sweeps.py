"""What a source meter did, as far as its file tells: what it forced, to which levels, and within what limit."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.signal import find_peaks

from devsim.errors import DevsimError

_ABOVE_NOISE = 3.0  # times the reading at zero bias
_JUMP = np.log(1.4)  # the least change of conductance in one step that counts as one
_AROUND = 5  # steps on each side, which a jump must stand out from


@dataclass(frozen=True)
class Sweep:
    """Readings in the order in which they were taken, with their signs. All in SI."""

    source: str  # "voltage" or "current"
    levels: np.ndarray  # as programmed
    forced: np.ndarray  # as recorded: at the limit it is either the level, or what the device really got
    response: np.ndarray  # the other quantity; NaN where the meter overflowed
    time: np.ndarray | None
    limits: tuple[float, float]  # sizes of the compliance at positive and at negative levels; inf for none
    limited: np.ndarray
    counted: np.ndarray  # neither at zero bias nor lost in the noise

    @property
    def falls_back(self) -> bool:
        """Does the file hold what the device got at the limit?"""
        return bool((self.forced != self.levels).any())

    @property
    def voltage(self) -> np.ndarray:
        return self.forced if self.source == "voltage" else self.response

    @property
    def current(self) -> np.ndarray:
        return self.response if self.source == "voltage" else self.forced

    @property
    def steadied(self) -> np.ndarray:
        """The response, with the limit itself in place of the readings that scatter about it."""
        return np.where(
            self.limited, np.where(self.levels > 0, self.limits[0], -self.limits[1]), self.response
        )

    def rows(self, rows: slice | np.ndarray) -> Sweep:
        arrays: dict[str, Any] = {
            name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, **arrays)

    def excursions(self) -> list[slice]:
        """Return the stretches from zero out and back. Each ends on the row that begins the next."""
        size = np.abs(self.levels)
        valleys = find_peaks(np.linspace(0, 1e-9, len(size)) - size / size.max(), prominence=0.08)[0]
        crosses = self.levels[valleys - 1] * self.levels[valleys + 1] < 0
        ends = [0, *valleys[crosses | (size[valleys] < size.min() + 0.12 * np.ptp(size))], len(size) - 1]
        return [slice(start, end + 1) for start, end in itertools.pairwise(ends)]

    def cycles(self) -> list[slice]:
        """A cycle begins with each excursion to the side of the first."""
        found = self.excursions()
        sides = [np.sign(self.levels[rows].sum()) for rows in found]
        starts = [rows.start for rows, side in zip(found, sides, strict=True) if side == sides[0]]
        return [slice(*ends) for ends in itertools.pairwise([*starts, len(self.levels)])]

    def jumps(self, response: np.ndarray) -> list[tuple[str, int]]:
        """Return the row before each excursion's largest rise and fall of `response`, if that is a jump.

        It is a "threshold" if the device then conducts better, and else a "hold".
        """
        found = []
        for rows in self.excursions():
            kept = rows.start + np.flatnonzero(
                (self.counted | self.limited)[rows] & (abs(response[rows]) > 0)
            )
            size = np.abs(response[kept])
            changes = np.diff(np.log(size / np.abs(self.levels[kept])))
            for sign in (1, -1) if len(changes) > 2 else ():
                step = int(np.argmax(sign * np.diff(size)))
                usual = np.median(np.abs(changes[max(step - _AROUND, 0) : step + _AROUND + 1]))
                if sign * changes[step] > max(_JUMP, 4 * usual):
                    found.append(
                        ("threshold" if (sign > 0) == (self.source == "voltage") else "hold", kept[step])
                    )
        return found


def sweep_of(
    voltage: np.ndarray, current: np.ndarray, time: np.ndarray | None, current_limit: float | None
) -> Sweep:
    """`current_limit` is the compliance that the file states."""
    if not np.nanmax(voltage) > np.nanmin(voltage) or not np.nanmax(current) > np.nanmin(current):
        raise DevsimError("the voltage or the current never changes, so this is no sweep. Check the columns.")
    by_current = (
        not current_limit
        and np.isfinite(current).all()
        and (not np.isfinite(voltage).all() or _unevenness(current) < 0.7 * _unevenness(voltage))
    )
    forced, response = (current, voltage) if by_current else (voltage, current)
    known = np.isfinite(forced)
    forced, response, time = forced[known], response[known], None if time is None else time[known]
    counted = _above_noise(forced, response)
    if counted.sum() < 4:
        raise DevsimError(
            f"only {counted.sum()} readings stand above the noise. Check the contacts, or sweep further."
        )
    _refuse_sorted(forced[counted], response[counted])
    limited, limits = np.zeros(len(forced), bool), []
    for sign in (1, -1):
        rows = np.flatnonzero((sign * forced > 0) & (counted | np.isnan(response)))
        limit, limited[rows] = at_limit(sign * forced[rows], sign * response[rows], current_limit)
        limits.append(limit)
    if np.isinf(limits).sum() == 1 and np.nanmax(np.abs(response[~limited]), initial=0) < min(limits):
        limits = [min(limits)] * 2
    levels = _programmed(forced, limited)
    source = "current" if by_current else "voltage"
    return Sweep(source, levels, forced, response, time, (limits[0], limits[1]), limited, counted)


def at_limit(forced: np.ndarray, response: np.ndarray, stated: float | None) -> tuple[float, np.ndarray]:
    """Return the compliance, or inf, and the rows that it holds. Both quantities are positive."""
    top, none = np.nanmax(response, initial=0), (np.inf, np.zeros(len(response), bool))
    if stated and 0.99 < (reached := top / abs(stated)) < 1.5:
        # A device that oscillates against the limit gives readings as far below it as above.
        return abs(stated), ~(response < abs(stated) * (1 - np.clip(1.5 * (reached - 1), 0.002, 0.3)))
    for band in (0.005, 0.03, 0.1, 0.25) if top else ():
        near, below = response > (1 - band) * top, response > (1 - 3 * band) * top
        if near.sum() < max(4, 2 * (below & ~near).sum() + 2):
            continue
        level = float(np.median(response[near]))
        scatter = float(np.median(np.abs(response[near] - level)))
        rows = ~(response < level - max(0.002 * level, 5 * scatter))
        # A curve that only flattens still rises with its source.
        low = forced[near] <= np.median(forced[near])
        rise = np.mean(response[near][~low]) - np.mean(response[near][low]) if not low.all() else 0.0
        is_flat = rise <= max(9 * scatter / np.sqrt(near.sum()), 1e-3 * level)
        # A source that only rests at the end of its ramp, or turns slowly, has never been higher.
        if is_flat and forced.max() > 1.05 * np.quantile(forced[near], 0.1):
            return level, rows
    return none


def _unevenness(values: np.ndarray) -> float:
    """A source moves in even steps, and a device answers as it likes."""
    steps = np.diff(values)
    with np.errstate(all="ignore"):
        bends = np.abs(np.diff(steps)) / (np.abs(steps[1:]) + np.abs(steps[:-1]))
        ratios = np.diff(np.log(np.abs(values)))
        by_ratio = np.abs(np.diff(ratios)) / (np.abs(ratios[1:]) + np.abs(ratios[:-1]))
    return min(float(np.mean(np.nan_to_num(each, nan=1.0))) for each in (bends, by_ratio))


def _above_noise(forced: np.ndarray, response: np.ndarray) -> np.ndarray:
    """The floor is what the meter reads where it should read nothing: at zero bias, or against the bias."""
    steps = np.abs(np.diff(forced))
    at_zero = np.abs(forced) <= 0.05 * np.minimum(np.append(steps, np.inf), np.append(np.inf, steps))
    at_zero |= np.abs(forced) <= 1e-3 * np.median(steps) * (np.sign(forced).min() < np.sign(forced).max())
    idle = np.abs(response[(at_zero | (forced * response < 0)) & np.isfinite(response)])
    floor = np.median(idle) if len(idle) else 0.0
    return ~at_zero & (response * np.sign(forced) > _ABOVE_NOISE * floor)


def _refuse_sorted(forced: np.ndarray, response: np.ndarray) -> None:
    steps, changes = np.diff(forced), np.diff(np.log(np.abs(response / forced)))
    if (steps > 0).any() and (steps < 0).any():
        return
    large = np.abs(changes) > max(0.1, 5 * np.quantile(np.abs(changes), 0.2))
    turns = np.diff(np.sign(changes[large])) != 0
    repeats = np.abs(steps) < 0.25 * np.abs(steps).mean()
    if (
        turns.sum() >= 6
        and turns.mean() > 0.7
        and (repeats.mean() > 0.2 or np.median(abs(changes[large])) > 0.7)
    ):
        raise DevsimError(
            "the rows seem to be sorted by their source's value, since the readings hop between two branches. "
            "Give them in the order in which they were measured."
        )


def _programmed(forced: np.ndarray, limited: np.ndarray) -> np.ndarray:
    """Where the recorded value falls back at the limit, the source went on with the steps before and after."""
    levels, edges = forced.copy(), np.flatnonzero(np.diff(limited, prepend=False, append=False))
    for start, end in edges.reshape(-1, 2):
        rows, sign, ramps = np.arange(start, end), np.sign(forced[start]), []
        for edge, way in ((start - 1, -1), (end, 1)):
            beside = [row for row in edge + way * np.arange(4) if 0 <= row < len(forced)]
            if len(beside) > 1 and (step := np.median(-np.diff(sign * forced[beside]))) > 0:
                ramps.append((sign * forced[edge] + step * abs(rows - edge), step))
        if ramps:
            ramp = np.min([line for line, _ in ramps], axis=0)
            # A programmed value keeps moving; a measured one all but stands still.
            if np.median(np.abs(np.diff(forced[start - (start > 0) : end + 1]))) < 0.5 * ramps[0][1]:
                levels[rows] = sign * np.maximum(ramp, sign * forced[rows])
    return levels
