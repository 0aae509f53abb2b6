"""Axes with units. What is drawn stays in SI; the unit at the end of an axis's label scales its ticks."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import EngFormatter, Formatter, LogLocator, MaxNLocator, NullFormatter

from devsim.report.style import short

_PREFIXED = ("s", "V", "A", "Ω", "S", "Hz", "F", "H", "C", "W", "J", "m", "B")
_PREFIXES = dict(zip(range(-18, 15, 3), (*"afpnµm", "", *"kMGT"), strict=True))
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")  # not mathtext, whose exponents fall below 7 points
LETTER = 0.62  # a letter's width, over the font's size


class UnitTicks(Formatter):
    """Ticks in the unit that the label ends with, such as "(mA)". Under any other label, each names its own.

    So a user may rewrite the label, and the numbers stay true.
    """

    def __init__(self, unit: str) -> None:
        self.unit = "" if unit == "1" else unit.removeprefix("delta_").replace("ohm", "Ω")

    def written(self, power: int) -> str:
        """Return the unit times 10 ** power."""
        if self.unit in _PREFIXED and power in _PREFIXES:
            return _PREFIXES[power] + self.unit
        return f"{_power_of_ten(power)} {self.unit}".strip() if power and self.unit != "%" else self.unit

    def complete(self, axis: Any) -> None:
        """End the label with the multiple of the unit that suits the axis's range."""
        low, high = sorted(abs(axis.get_view_interval()))
        is_log = axis.get_scale() == "log"
        power = 3 * math.floor(math.log10(high / 1.5) / 3) if 0 < high < math.inf else 0
        if (is_log and high > 2000 * low) or 0.3 < high < (1500 if self.unit in _PREFIXED else 1e5):
            power = 0
        if self.unit not in _PREFIXED and power == -3 and high > 0.003:
            power = 0
        if unit := self.written(power):
            axis.set_label_text(f"{axis.get_label_text()} ({unit})".lstrip())

    def _stated_power(self) -> int | None:
        axis: Any = self.axis
        shared = getattr(axis.axes, f"get_shared_{axis.axis_name}_axes")().get_siblings(axis.axes)
        labels = [getattr(ax, f"{axis.axis_name}axis").label for ax in shared]
        powers = {self._power_in(each.get_text()) for each in labels if each.get_visible()}
        return powers.pop() if len(powers) == 1 else None

    def _power_in(self, label: str) -> int | None:
        label = label.replace("(u", "(µ").replace("μ", "µ").replace("\n", " ").rstrip()
        for power in (-2,) if self.unit == "%" else range(-36, 37, 3):
            if label.endswith(f"({self.written(power)})"):
                return power
        return None

    def format_ticks(self, values: Any) -> list[str]:
        axis: Any = self.axis
        if (power := self._stated_power()) is None and self.unit:
            return [self._with_unit(value) for value in values]
        scaled = np.asarray(values, float) / 10.0 ** (power or 0)
        if axis.get_scale() == "log":
            exponents = np.log10(scaled)
            low, high = sorted(axis.get_view_interval() / 10.0 ** (power or 0))
            if np.allclose(exponents, exponents.round()) and (low < 1e-3 or high > 1e4):
                return [_power_of_ten(round(exponent)) for exponent in exponents]
            return [f"{value:g}" for value in scaled]
        step = np.diff(np.unique(scaled)).min(initial=max(abs(scaled), default=0) or 1)
        exact = (n for n in range(16) if abs(scaled.round(n) - scaled).max(initial=0) < 1e-3 * step)
        decimals = next(exact, None)
        return [self.fix_minus(f"{x:zg}" if decimals is None else f"{x:z.{decimals}f}") for x in scaled]

    def _with_unit(self, value: float) -> str:
        if self.unit in _PREFIXED:
            return EngFormatter(self.unit).format_data(value)
        return self.fix_minus(f"{value * (100 if self.unit == '%' else 1):z.10g} {self.unit}")

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self._with_unit(x).strip()  # for a cursor's read-out; ticks come through `format_ticks`


