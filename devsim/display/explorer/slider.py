"""One parameter's slider, with a box that shows its value and takes a typed one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import ipywidgets as widgets
import traitlets

from devsim.config.field import Field
from devsim.config.units import format_quantity
from devsim.display.explorer.scale import Scale, allows, scale_around
from devsim.errors import DevsimError
from devsim.physics.model import Parameter


class Slider(widgets.HBox):
    """`value`, `min` and `max` are in SI. `value` also takes text such as "2 nF"; the range follows it.

    The handle only counts steps. A browser rounds a stock slider to its step and sends that back, which would
    change values that nobody touched.
    """

    value = traitlets.Any()

    def __init__(
        self, name: str, spec: Parameter, value: float, scale: Scale, size: float, tell: Callable[[str], None]
    ) -> None:
        """`size` is as for `scale_around`. `tell` shows why typed text is no value."""
        self.description, self.spec, self.scale = name, spec, scale
        self._first, self._size, self._tell, self._showing = (value, scale), size, tell, False
        self.handle = widgets.IntSlider(
            description=name, readout=False, layout={"flex": "1 1 auto", "width": "auto"}
        )
        self.text = widgets.Text(continuous_update=False, layout={"flex": "none", "width": "8em"})
        super().__init__([self.handle, self.text], value=value)
        self._show()
        self.handle.observe(self._dragged, "value")
        self.text.observe(self._typed, "value")

    @property
    def min(self) -> float:
        return self.scale.low

    @property
    def max(self) -> float:
        return self.scale.high

    def read(self, value: Any) -> float:
        """Return a number, or text with a unit, in SI."""
        return Field.of(value, self.description).quantity(self.spec.unit)

    def reset(self) -> None:
        value, self.scale = self._first
        self.value = value
        self._show()

    @traitlets.validate("value")
    def _in_si(self, proposal: Any) -> float:
        return self.read(proposal.value)

    @traitlets.observe("value")
    def _moved(self, change: Any) -> None:
        if not self.min <= self.value <= self.max and allows(self.spec, self.value):
            self.scale = scale_around(
                self.spec, self.value, self._size, self.scale.whole and not self.value % 1
            )
        self._show()

    def _show(self) -> None:
        scale, unit = self.scale, self.spec.unit
        low, high = (format_quantity(end, unit, 3) for end in (scale.low, scale.high))
        self._showing = True
        try:
            self.handle.max = scale.steps
            self.handle.tooltip = f"{self.spec.doc or self.description}: {low} to {high}"
            # A handle that is being dragged is ahead of the kernel, and must not be pulled back.
            if scale.value_at(self.handle.value) != self.value:
                self.handle.value = scale.position_of(self.value)
            neighbour = scale.value_at(self.handle.value + (1 if self.handle.value < scale.steps else -1))
            is_fine = abs(neighbour - self.value) < 1e-3 * abs(self.value)
            self.text.value = format_quantity(self.value, unit, 7 if is_fine else 4)
        finally:
            self._showing = False

    def _dragged(self, change: Any) -> None:
        if not self._showing:
            self.value = self.scale.value_at(change.new)

    def _typed(self, change: Any) -> None:
        if not self._showing:
            try:
                self.value = change.new
            except DevsimError as error:
                self._tell(str(error))
            self._show()

    def __repr__(self) -> str:
        value, low, high = (
            format_quantity(each, self.spec.unit) for each in (self.value, self.min, self.max)
        )
        return f"Slider({self.description} = {value}, from {low} to {high})"
