"""Where an I-V curve jumps or folds, found on a grid of its own and refined by zooming in."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from devsim.analysis.source_meter import Readings, SourceMeter, through_zero

_ZOOM = 16  # parts, in each round
_ROUNDS = 7
_MAX_LEVELS = 5000
_CANDIDATES = 4  # of each kind, on each leg
_NOISE = 1e-8  # relative, of a settled voltage
_FLOOR = 1e-12  # share of the largest current, below which a change is rounding
_FINE = 1e-6  # relative, of the place of a jump
_STEEP, _FOOT_ROUNDS = 10, 3  # a ratio of currents within one step; and rounds, after which a kink has faded
_JUMP = 1e-3  # the least relative change that counts as one


@dataclass(frozen=True)
class SwitchingPoint:
    """At a fold, or just before a jump. In SI."""

    kind: str  # "threshold" where the device turns on, "hold" where it turns off
    voltage: float
    current: float


def switching_points(
    meter: SourceMeter, values: Mapping[str, float], levels: np.ndarray
) -> list[SwitchingPoint]:
    """Return those that a settled sweep through `levels` meets, each once."""
    curve, found = meter.settle(values, _ladder(levels), means=False), []
    floor = _FLOOR * np.nan_to_num(abs(curve.current)).max() + 1e-300
    for leg in _legs(curve):
        for row in _steepest(meter, leg, floor):
            step = leg[row : row + 2]
            found.append(_jump(meter, values, step, floor) or _jump_at_foot(meter, values, step, floor))
        if meter.source == "current":
            found += [_fold(meter, values, *fold) for fold in _folds(leg)[: 2 * _CANDIDATES]]
    distinct: list[SwitchingPoint] = []
    for point in filter(None, found):
        if not any(
            p.kind == point.kind and abs(p.voltage - point.voltage) <= 1e-4 * abs(p.voltage) for p in distinct
        ):
            distinct.append(point)
    return distinct


def threshold_and_hold(points: list[SwitchingPoint]) -> dict[str, float | None]:
    """Return the voltage of the first of each kind, at positive bias if there is one."""
    ordered = sorted(points, key=lambda point: point.voltage < 0)
    return {
        kind: next((p.voltage for p in ordered if p.kind == kind), None) for kind in ("threshold", "hold")
    }


def _ladder(levels: np.ndarray) -> np.ndarray:
    """Return the same path in steps of 1 % of its range, and ever finer ones towards 0."""
    path = through_zero(levels)[0]
    path = path[np.append(True, np.diff(path) != 0)]
    if len(path) < 2:
        return path
    path = path[np.r_[True, np.diff(np.sign(np.diff(abs(path)))) != 0, True]]
    top = abs(path).max()
    decades = max(6.0, min(np.log10(top / abs(path[path != 0]).min()), 20.0))
    rungs = top * np.append(10 ** np.arange(-decades, -1.35, 0.125), np.arange(5, 100) / 100)
    steps, count = [path[:1]], 0
    for start, end in itertools.pairwise(path):
        low, high = sorted((abs(start), abs(end)))
        between = np.sign(start + end) * rungs[(rungs > low * 1.001) & (rungs < high / 1.001)]
        steps += [between if abs(end) > abs(start) else between[::-1], np.array([end])]
        if (count := count + len(between) + 1) > _MAX_LEVELS:
            break
    return np.concatenate(steps)


def _legs(curve: Readings) -> Iterator[Readings]:
    """Yield the stretches that go only away from 0, or only towards it."""
    turns = np.flatnonzero(np.diff(np.sign(np.diff(abs(curve.source))))) + 1
    for start, end in zip([0, *turns], [*turns, len(curve.source) - 1], strict=True):
        if end > start:
            yield curve[start : end + 1]


def _zoomed(meter: SourceMeter, values: Mapping[str, float], bracket: Readings) -> Readings:
    levels = np.linspace(bracket.source[0], bracket.source[-1], _ZOOM + 1)[1:]
    # A jump on the very end might fall beyond it this time, by a rounding.
    levels[-1] += 0.01 * (levels[-1] - levels[-2]) * bool(levels[-1])
    return Readings.joined([bracket[:1], meter.settle(values, levels, bracket[:1], means=False)])


def _with_onsets(meter: SourceMeter, rows: Readings, changes: np.ndarray) -> np.ndarray:
    """Under a voltage, a device that starts to oscillate has jumped. No other change beside an oscillation counts."""
    before, after = rows.oscillating[:-1], rows.oscillating[1:]
    changes = np.where(before | after, 0.0, np.nan_to_num(changes))
    return np.where(after & ~before & (meter.source == "voltage"), 1.0, changes)


def _steepest(meter: SourceMeter, leg: Readings, floor: float) -> list[int]:
    """Return the steps over which the conductance changes more than over their neighbours."""
    with np.errstate(all="ignore"):
        conductance = np.where(abs(leg.current) > floor, abs(leg.current / leg.voltage), 1e-300)
        conductance[leg.source == 0] = np.nan
        changes = _with_onsets(meter, leg, abs(np.diff(np.log(conductance))))
    padded = np.pad(changes, 1)
    peaks = np.flatnonzero((changes > _JUMP) & (changes > padded[:-2]) & (changes >= padded[2:]))
    prominence = changes / np.maximum(np.maximum(padded[:-2], padded[2:]), _JUMP)
    return sorted(peaks[np.argsort(-prominence[peaks])[:_CANDIDATES]])


def _jump_at_foot(
    meter: SourceMeter, values: Mapping[str, float], step: Readings, floor: float
) -> SwitchingPoint | None:
    """A steep on-branch hides the jump at its foot, except in the logarithm."""
    size, narrow = abs(step.current), step
    if meter.source != "voltage" or step.oscillating.any() or not size.max() > _STEEP * size.min():
        return None
    for _ in range(_FOOT_ROUNDS):
        fine = _zoomed(meter, values, narrow)
        row = int(np.argmax(abs(np.diff(np.log(abs(fine.current) + floor)))))
        narrow = fine[row : row + 2]
        if not np.ptp(narrow.current) > _JUMP * size.max():
            return None
    return _jump(meter, values, narrow, floor)


def _jump(
    meter: SourceMeter, values: Mapping[str, float], step: Readings, floor: float
) -> SwitchingPoint | None:
    """A jump is a change that stays in one part of a step, however finely that is cut."""
    scales, point = (np.nanmax(abs(step.voltage)) or 1.0, np.nanmax(abs(step.current)) + floor / _JUMP), None
    for depth in range(_ROUNDS):
        fine = _zoomed(meter, values, step)
        moved = abs(np.diff(fine.voltage)) / scales[0] + abs(np.diff(fine.current)) / scales[1]
        changes = _with_onsets(meter, fine, moved)
        row = int(np.argmax(changes))
        step, share = fine[row : row + 2], changes[row] / max(changes.sum(), _JUMP)
        if changes[row] < _JUMP or share < (0.5 if depth else 1.1 / _ZOOM):
            break
        if _saturates(meter, step):
            return None
        if depth:
            (v_0, v_1), (i_0, i_1) = step.voltage, step.current
            turns_on = abs(step.source[1]) > abs(step.source[0])
            turns_on = turns_on if step.oscillating[1] else abs(i_1 * v_0) > abs(i_0 * v_1)
            point = SwitchingPoint("threshold" if turns_on else "hold", float(v_0), float(i_0))
        if depth and np.ptp(step.source) < _FINE * abs(step.source[0]):
            break
    return point


def _saturates(meter: SourceMeter, step: Readings) -> bool:
    """A current that a device cannot carry sends its voltage to the compliance, though nothing in it switches."""
    inner = step.states[:, [name in meter.device.states for name in meter.variables]]
    at_limit = meter.source == "current" and meter.is_limited(step).any()
    return bool(at_limit and np.allclose(inner[0], inner[1], rtol=_JUMP, atol=0))


def _folds(leg: Readings) -> list[tuple[str, Readings]]:
    """Return the rows around each turn of the voltage. A stretch that oscillates counts as a negative resistance."""
    size, outward = abs(leg.voltage), np.sign(abs(leg.source[-1]) - abs(leg.source[0]))
    rises = np.diff(size) * outward
    slopes = np.where(abs(rises) > _NOISE * size[1:], np.sign(rises), 0.0)
    slopes[leg.oscillating[:-1] | leg.oscillating[1:]] = -1.0
    steps = np.flatnonzero(slopes)
    return [
        ("threshold" if slopes[before] * outward > 0 else "hold", leg[before : after + 2])
        for before, after in itertools.pairwise(steps)
        if slopes[before] != slopes[after]
    ]


def _fold(
    meter: SourceMeter, values: Mapping[str, float], kind: str, bracket: Readings
) -> SwitchingPoint | None:
    for _ in range(_ROUNDS):
        narrower = [rows for found, rows in _folds(_zoomed(meter, values, bracket)) if found == kind]
        if not narrower:
            break
        bracket = narrower[0]
    steady = ~bracket.oscillating
    size = abs(bracket.voltage[steady])
    if np.ptp(size) > _JUMP * size.max():  # an end of a jump
        return None
    best = bracket[steady][int(np.argmax(size if kind == "threshold" else -size))]
    return SwitchingPoint(kind, float(best.voltage), float(best.current))
