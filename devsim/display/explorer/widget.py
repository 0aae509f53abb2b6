"""The explorer: sliders, a figure that follows them, and the profile that they make."""

from __future__ import annotations

import fnmatch
import html
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets
import numpy as np
from matplotlib.figure import Figure

from devsim.config.field import Field
from devsim.config.units import format_quantity
from devsim.display.explorer.curves import Subject
from devsim.display.explorer.figure import LiveFigure
from devsim.display.explorer.scale import read_scale, scale_around, typical_size, whole_numbers
from devsim.display.explorer.slider import Slider
from devsim.errors import DevsimError, check_choice, suggest
from devsim.physics.profile import Profile
from devsim.physics.roles import specimen_parameters

if TYPE_CHECKING:
    from devsim.fitting.result import Fit

_PIXELS_PER_INCH = 96  # of a browser
_KEPT = "The curve and the profile keep the last values that worked."
_TEXT = "color: var(--jp-widgets-color); line-height: 1.5"
_ALERT = "color: var(--jp-error-color1, #d32f2f)"
# The browser shows it only after a second, so a quick redraw does not flicker.
_BUSY = (
    "<style>@keyframes devsim-busy { to { opacity: 1 } }</style>"
    '<b style="position: absolute; top: 0; right: 0; opacity: 0; animation: devsim-busy 0s 1s forwards; '
    'background: var(--jp-layout-color0)">Solving…</b>'
)


