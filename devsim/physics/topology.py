"""How a circuit's nodes hang together, and what cannot be solved."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from devsim.errors import DevsimError, suggest
from devsim.physics.circuit import GROUND, Circuit, Part


class PartError(DevsimError):
    def __init__(self, part: str, problem: str) -> None:
        super().__init__(problem)
        self.part = part


def spanning_forest(roots: Iterable[str], edges: Sequence[tuple[str, str]]) -> dict[str, tuple[str, int]]:
    """Return each node's parent and the edge to it, parents first. Roots are tried in order, and have (itself, -1)."""
    near: dict[str, list[tuple[str, int]]] = {}
    for index, (a, b) in enumerate(edges):
        near.setdefault(a, []).append((b, index))
        near.setdefault(b, []).append((a, index))
    parents: dict[str, tuple[str, int]] = {}
    for root in roots:
        waiting = [] if root in parents else [root]
        parents.setdefault(root, (root, -1))
        for node in waiting:
            for other, index in near.get(node, ()):
                if other not in parents:
                    parents[other] = node, index
                    waiting.append(other)
    return parents


def roots_of(forest: dict[str, tuple[str, int]]) -> dict[str, str]:
    roots: dict[str, str] = {}
    for node, (parent, _) in forest.items():
        roots[node] = roots.get(parent, node)
    return roots


def check_topology(circuit: Circuit) -> None:
    wired = [part for part in circuit.parts.values() if part.kind != "heat"]
    ends = Counter(node for part in wired for node in part.between)
    if GROUND not in ends:
        raise PartError(wired[0].name, f"no part is connected to {GROUND!r}. Call the reference node that.")
    for part in wired:
        if part.between[0] == part.between[1]:
            raise PartError(
                part.name, f"both ends of {part.name} are on {part.between[0]!r}. Write two nodes."
            )
        for node in part.between:
            if ends[node] == 1 and node != GROUND:
                others = suggest(node, [other for other in ends if other != node])
                raise PartError(
                    part.name, f"the node {node!r} is unknown: no part but {part.name} is on it. {others}"
                )
    _check_loops(circuit.of_kind("voltage"))
    conducting = circuit.of_kind("resistor", "capacitor", "voltage", "device")
    grounded = spanning_forest([GROUND], [part.between for part in conducting])
    for part in wired:
        for node in (node for node in part.between if node not in grounded):
            raise PartError(
                part.name,
                f"the node {node!r} of {part.name} floats: nothing but inductors and current sources, if even those, "
                "leads from it to ground. Connect it through a resistor, a capacitor or a device.",
            )


def _check_loops(sources: list[Part]) -> None:
    forest = spanning_forest(
        (node for part in sources for node in part.between), [p.between for p in sources]
    )
    used = {index for _, index in forest.values()}
    for part in (part for index, part in enumerate(sources) if index not in used):
        loop = {part.name}
        for node in part.between:
            while forest[node][1] >= 0:
                loop ^= {sources[forest[node][1]].name}
                node = forest[node][0]
        names = ", ".join(source.name for source in sources if source.name in loop)
        raise PartError(
            part.name, f"{names} form a loop of voltage sources. Remove one, or put a resistor in the loop."
        )
