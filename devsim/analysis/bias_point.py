"""A bench and a drive at which a device with a threshold oscillates.

The load line must pass between the stable branches of the I-V curve, and a simulation must then confirm it.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from devsim.analysis.load_line import LoadLine, load_line
from devsim.analysis.relaxation import OFF, ON, RelaxationOscillator, oscillator_of
from devsim.analysis.source_meter import SourceMeter
from devsim.analysis.steady_rate import steady_rates
from devsim.analysis.switching_points import SwitchingPoint, switching_points
from devsim.analysis.time_constants import time_constants
from devsim.compiler.adjoint import derivative
from devsim.config.units import format_quantity
from devsim.errors import DevsimError
from devsim.physics.bench import OSCILLATOR, TYPICAL, bench_parameters, on_bench
from devsim.physics.expression import symbols_in
from devsim.physics.model import SPIKE, Model
from devsim.physics.profile import Profile
from devsim.physics.roles import LOAD, roles_of, specimen_parameters

_LOADS = np.outer(10.0 ** np.arange(-1, 11), [10, 12, 15, 18, 22, 27, 33, 39, 47, 56, 68, 82]).ravel()
_CAPACITORS = np.array([float(f"{digits}e{power}") for power in range(-18, 1) for digits in (1, 2.2, 4.7)])
_AMPLE, _NARROW = 2.0, 1.02  # ratios of a window's ends
_SLOWER = 10  # the capacitor must be, than the device, for a relaxation oscillation
_TRIED_CAPACITORS = (0, 1, 2, 3, 5, 8, 11)  # stock values past the least
_SHARES = np.linspace(0.02, 0.98, 9)  # of a window, at which it is simulated
_BEYOND = 1.1  # of the threshold: an oscillation gets no further
_SWING = 0.3  # of the way from hold to threshold; less is a ripple


class NoBias(DevsimError):
    """Says why the device does not oscillate."""


class NoThreshold(NoBias):
    """It is no volatile switch, so nobody would expect it to."""


@dataclass(frozen=True)
class Reach:
    """How far the I-V curve is searched."""

    volts: float = 100.0
    amperes: float = 1.0


@dataclass(frozen=True)
class Bias:
    """In SI. The frequency is that of a simulation."""

    bench: dict[str, float]
    drive: float
    drive_min: float
    drive_max: float
    frequency: float


def is_bare(profile: Profile) -> bool:
    """Is it a device without the capacitor that it needs to oscillate?"""
    device, capacitor = profile.model.device, OSCILLATOR[1]
    return bool(device and capacitor in bench_parameters(device) and not profile.parameters.get(capacitor))


def parts_of(model: Model) -> tuple[str, str]:
    """Return the names of the load and of the capacitor; "" for one that is not there, or cannot be told."""
    if model.device:
        given = set(model.parameters) - set(model.device.parameters)
        load, capacitor = (name if name in given else "" for name in OSCILLATOR)
        return load if model.input_unit == "V" else "", capacitor
    across = model.inline(model.outputs["voltage"]).value
    if across not in model.derivatives:
        return "", ""
    charging = model.inline(model.derivatives[across])
    inside = set(symbols_in(*(model.inline(event.condition) for event in model.events.values())))
    inside.update(symbols_in(model.inline(model.outputs["current"])))
    fed_through = set(symbols_in(derivative(charging, model.input))) - inside

    def only(unit: str, names: Collection[str]) -> str:
        found = [name for name in names if name in fed_through and model.parameters[name].unit == unit]
        return found[0] if len(found) == 1 else ""

    load = roles_of(model).get(LOAD) or only("ohm", model.parameters)
    return load if load in symbols_in(charging) else "", only("F", specimen_parameters(model))


class BiasSearch:
    """`branches` are measured ones, each [points, (volts, amperes)], on which the device was seen to rest."""

    def __init__(
        self, profile: Profile, reach: Reach | None = None, branches: Collection[np.ndarray] = ()
    ) -> None:
        self.added: dict[str, float] = {}
        if is_bare(profile):
            free = [
                name for name in OSCILLATOR if name in bench_parameters(profile.model.device or profile.model)
            ]
            self.added = {name: TYPICAL[name] for name in free if not profile.parameters.get(name)}
            profile = profile.replace(**self.added).driven_by(None)
        self.profile, self.model, self.values = profile, profile.model, dict(profile.parameters)
        self.reach, self.branches = reach or Reach(), branches
        self.load, self.capacitor = parts_of(self.model)
        # Its phases give the window exactly, even where the drive does not enter linearly.
        self.oscillator: RelaxationOscillator | None = oscillator_of(self.model)

    def find(self, free: Collection[str] = ()) -> Bias:
        """Choose the parts that are `free` or missing; another load only if the given one leaves no window."""
        free, values = {*free, *self.added}, dict(self.values)
        low, high = self._open_window(values)
        if self.load and (self.load in free or not high > _NARROW * low):
            values[self.load], (low, high) = self._best_load()
        if not high > _NARROW * low:
            raise self._why_no_window()
        best = None
        for capacitor in self._capacitors(self.capacitor in free):
            found, whole = self._confirmed(values | capacitor, low, high)
            if found and (whole or not best or _ratio(found) > 1.01 * _ratio(best)):
                best = found
            if whole:
                break
        if best is None:
            at = format_quantity(np.sqrt(low * high), self.model.input_unit, 3)
            raise NoBias(
                f"its I-V curve allows an oscillation at a drive of {at}, but a simulation there comes to rest"
                + f". A larger {self.capacitor} may help"
                * bool(self.capacitor and self.capacitor not in free)
            )
        return best

    def works_as_given(self) -> bool:
        """Does the model oscillate on its own bench, whatever was measured?"""
        low, high = self.window(self.values)
        return high > 1.1 * low and self._confirmed(self.values, low, high)[0] is not None

    def window(self, values: Mapping[str, float]) -> tuple[float, float]:
        """Return the drives between which the model's curve has no point of rest; the second is no larger if none."""
        if self.oscillator:
            low, high = map(float, self.oscillator.window(values))
        elif line := self._line(values):
            low, high = (line.drive_through(point.voltage, point.current) for point in self.ends)
        else:
            raise NoBias(
                "its circuit has no straight load line, so a sweep of the drive must find the window"
            )
        return (low, high) if low > 0 else (1.0, 1.0)

    @functools.cached_property
    def ends(self) -> tuple[SwitchingPoint, SwitchingPoint]:
        """The threshold and the hold under a voltage, which is what a large capacitor makes of any source."""
        meter, top = SourceMeter(self.model, "voltage", self.reach.amperes), self.reach.volts
        unexpected = NoBias if SPIKE in self.model.events else NoThreshold

        def jumps(kind: str, *path: float) -> list[SwitchingPoint]:
            try:
                return [
                    each for each in switching_points(meter, self.values, np.array(path)) if each.kind == kind
                ]
            except DevsimError as error:
                raise unexpected(f"its I-V curve cannot be followed: {str(error).rstrip('.')}") from None

        if not (ups := jumps("threshold", 0, top)):
            raise unexpected(
                f"its current rises without a jump up to {format_quantity(top, 'V', 3)}, "
                "so it has no negative resistance"
            )
        threshold = min(ups, key=lambda point: point.voltage)
        low, top = threshold.voltage / 100, _BEYOND * threshold.voltage
        if downs := jumps("hold", 0, top, 0):
            return threshold, min(downs, key=lambda point: point.current)
        before, _, after = meter.settle(self.values, np.array([low, top, low]), means=False).current
        if after > 3 * before:
            raise unexpected("once on, it stays on as the voltage falls")
        raise NoBias(
            f"it jumps on at {format_quantity(threshold.voltage, 'V', 3)} but turns off gradually, with no jump back. "
            "Every load line meets that way back, and the device comes to rest there"
        )

    def least_swing(self, values: Mapping[str, float]) -> float:
        return 0.0 if self.oscillator else _SWING * (self.ends[OFF].voltage - self.ends[ON].voltage)

    def _line(self, values: Mapping[str, float]) -> LoadLine | None:
        return load_line(replace(self.profile, parameters=values))

    def _open_window(
        self, values: Mapping[str, float], window: tuple[float, float] | None = None
    ) -> tuple[float, float]:
        """Return the widest part of the model's window in which the load line meets no measured branch."""
        low, high = window or self.window(values)
        if not self.branches or high <= low or not (line := self._line(values)):
            return low, high
        meeting = (branch @ [line.per_volt, line.per_ampere] for branch in self.branches)
        gaps = []
        for first, last in sorted((float(drives.min()), float(drives.max())) for drives in meeting):
            gaps.append((low, min(first, high)))
            low = max(low, last)
        return max([*gaps, (low, high)], key=lambda gap: gap[1] / gap[0])

    def _windows(self) -> list[tuple[float, float]]:
        """Return the model's, for each stock load."""
        if self.oscillator:
            ends = np.transpose(self.oscillator.window({**self.values, self.load: _LOADS}))
            # Behind a huge load, the upper end lies past any drive that is tried.
            usable = (ends[:, 0] > 0) & (np.isfinite(ends[:, 1]) | (not self.oscillator.discharges))
            return [(low, high) for low, high in np.where(usable[:, None], ends, 1.0).tolist()]
        return [self.window({**self.values, self.load: float(load)}) for load in _LOADS]

    def _best_load(self) -> tuple[float, tuple[float, float]]:
        """The smallest that leaves an ample window, since a larger one needs a higher drive."""
        windows = [
            self._open_window({**self.values, self.load: float(load)}, window)
            for load, window in zip(_LOADS, self._windows(), strict=True)
        ]
        widths = np.array([high / low for low, high in windows])
        chosen = int(np.argmax(widths >= min(_AMPLE, 1 + 0.7 * (widths.max() - 1))))
        return float(f"{_LOADS[chosen]:.2g}"), windows[chosen]

    def _why_no_window(self) -> NoBias:
        windows = self._windows() if self.load else [self.window(self.values)]
        if any(high > _NARROW * low for low, high in windows):
            return NoBias(
                "every load line at which the model would oscillate meets a branch of the measured curve, and the real "
                "device would come to rest there. To oscillate, it must jump off as well as on"
            )
        if self.load or self.model.input_unit == "A":
            return NoBias(
                "with these values it oscillates at no load: its hold current is not above its threshold current"
            )
        return NoBias(
            "with these values it oscillates at no drive. To have a load proposed, give it 'role: load'"
        )

    def _capacitors(self, free: bool) -> Iterator[dict[str, float]]:
        """Yield them, smallest first: the device must have time to switch before the voltage has moved far."""
        if not free or self.oscillator:
            yield {}
            return
        least = self.values[self.capacitor]
        if self.capacitor in self.added and self.model.device:
            if (own := time_constants(on_bench(self.model.device, {}, "voltage"), self.values)).size:
                up, down = self.ends
                meter = SourceMeter(self.model, "voltage", self.reach.amperes)
                peak = meter.settle(self.values, up.voltage * np.array([_BEYOND, 1]), means=False).current[1]
                current = np.fmax(_SLOWER * (down.current - up.current), peak / 3)
                least = own.max() * current / (up.voltage - down.voltage)
        else:
            yield {}
            least *= 1.01
        for step, size in enumerate(_CAPACITORS[least <= _CAPACITORS]):
            if step in _TRIED_CAPACITORS:
                yield {self.capacitor: float(size)}

    def _confirmed(self, values: dict[str, float], low: float, high: float) -> tuple[Bias | None, bool]:
        """Return the bias if a simulation bears it out, and whether it does so over nearly all of the window."""
        swing, whole = self.least_swing(values), True
        if not self.oscillator:
            drives = low * (high / low) ** _SHARES
            going = np.flatnonzero(steady_rates(self.model, values, drives, swing, 1e-5))
            if not len(going):
                return None, False
            run = max(np.split(going, np.flatnonzero(np.diff(going) > 1) + 1), key=len)
            low, high, whole = float(drives[run[0]]), float(drives[run[-1]]), len(run) >= len(drives) - 2
        middle = float(np.sqrt(low * min(high, 4 * low)))
        drive = rounded if low < (rounded := float(f"{middle:.3g}")) < high else middle
        if not (frequency := float(steady_rates(self.model, values, np.array([drive]), swing, 1e-9)[0])):
            return None, False
        changed = [name for name in values if name in self.added or values[name] != self.values[name]]
        bench = {name: values[name] for name in (self.load, *changed) if name}
        return Bias(bench, drive, low, high, frequency), whole


def _ratio(bias: Bias) -> float:
    return bias.drive_max / bias.drive_min