class Explorer(widgets.VBox):
    """What `devsim.explore` returns. It shows itself in a notebook, and works without one too.

    Where the model refuses the sliders' values or the solver fails, the curve, `error` and `profile` stay as
    they last were.

    Attributes:
        sliders: Each parameter's slider, by name. Its `value`, `min` and `max` are in SI; `value` can be set.
        message: Why the sliders' values are not drawn, or else "".
    """

    sliders: dict[str, Slider]
    message: str

    def __init__(self, subject: Subject, chosen: Mapping[str, Field], arguments: Mapping[str, Any]) -> None:
        """`chosen` has a range, or None, for names and patterns. `arguments` are those that a fit shares."""
        self._subject, self._arguments, self._held = subject, arguments, False
        self._values = {**subject.profile.parameters, **{n: value for n, (_, value) in subject.drive.items()}}
        with np.errstate(all="ignore"):
            self._outcome = subject.run(self._values)
        self.sliders = self._make_sliders(chosen)
        idle = [name for name in self.sliders if name not in (*subject.shaping, *subject.drive)]
        self._notes = [f"This curve does not depend on {', '.join(idle)}."] * bool(idle)
        self._live = LiveFigure(self._outcome.curves)
        self._image = widgets.Image(value=self._live.show(self._outcome.curves))
        self._width = round(_PIXELS_PER_INCH * self.figure.get_figwidth())
        self._image.layout = {"width": f"{self._width}px", "max_width": "100%"}
        # Its height is fixed, or a message would push a slider from under the mouse.
        lines = min(len(self._outcome.summary), 4) + 2
        self._status = widgets.HTML(
            layout={"flex": "1", "height": f"{1.5 * lines + 0.3}em", "overflow": "auto"}
        )
        self._tell(self._outcome.failure)
        super().__init__([self._image, *self._controls()], layout={"max_width": "900px"})
        for slider in self.sliders.values():
            # The browser sends no move until the last is drawn, and then only the newest: none is ever stale.
            slider.observe(self._redraw, "value")

    @property
    def profile(self) -> Profile:
        """The profile with the values that are drawn. Its source and provenance say which were tuned."""
        start = self._subject.profile
        moved = {
            name: self._values[name] for name, old in start.parameters.items() if self._values[name] != old
        }
        return _tuned(start, moved) if moved else start

    @property
    def error(self) -> float | None:
        """The error of the curve that is drawn, as `Fit.error`; None without data."""
        return self._outcome.error

    @property
    def figure(self) -> Figure:
        """The Matplotlib figure, as it is shown."""
        return self._live.figure

    def move(self, **values: Any) -> None:
        """Move several sliders and redraw once, as in `move(V_th="2.1 V", R_on=400)`."""
        for name, value in values.items():
            check_choice("move", name, self.sliders)
            self.sliders[name].read(value)
        with self._together():
            for name, value in values.items():
                self.sliders[name].value = value

    def reset(self) -> None:
        """Put every slider back where it started."""
        with self._together():
            for slider in self.sliders.values():
                slider.reset()

    def fit(self, **options: Any) -> Fit:
        """Return `devsim.fit` of the tuned profile to the same data, read the same way, with any further options."""
        from devsim.fitting.commands import fit

        if self._arguments.get("data") is None:
            raise DevsimError("explore was given no data. Write devsim.fit(explorer.profile, data).")
        known = self._arguments.get("parameters") or {}
        known = {name: self._values[name] if name in self.sliders else each for name, each in known.items()}
        known |= options.pop("parameters", None) or {}
        return fit(self.profile, **{**self._arguments, **options, "parameters": known})

    def _make_sliders(self, chosen: Mapping[str, Field]) -> dict[str, Slider]:
        subject, model = self._subject, self._subject.profile.model
        values, whole = subject.profile.parameters, whole_numbers(model)
        known = subject.drive | {name: (model.parameters[name], value) for name, value in values.items()}
        ranges: dict[str, Field] = {}
        for pattern, given in chosen.items():
            if not (names := [name for name in known if fnmatch.fnmatchcase(name, pattern)]):
                raise given.error(f"there is no parameter {pattern!r}. {suggest(pattern, known)}")
            ranges |= dict.fromkeys(names, given)
        if not chosen:
            first = set(specimen_parameters(model))
            usual = [*subject.drive, *sorted(subject.usual, key=lambda name: name not in first)]
            ranges = dict.fromkeys(usual, Field(None, "explore"))
        sliders = {}
        for name, given in ranges.items():
            spec, value = known[name]
            # A threshold has to reach as far as the measured voltage does.
            size = max(typical_size(model, values, spec.unit), self._outcome.largest_measured(spec.unit))
            is_whole = name in whole and not value % 1
            scale = (
                scale_around(spec, value, size, is_whole)
                if given.value is None
                else read_scale(spec, given, is_whole)
            )
            if not scale.low <= value <= scale.high:
                raise given.error(
                    f"{name} is {format_quantity(value, spec.unit)}, outside this range. Widen it, or start "
                    f"elsewhere with parameters={{{name!r}: ...}}."
                )
            sliders[name] = Slider(name, spec, value, scale, size, self._tell)
        return sliders

    def _controls(self) -> list[widgets.Widget]:
        width = min(max(map(len, self.sliders), default=0), 20)
        for slider in self.sliders.values():
            slider.handle.style.description_width = f"{width + 2}ch"
        columns = "repeat(auto-fill, minmax(min(380px, 100%), 1fr))"
        grid = widgets.GridBox(
            list(self.sliders.values()),
            layout={"grid_template_columns": columns, "grid_auto_rows": "max-content", "max_height": "240px"},
        )
        reset = widgets.Button(description="Reset", layout={"width": "auto"})
        reset.on_click(lambda _: self.reset())
        return [widgets.HBox([self._status, reset]), grid]

    @contextmanager
    def _together(self) -> Iterator[None]:
        self._held = True
        try:
            yield
        finally:
            self._held = False
        self._redraw()

    def _check(self, values: Mapping[str, float]) -> None:
        for name, slider in self.sliders.items():
            with Field(None, name).blame():
                slider.spec.check(values[name])
        self._subject.profile.model.check_requirements(values)

    def _redraw(self, change: Any = None) -> None:
        if self._held:
            return
        values = self._values | {name: slider.value for name, slider in self.sliders.items()}
        self._status.value += _BUSY
        try:
            self._check(values)
            with np.errstate(all="ignore"):
                outcome = self._subject.run(values)
            if outcome.failure and not self._outcome.failure:
                raise DevsimError(outcome.failure)
        except KeyboardInterrupt:
            self._tell(f"Not drawn: the solver was interrupted. {_KEPT}")
            raise
        except DevsimError as error:
            self._tell(f"Not drawn: {error} {_KEPT}")
            return
        self._values, self._outcome = values, outcome
        self._image.value = self._live.show(outcome.curves)
        self._tell(outcome.failure)

    def _tell(self, message: str) -> None:
        self.message = message
        lines = [f'<span style="{_ALERT}">{html.escape(message)}</span>'] * bool(message)
        lines += map(html.escape, [*self._outcome.summary, *self._notes, *self._outcome.notes])
        self._status.value = f'<div style="{_TEXT}">{"<br>".join(lines)}</div>'

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """With the picture too, for a viewer that has no widgets."""
        bundle = {**super()._repr_mimebundle_(**options), "image/png": bytes(self._image.value)}
        return bundle, {"image/png": {"width": self._width}}

    def __repr__(self) -> str:
        return f"Explorer({self.profile.name}, {len(self.sliders)} sliders; {self._outcome.summary[0]})"


def _tuned(start: Profile, moved: Mapping[str, float]) -> Profile:
    """What a fit concluded from the old values does not hold for these, though a poor fit is still a warning."""
    changed = start.replace(**moved)
    stale = {
        "proposed_bench",
        "no_bias",
        *["verdict", "causes"] * (start.provenance.get("verdict") == "good"),
    }
    provenance = {key: each for key, each in changed.provenance.items() if key not in stale}
    provenance["parameters"] = provenance.get("parameters", {}) | dict.fromkeys(moved, "tuned")
    source = f"Tuned by hand, and neither measured nor fitted: {', '.join(moved)}."
    source += f" Before that, as {start.name}: {start.source}" * bool(start.source)
    name = f"{start.name.removesuffix('_tuned')}_tuned"
    return replace(changed, name=name, source=source, provenance=provenance)
