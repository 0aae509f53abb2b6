"""A model as one block: its input, its states and its outputs. This is for what has no circuit to draw."""

from __future__ import annotations

import textwrap
from collections import Counter

from devsim.physics.model import SPIKE
from devsim.physics.profile import Profile
from devsim.report.schematic.sketch import LINE, Label, Sketch, one_line, text_width

_LETTERS, _LINES = 26, 4  # inside the block
_ARROW = 2.0


def block(profile: Profile) -> Sketch:
    model = profile.model
    if model.circuit:
        counts = Counter(part.kind for part in model.circuit.parts.values())
        about = ", ".join(f"{kind}\N{NO-BREAK SPACE}×{count}" for kind, count in counts.items())
    else:
        about = f"states: {', '.join(model.states) or 'none'}"
    lines = [one_line(profile.name), *textwrap.wrap(about, _LETTERS, max_lines=_LINES, placeholder=" …")]
    outputs = [*[SPIKE] * (SPIKE in model.events), *model.outputs]
    width, top = max(map(text_width, lines)) + 2, LINE * max(len(lines), len(outputs)) / 2 + 0.7
    sketch = Sketch(strokes=[[(0, top), (width, top), (width, -top), (0, -top), (0, top)]])

    def height(index: int, count: int) -> float:
        return LINE * ((count - 1) / 2 - index)

    def arrow(tip: float, y: float) -> None:
        sketch.strokes += [
            [(tip - _ARROW, y), (tip, y)],
            [(tip - 0.5, y + 0.3), (tip, y), (tip - 0.5, y - 0.3)],
        ]

    for index, line in enumerate(lines):
        sketch.labels.append(Label(line, (width / 2, height(index, len(lines))), "center", index > 0))
    if model.needs_drive:
        arrow(0, 0)
        sketch.labels.append(Label(one_line(model.input), (-_ARROW - 0.4, 0), "right"))
    for index, name in enumerate(outputs):
        arrow(width + _ARROW, y := height(index, len(outputs)))
        sketch.labels.append(Label(one_line(name), (width + _ARROW + 0.4, y)))
    return sketch
