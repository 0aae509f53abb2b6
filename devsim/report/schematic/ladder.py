"""Lay out any netlist as a ladder.

The main nodes stand in a row. What leads to ground hangs below them, and what joins neighbours lies between them.
Other links bridge over the row. A supply that feeds several nodes is a rail along the top. Heat flows below ground.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from devsim.physics.circuit import GROUND
from devsim.report.schematic.branches import Branch, main_branches
from devsim.report.schematic.netlist import Element, Netlist
from devsim.report.schematic.sketch import LINE, Label, Placed, Point, Sketch, one_line, text_width
from devsim.report.schematic.symbols import EARTH, MINUS_AT, SYMBOLS

_LENGTH = 3.8  # of an element with its leads
_BESIDE = 1.2  # from a wire to the label of an element on it
_APART = 1.7  # from a label to the next wire
_CLEAR = 0.7  # from the end of a link to the next node
_BUS = 0.4  # from the end of a parallel group to the wire that joins its members


def lay_out(netlist: Netlist, with_values: bool = True) -> Sketch:
    return _Ladder(netlist, with_values).sketch


def _lanes(spans: Sequence[tuple[float, float]]) -> list[int]:
    """Return a lane for each span, such that those in one lane do not touch. Short spans get the first lanes."""
    lanes: dict[int, int] = {}
    for index in sorted(range(len(spans)), key=lambda each: spans[each][1] - spans[each][0]):
        low, high = spans[index]
        taken = {lane for other, lane in lanes.items() if spans[other][0] <= high and low <= spans[other][1]}
        lanes[index] = next(lane for lane in itertools.count() if lane not in taken)
    return [lanes[index] for index in range(len(spans))]


class _Ladder:
    def __init__(self, netlist: Netlist, with_values: bool) -> None:
        self.sketch, self.with_values, self.named = Sketch(), with_values, netlist.named_nodes
        branches = main_branches([element for element in netlist.elements if element.kind != "heat"])
        self.links: dict[str, dict[str, Branch]] = {}
        for branch in branches:
            for here, there in (branch.ends, branch.ends[::-1]):
                self.links.setdefault(here, {})[there] = branch.starting(here)
        nodes = [node for node in self.links if node != GROUND]
        self.rail = next(filter(self.is_rail, nodes), "")
        self.row = self.in_order([node for node in nodes if node != self.rail])
        self.floor = -max(self.size(b, True)[0] for node in nodes for b in self.between(node, GROUND)) - 0.6
        self.draw_row()
        self.draw_heat([element for element in netlist.elements if element.kind == "heat"])

    def between(self, node: str, other: str) -> tuple[Branch, ...]:
        return self.links[node][other].unpacked(False) if other in self.links.get(node, ()) else ()

    def is_rail(self, node: str) -> bool:
        supplied = any(b.element and b.element.kind == "voltage" for b in self.between(node, GROUND))
        return supplied and len(self.links[node]) > 2

    def in_order(self, left: list[str]) -> list[str]:
        """Walk from node to node, so that most links join neighbours."""
        row = [left.pop(0)]
        while left:
            row.append(next((node for node in left if node in self.links[row[-1]]), left[0]))
            left.remove(row[-1])
        return row

    def draw_row(self) -> None:
        row, wire = self.row, self.sketch.wire
        level = {
            (i, j): self.links[a][b]
            for (i, a), (j, b) in itertools.combinations(enumerate(row), 2)
            if b in self.links[a]
        }
        bridges = [pair for pair in level if pair[1] > pair[0] + 1]
        lanes = dict(zip(bridges, _lanes(bridges), strict=True))
        storey = max((self.size(branch, False)[1] for branch in level.values()), default=0) + _APART
        height = {pair: storey * (lanes[pair] + 1) if pair in lanes else 0 for pair in level}
        # The rail's branches stand above all links, unless those are low enough to fit between them.
        is_tall = bridges or any(branch.members for branch in level.values())
        eaves = max(height.values()) + storey - _APART if is_tall else 1.2
        roof = eaves + max(
            (self.size(b, True)[0] + 0.6 for n in row for b in self.between(self.rail, n)), default=0
        )

        feet, x = self.hang(self.between(self.rail, GROUND), 0, roof, self.floor)
        heads = list(feet)
        if self.rail in self.named:
            self.sketch.labels.append(Label(one_line(self.rail), (0, roof + 0.8), quiet=True))
        starts, gaps, risers = [], [], {}
        for index, node in enumerate(row):
            starts.append(x)
            below, right = self.hang(self.between(node, GROUND), x, 0, self.floor)
            above, x = self.hang(self.between(self.rail, node), x, roof, eaves)
            for each in above:
                wire((each, eaves), (each, 0))
            feet, heads, taps = feet + below, heads + above, [starts[-1], *below, *above]
            if node in self.named:
                at = max(above, default=starts[-1] - 0.4) + 0.4
                self.sketch.labels.append(Label(one_line(node), (at, 0.85), quiet=True))
                x = max(x, at + text_width(one_line(node)) + 0.6)
            for pair in (pair for pair in bridges if index in pair):
                x += 0.9 * any(abs(x - tap) < 0.5 for tap in below)  # or it would look like a crossing
                risers[pair, index], x = x, x + 1.2
                taps.append(risers[pair, index])
            wire((starts[-1], 0), (max(taps), 0))
            # No upright wire stands in the gap after a node, so the elements of its links go there.
            start = max(x - 0.6, *taps)
            length = max((self.size(level[pair], False)[0] for pair in level if pair[0] == index), default=0)
            x = max(right, start + length + _CLEAR)
            gaps.append((max(taps), start, x))
        for (i, j), branch in level.items():
            y, (last_tap, start, end) = height[i, j], gaps[i]
            left, right = (risers[(i, j), i], risers[(i, j), j]) if y else (last_tap, starts[j])
            wire((left, 0), (left, y), (start, y))
            self.place(branch, (start, y), end - start - _CLEAR, False)
            wire((end - _CLEAR, y), (right, y), (right, 0))
        if heads:
            wire((heads[0], roof), (heads[-1], roof))
        wire((feet[0], self.floor - 0.7), (feet[0], self.floor), (feet[-1], self.floor))
        self.sketch.strokes += [[(feet[0] + dx, self.floor + dy) for dx, dy in stroke] for stroke in EARTH]

    def hang(
        self, branches: Sequence[Branch], x: float, top: float, bottom: float
    ) -> tuple[list[float], float]:
        """Stand branches side by side. Return where each is, and where the next thing may be."""
        places = []
        for branch in branches:
            places.append(x)
            self.place(branch, (x, top), top - bottom, True)
            x += self.size(branch, True)[1] + _APART
        return places, x

    def draw_heat(self, links: list[Element]) -> None:
        centres = {
            each.element.name: ((each.first[0] + each.second[0]) / 2, (each.first[1] + each.second[1]) / 2)
            for each in self.sketch.placed
        }
        ends = [sorted(centres[name] for name in link.between) for link in links]
        texts = [" ".join(self.lines(link)) for link in links]
        reach = [
            max(b[0] - a[0], text_width(text) + 1, 4) / 2 for (a, b), text in zip(ends, texts, strict=True)
        ]
        middles = [(a[0] + b[0]) / 2 - 1.1 for a, b in ends]
        lanes = _lanes([(middle - half, middle + half) for middle, half in zip(middles, reach, strict=True)])
        half, [box] = SYMBOLS["heat"]
        for pair, text, middle, lane in zip(ends, texts, middles, lanes, strict=True):
            y = self.floor - 2.2 - 2.6 * lane
            for (x, level), way in zip(pair, (-1, 1), strict=True):
                self.sketch.dashed.append(
                    [(x - 0.6, level), (x - 1.1, level), (x - 1.1, y), (middle + way * half, y)]
                )
            self.sketch.strokes.append([(middle + dx, y + dy) for dx, dy in box])
            self.sketch.labels.append(Label(text, (middle, y - 1.2), "center"))

    def lines(self, element: Element) -> list[str]:
        return [one_line(text) for text in (element.name, element.value * self.with_values) if text]

    def size(self, branch: Branch, upright: bool) -> tuple[float, float]:
        """Return a branch's least length, and how far it reaches to the right of its wire, or else above it."""
        if branch.element:
            width = max(map(text_width, lines := self.lines(branch.element)))
            return (
                (_LENGTH, _BESIDE + width)
                if upright
                else (max(_LENGTH, width + 1), _BESIDE + LINE * len(lines))
            )
        lengths, breadths = zip(*(self.size(member, upright) for member in branch.members), strict=True)
        if branch.in_series:
            return sum(lengths), max(breadths)
        return max(lengths) + 2 * _BUS, sum(breadths) + _APART * (len(breadths) - 1)

    def place(self, branch: Branch, start: Point, length: float, upright: bool) -> None:
        """Draw a branch from `start`, downwards or else to the right."""

        def at(along: float, aside: float = 0.0) -> Point:
            return (start[0] + aside, start[1] - along) if upright else (start[0] + along, start[1] + aside)

        wire = self.sketch.wire
        if element := branch.element:
            half, strokes = SYMBOLS[element.kind]
            way, middle = 1 if element.between == branch.ends else -1, length / 2
            wire(at(0), at(middle - half))
            wire(at(middle + half), at(length))
            self.sketch.placed.append(Placed(element, at(middle - way * half), at(middle + way * half)))
            way = way if element.kind in ("voltage", "current", "controlled", "device") else 1
            self.sketch.strokes += [[at(middle + way * dx, dy) for dx, dy in stroke] for stroke in strokes]
            if element.kind == "voltage":
                x, y = at(middle + way * MINUS_AT)
                self.sketch.strokes.append([(x - 0.25, y), (x + 0.25, y)])
            for index, text in enumerate(lines := self.lines(element)):
                down = LINE * (index + 0.5 - len(lines) / (2 if upright else 1))
                x, y = at(middle, _BESIDE)
                self.sketch.labels.append(
                    Label(text, (x, y - down), "left" if upright else "center", index > 0)
                )
        elif branch.in_series:
            sizes = [self.size(member, upright)[0] for member in branch.members]
            along, spare = 0.0, (length - math.fsum(sizes)) / len(sizes)
            for member, size in zip(branch.members, sizes, strict=True):
                self.place(member, at(along), size + spare, upright)
                along += size + spare
        else:
            aside = last = 0.0
            for member in branch.members:
                self.place(member, at(_BUS, aside), length - 2 * _BUS, upright)
                last, aside = aside, aside + self.size(member, upright)[1] + _APART
            wire(at(0), at(_BUS), at(_BUS, last))
            wire(at(length), at(length - _BUS), at(length - _BUS, last))
