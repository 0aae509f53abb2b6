"""Divide by a circuit's matrix of capacitances, in as few operations as its wiring allows."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from devsim.physics.expression import ZERO, Node, total

Namer = Callable[[str, Node], Node]  # makes a named quantity of an expression, and returns its symbol


class Capacitances:
    """Nodes are taken out one by one, by the star-mesh transform. It only adds and multiplies, so nothing cancels."""

    def __init__(
        self, nodes: Sequence[str], capacitors: Sequence[tuple[str, str, Node]], name: Namer
    ) -> None:
        """A capacitor's end that is not among `nodes` is held still."""
        self._name = name
        fixed = dict.fromkeys(nodes, ZERO)
        links: dict[str, dict[str, Node]] = {node: {} for node in nodes}
        for *ends, value in capacitors:
            for here, there in (ends, ends[::-1]):
                if here in links and there not in links:
                    fixed[here] += value
                elif here in links and here != there:
                    links[here][there] = links[here].get(there, ZERO) + value
        self.totals: dict[str, Node] = {}  # each must be above 0
        self._shares: dict[str, dict[str, Node]] = {}
        while links:
            node = min(links, key=lambda each: len(links[each]))
            star = links.pop(node)
            whole = self.totals[node] = name(f"C({node})", total([fixed[node], *star.values()]))
            shares = self._shares[node] = {
                other: name(f"k({node},{other})", star[other] / whole) for other in star
            }
            for other in star:
                del links[other][node]
                fixed[other] = name(f"C({other};{node})", fixed[other] + shares[other] * fixed[node])
                for third in (third for third in star if third > other):
                    joined = links[other].get(third, ZERO) + shares[other] * shares[third] * whole
                    links[other][third] = links[third][other] = name(f"C({other},{third};{node})", joined)

    def divide(self, label: str, given: Mapping[str, Node]) -> dict[str, Node]:
        """Return voltages for charges, or their rates for currents. `label` names the quantities on the way."""
        gathered = {node: [given.get(node, ZERO)] for node in self._shares}
        own: dict[str, Node] = {}
        for node, shares in self._shares.items():
            own[node] = (
                self._name(f"{label}'({node})", total(gathered[node])) if shares else total(gathered[node])
            )
            for other, share in shares.items():
                gathered[other].append(share * own[node])
        found: dict[str, Node] = {}
        for node, shares in reversed(self._shares.items()):
            terms = [
                own[node] / self.totals[node],
                *(share * found[other] for other, share in shares.items()),
            ]
            found[node] = self._name(f"{label}({node})", total(terms))
        return found
