"""Choose the sweep that shows most of a device's I-V curve, by trying the device out."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from devsim.analysis.source_meter import Readings, SourceMeter
from devsim.analysis.switching_points import switching_points
from devsim.errors import DevsimError
from devsim.physics.profile import Profile

_VOLTS = np.geomspace(1e-3, 100, 41)
_LIMIT = 0.1  # amperes, while trying
_PERIODS = (1.0, 1e-2, 1e-4, 1e-6, 1e-8)  # seconds, of a loop; a source meter's comes first
_SLOW_PERIODS = (1e2, 1e4)
_USUAL_VOLTS = 0.3  # a device that is written by less is swept faster
_MEMORY, _AMPLE = np.log([1.5, 20])  # ratios of the conductances that a loop leaves behind
_READ = 0.02  # of the amplitude
_POINTS = 200  # from 0 to the top


def telling_sweep(profile: Profile) -> dict[str, Any]:
    """Return arguments for `iv`: a loop in time if the device remembers, and else a settled one."""
    meter, values = SourceMeter(profile.model, "voltage", _LIMIT), profile.parameters
    sweep = _written_loop(meter, values, _PERIODS) or _switching_loop(profile, meter)
    return sweep or _written_loop(meter, values, _SLOW_PERIODS) or _smooth_sweep(meter, values)


def _round(value: float) -> float:
    return float(f"{value:.2g}")


def _written_loop(
    meter: SourceMeter, values: Mapping[str, float], periods: tuple[float, ...]
) -> dict[str, Any] | None:
    sweep: dict[str, Any] | None = None
    for period in periods:
        if not (amplitude := _writing_amplitude(meter, values, period)):
            break
        # A loop and a half, since the start need not lie on the loop.
        shares = np.interp(np.arange(6 * _POINTS + 1) / _POINTS, [0, 1, 3, 5, 6], [0, 1, -1, 1, 0])
        sweep = {"voltage": _round(amplitude) * shares, "time": 1.5 * period, "compliance": _LIMIT}
        if amplitude >= _USUAL_VOLTS:
            break
    if (
        sweep
        and not meter.is_limited(
            meter.follow(values, sweep["voltage"], np.linspace(0, sweep["time"], len(sweep["voltage"])))
        ).any()
    ):
        del sweep["compliance"]
    return sweep


def _writing_amplitude(meter: SourceMeter, values: Mapping[str, float], period: float) -> float | None:
    """Return the voltage beyond which a loop's two halves leave the device hardly more different."""
    shares = np.array([0, _READ, 1, 0, _READ, 0, -1, 0, _READ])
    time = period / 4 * np.append(0, np.cumsum(abs(np.diff(shares))))
    found, contrast = None, 0.0
    for amplitude in _VOLTS:
        try:
            readings = meter.follow(values, amplitude * shares, time)
        except DevsimError:
            break
        before, contrast = contrast, float(np.ptp(np.log(abs(readings.current[shares == _READ]) + 1e-300)))
        found = float(amplitude) if contrast > _MEMORY else found
        if (found and not 1.1 * before < contrast < _AMPLE) or meter.is_limited(readings).any():
            break
    return found


def _switching_loop(profile: Profile, meter: SourceMeter) -> dict[str, Any] | None:
    """A loop of voltage, unless the on-state would dwarf the rest. Then current, or a compliance if it oscillates."""
    values = profile.parameters
    for sign in (1, -1):
        points = []
        with contextlib.suppress(DevsimError):
            points = switching_points(meter, values, np.array([0, sign * _VOLTS[-1]]))
        if ups := [point for point in points if point.kind == "threshold"]:
            break
    else:
        return None
    threshold = min(ups, key=lambda point: abs(point.voltage))
    top = _round(1.25 * threshold.voltage)
    sweep: dict[str, Any] = {"voltage": np.linspace(0, top, _POINTS + 1), "loop": True}
    points = switching_points(meter, values, np.array([0, top, 0]))
    knee = max(abs(point.current) for point in (threshold, *points))
    on = meter.settle(values, sweep["voltage"], means=False)[-1:]
    if abs(on.current[0]) <= 10 * knee and not meter.is_limited(on).any():
        return sweep
    limit = _round(min(3 * knee, 30 * abs(threshold.current)))
    currents = np.linspace(0, sign * limit, _POINTS + 1)
    with contextlib.suppress(DevsimError):
        forced = SourceMeter(profile.model, "current").settle(values, currents, means=False)
        if not forced.oscillating.any() and _folds_back(forced):
            return {"current": currents, "loop": True}
    return sweep | {"compliance": _round(min(5 * knee, _LIMIT))}


def _folds_back(readings: Readings) -> bool:
    size = abs(readings.voltage)
    return bool((size < 0.99 * np.maximum.accumulate(size)).any())


def _smooth_sweep(meter: SourceMeter, values: Mapping[str, float]) -> dict[str, Any]:
    """Go past the steepest rise of the conductance; without one, to 1 mA or so for a diode and 1 V for a resistor."""
    tops = []
    for sign in (1, -1):
        volts = np.geomspace(_VOLTS[0], _VOLTS[-1], 161)
        readings = meter.settle(values, sign * volts)
        usable = ~meter.is_limited(readings) & (abs(readings.current) > 0)
        volts, amperes = volts[usable], abs(readings.current[usable])
        if len(volts) < 3:
            continue
        powers = np.diff(np.log(amperes)) / np.diff(np.log(volts))
        steepest = int(np.argmax(powers))
        if powers[steepest] < 1.1:
            continue
        past = np.flatnonzero(powers[steepest:] - 1 < (powers[steepest] - 1) / 2)
        knee = steepest + past[0] if len(past) else min(np.searchsorted(amperes, 1e-3), len(volts) - 1)
        tops.append(min(volts[knee] * (1.25 if len(past) else 1), volts[-1]))
    top = _round(min(tops, default=1.0))
    return {"voltage": top * np.interp(np.arange(4 * _POINTS + 1) / _POINTS, [0, 1, 3, 4], [0, 1, -1, 0])}
