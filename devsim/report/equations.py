"""A model's equations and events as MathML, from the very expressions that were simulated."""

from __future__ import annotations

from html import escape

from markupsafe import Markup

from devsim.physics.expression import TRUE
from devsim.physics.model import Event, Model
from devsim.physics.notation import as_mathml, name_as_mathml


def _math(content: str) -> str:
    return f'<math displaystyle="true">{content}</math>'


def _event(name: str, event: Event) -> str:
    trigger = {
        "when": f"when {_math(as_mathml(event.condition))}",
        "crosses": f"as {_math(as_mathml(event.condition))} becomes true",
        "after": f"{_math(as_mathml(event.delay))} after {escape(event.source)}",
    }[event.trigger]
    gate = "" if event.gate is TRUE else f", while {_math(as_mathml(event.gate))}"
    actions = [_math(f"{name_as_mathml(state)}<mo>←</mo>{as_mathml(new)}") for state, new in event.actions]
    return f"<b>{escape(name)}</b> {trigger}{gate}{': ' if actions else ''}{', '.join(actions)}"


def equation_lines(model: Model) -> list[Markup]:
    """A device with nothing but a source around it gives its own equations."""
    model = model.device if model.device and not model.bench[1:] else model
    lines = [
        _math(f"{name_as_mathml(name)}<mo>=</mo>{as_mathml(value)}")
        for name, value in model.quantities.items()
    ]
    lines += [_math(f"<mn>0</mn><mo>=</mo>{as_mathml(residual)}") for residual in model.residuals]
    for name, rate in model.derivatives.items():
        change = (
            f"<mfrac><mrow><mi>d</mi>{name_as_mathml(name)}</mrow><mrow><mi>d</mi><mi>t</mi></mrow></mfrac>"
        )
        lines.append(_math(f"{change}<mo>=</mo>{as_mathml(rate)}"))
    return [Markup(line) for line in (*lines, *(_event(name, event) for name, event in model.events.items()))]