class _RoomyTicks(MaxNLocator):
    """As many round ticks as have room for their text."""

    def __init__(self, integer: bool = False) -> None:
        super().__init__(steps=(1, 2, 5, 10), integer=integer, min_n_ticks=1 if integer else 2)

    def tick_values(self, vmin: float, vmax: float) -> Any:
        axis: Any = self.axis
        room = axis.get_tick_space()  # in threes of the font's size across, in twos up
        for count in range(int(np.clip(room, 2, 7)), 0, -1):
            self.set_params(nbins=count)
            ticks = super().tick_values(vmin, vmax)
            if axis.axis_name == "y" or len(ticks) < 2:
                break
            letters = max(map(len, axis.get_major_formatter().format_ticks(ticks)))
            if 3 * room * (ticks[1] - ticks[0]) / abs(vmax - vmin) >= LETTER * (letters + 1):
                break
        return ticks


class _RoomyLogTicks(LogLocator):
    """Decades; with 2 and 5 between them where there are few; and round numbers within a narrow range."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        axis: Any = self.axis
        low, high = sorted((vmin, vmax))
        room, decades = axis.get_tick_space(), math.log10(high / low) if low > 0 else math.inf
        if decades < 0.7:
            ticks = np.asarray(
                MaxNLocator(int(np.clip(room - 1, 2, 4)), steps=(1, 2, 5)).tick_values(low, high)
            )
            return ticks[ticks > 0]
        between = (1,) if decades >= 2 else (1, 2, 5) if 3.4 * decades < room else (1, 3)
        self.set_params(subs=between, numticks=int(np.clip(room, 3 + 2 * (decades < 2), 8)))
        return super().tick_values(vmin, vmax)


def _power_of_ten(power: int) -> str:
    return f"10{str(power).translate(_RAISED)}"


def label_axis(axis: Any, name: str, unit: str = "", whole: bool = False) -> None:
    """Name an axis whose values are in the SI `unit`, or are shares if that is "%". Call it after `logarithmic`."""
    axis.set_label_text(name)
    axis.set_major_formatter(UnitTicks(unit))
    if axis.get_scale() == "linear":
        axis.set_major_locator(_RoomyTicks(whole))


def logarithmic(ax: Any, side: str) -> None:
    """Make the "x" or "y" axis logarithmic."""
    ax.set(**{f"{side}scale": "log"})
    axis = getattr(ax, f"{side}axis")
    axis.set_major_locator(_RoomyLogTicks())
    axis.set_minor_formatter(NullFormatter())


def name_ticks(axis: Any, names: Sequence[object], places: Iterable[float] | None = None) -> None:
    """Put text at 0, 1, 2 and so on, or at `places`. Where it is crowded, it is turned and then thinned."""
    labels, places = (
        [short(name, 18) for name in names],
        list(range(len(names)) if places is None else places),
    )
    room = axis.get_tick_space() * (3 if axis.axis_name == "x" else 2)  # in the font's size
    turned = axis.axis_name == "x" and LETTER * (max(map(len, labels)) + 1) * len(labels) > room
    every = math.ceil(1.3 * len(labels) / max(room, 1)) if turned or axis.axis_name == "y" else 1
    axis.set_ticks(places[::every], labels[::every], rotation=90 * turned)


def colour_bar(ax: Any, image: Any, name: str, unit: str) -> None:
    bar = ax.figure.colorbar(image, ax=ax, pad=0.03, fraction=0.06, aspect=25)
    label_axis(bar.ax.yaxis, name, unit)


def write_cells(ax: Any, values: np.ndarray, texts: Any, dark: np.ndarray, first: int = 0) -> None:
    """Write `texts(value)` in the cells of a drawn matrix, if they are large enough."""
    room = min(3 * ax.xaxis.get_tick_space(), 2 * ax.yaxis.get_tick_space()) / len(values)
    if room >= LETTER * max(len(texts(value)) for value in values.flat):
        for (row, column), value in np.ndenumerate(values):
            colour = "white" if dark[row, column] else "black"
            ax.text(column + first, row + first, texts(value), ha="center", va="center", color=colour)
