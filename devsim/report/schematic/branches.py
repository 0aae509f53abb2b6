"""Group a netlist's elements in series and in parallel, until only its main nodes are left."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from devsim.physics.circuit import GROUND, SOURCES
from devsim.report.schematic.netlist import Element


@dataclass(frozen=True)
class Branch:
    """One element, or `members` in series or in parallel, from the first of `ends` to the second."""

    ends: tuple[str, str]
    element: Element | None = None
    members: tuple[Branch, ...] = ()
    in_series: bool = False

    def starting(self, node: str) -> Branch:
        """Return the branch as seen from one of its ends."""
        if self.ends[0] == node:
            return self
        members = [member.starting(member.ends[1]) for member in self.members]
        return replace(self, ends=self.ends[::-1], members=tuple(members[:: -1 if self.in_series else 1]))

    def unpacked(self, in_series: bool) -> tuple[Branch, ...]:
        return self.members if self.members and self.in_series == in_series else (self,)


def main_branches(elements: Sequence[Element]) -> list[Branch]:
    """Return at most one branch between any two nodes.

    A node with just two branches goes into a series, unless a reader would look for it: it carries the only source,
    or several elements side by side to ground.
    """
    branches = _in_parallel([Branch(element.between, element) for element in elements])
    sources = [element for element in elements if element.kind in SOURCES]
    kept = {GROUND, *(sources[0].between if len(sources) == 1 else ())}
    while True:
        kept.update(n for b in branches if GROUND in b.ends and len(b.unpacked(False)) > 1 for n in b.ends)
        touching: dict[str, list[Branch]] = {}
        for branch in branches:
            for node in branch.ends:
                touching.setdefault(node, []).append(branch)
        inner = next((node for node, near in touching.items() if len(near) == 2 and node not in kept), None)
        if inner is None:
            return branches
        one, other = touching[inner]
        before, after = one.starting(one.starting(inner).ends[1]), other.starting(inner)
        series = Branch(
            (before.ends[0], after.ends[1]), None, before.unpacked(True) + after.unpacked(True), True
        )
        branches = _in_parallel([series if each is one else each for each in branches if each is not other])


def _in_parallel(branches: list[Branch]) -> list[Branch]:
    groups: dict[frozenset[str], list[Branch]] = {}
    for branch in branches:
        groups.setdefault(frozenset(branch.ends), []).extend(branch.unpacked(False))
    return [
        Branch(one.ends, None, tuple(each.starting(one.ends[0]) for each in (one, *others)))
        if others
        else one
        for one, *others in groups.values()
    ]
