"""A schematic before it is drawn: lines and labels, measured in the font's size."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass, field

import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from devsim.report.schematic.netlist import Element
from devsim.report.schematic.symbols import Stroke

Point = tuple[float, float]
LINE = 1.25  # the height of a line of text
_LONGEST = 22  # letters in a label


@dataclass(frozen=True)
class Label:
    text: str  # one line
    at: Point  # half way up the line
    align: str = "left"
    quiet: bool = False

    @property
    def corners(self) -> list[Point]:
        width = text_width(self.text)
        left = self.at[0] - width * {"left": 0, "center": 0.5, "right": 1}[self.align]
        return [(left, self.at[1] - LINE / 2), (left + width, self.at[1] + LINE / 2)]


@dataclass(frozen=True)
class Placed:
    element: Element
    first: Point  # where the lead to its first node ends
    second: Point


@dataclass
class Sketch:
    wires: list[tuple[Point, Point]] = field(default_factory=list)  # each level or upright
    placed: list[Placed] = field(default_factory=list)
    strokes: list[Stroke] = field(default_factory=list)
    dashed: list[Stroke] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)

    def wire(self, *points: Point) -> None:
        rounded = [(round(x, 6), round(y, 6)) for x, y in points]
        self.wires += [(a, b) for a, b in itertools.pairwise(rounded) if a != b]

    def junctions(self) -> list[Point]:
        """Return where three or more wires meet. Wires that only cross do not."""
        if not self.wires:
            return []
        ends = np.array(self.wires)
        low, high = ends.min(axis=1), ends.max(axis=1)
        return [
            point
            for point in dict.fromkeys(point for wire in self.wires for point in wire)
            if 2 * ((low <= point) & (point <= high)).all(axis=1).sum() - (ends == point).all(axis=2).sum()
            > 2
        ]

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the lower left and upper right corners, with a margin."""
        lines = (*self.wires, *self.strokes, *self.dashed, *(label.corners for label in self.labels))
        points = np.array([point for line in lines for point in line])
        return points.min(axis=0) - 0.4, points.max(axis=0) + 0.4


def one_line(text: str, most: int = _LONGEST) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return text if len(text) <= most else f"{text[: most - 1]}…"


def text_width(text: str) -> float:
    return _width(text, FontProperties(size=10)) if text else 0.0


@functools.lru_cache(4096)
def _width(text: str, font: FontProperties) -> float:
    """Hinting widens text a little. Round lengths make the ends of wires meet exactly."""
    width, _, _ = text_to_path.get_text_width_height_descent(text, font, ismath=False)
    return round(1.04 * width / font.get_size_in_points(), 1)
