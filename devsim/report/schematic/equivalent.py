"""The circuit that a plain model's equations describe.

An equation dv/dt = (sum of currents) / C is Kirchhoff's law at one node, so each of its terms is a branch to ground.
"""

from __future__ import annotations

from devsim.physics.circuit import GROUND
from devsim.physics.expression import ZERO, Node, symbol, symbols_in
from devsim.physics.notation import as_text
from devsim.physics.profile import Profile
from devsim.report.schematic.netlist import Element, Netlist, raised, typeset


def equivalent_netlist(profile: Profile) -> Netlist | None:
    """Return None unless the `voltage` output is a state with an equation of that form."""
    model = profile.model
    node = model.inline(model.outputs.get("voltage", ZERO)).value
    if node not in model.derivatives:
        return None
    rate = model.derivatives[node]
    while rate.op == "where" and ZERO in rate.args[1:]:  # held still for a while
        rate = rate.args[2] if rate.args[1] is ZERO else rate.args[1]
    branches = _Branches(profile, node)
    if rate.op != "div" or not (capacitors := branches.parameters(rate.args[1], ("F", "F/m^2"))):
        return None
    terms = sorted(_terms(rate.args[0]), key=lambda term: not branches.is_driven(term[1]))
    drawn = [branches.of(sign, term, f"branch {index}") for index, (sign, term) in enumerate(terms)]
    drawn.insert(1, [branches.part("capacitor", (node, GROUND), name) for name in capacitors])
    resets = [
        Element("switch", (node, GROUND), name, f"{node} ← {_written(new)}")
        for name, event in model.events.items()
        for state, new in event.actions
        if state == node
    ]
    others = [name for name in model.derivatives if name != node]
    note = f"Drawn from the equation for {node}." + f" Further states: {', '.join(others)}." * bool(others)
    return Netlist([*(element for branch in drawn for element in branch), *resets], (node,), note)


def _terms(node: Node, sign: int = 1) -> list[tuple[int, Node]]:
    if node.op == "neg":
        return _terms(node.args[0], -sign)
    if node.op in ("add", "sub"):
        return _terms(node.args[0], sign) + _terms(node.args[1], sign if node.op == "add" else -sign)
    return [(sign, node)]


def _factors(node: Node) -> list[Node]:
    return [factor for arg in node.args for factor in _factors(arg)] if node.op == "mul" else [node]


class _Branches:
    def __init__(self, profile: Profile, node: str) -> None:
        self.model, self.values, self.node = profile.model, profile.parameters, node

    def is_driven(self, term: Node) -> bool:
        return self.model.input in symbols_in(self.model.inline(term))

    def parameters(self, total: Node, units: tuple[str, ...]) -> list[str] | None:
        """Return the parameters that `total` adds up, but for those that are 0; None if it is no such sum."""
        known = self.model.parameters
        if all(sign > 0 and t.value in known and known[t.value].unit in units for sign, t in _terms(total)):
            return [term.value for _, term in _terms(total) if self.values[term.value]]
        return None

    def part(self, kind: str, between: tuple[str, str], name: str) -> Element:
        parameter = self.model.parameters.get(name)
        return Element(kind, between, name, typeset(self.values[name], parameter.unit) if parameter else "")

    def of(self, sign: int, term: Node, label: str) -> list[Element]:
        """Return the elements that carry the current `sign` * `term` into the node. `label` names inner nodes."""
        if (ohmic := self.ohmic(sign, self.model.quantities.get(term.value, term), label)) is not None:
            return ohmic
        inlined = self.model.inline(term)
        if sign < 0 and inlined is self.model.inline(self.model.outputs.get("current", ZERO)):
            return [Element("device", (self.node, GROUND), "device", f"current {_written(term)}")]
        is_fixed = set(symbols_in(inlined)) <= {self.model.input, *self.model.parameters}
        between = (self.node, GROUND) if sign > 0 else (GROUND, self.node)
        return [self.part("current" if is_fixed else "controlled", between, _written(term))]

    def ohmic(self, sign: int, term: Node, label: str) -> list[Element] | None:
        """Read (E - v) / R or G (E - v), in which E may be missing."""
        factors = term.args[:1] if term.op == "div" else _factors(term)
        drop = next((each for each in factors if (-1, symbol(self.node)) in _terms(each, sign)), None)
        if drop is None or len(_terms(drop)) > 2:
            return None
        levels = [(way, each) for way, each in _terms(drop, sign) if each.value != self.node]
        if any(way < 0 or each.value not in (self.model.input, *self.values) for way, each in levels):
            return None
        rest = term.args[1:] if term.op == "div" else [each for each in factors if each is not drop]
        if not rest:
            return None
        fixed = self.parameters(rest[0], ("ohm",) if term.op == "div" else ("S", "S/m^2"))
        if fixed == [] and term.op != "div":
            return []
        if fixed and len(rest) == 1 and (term.op == "div" or len(fixed) == 1):
            chain = [("resistor", name) for name in fixed]
        else:
            chain = [("variable", "·".join(_bracketed(each, len(rest) > 1) for each in rest))]
        chain += [("voltage", each.value) for _, each in levels]
        nodes = [self.node, *(f"{label}.{index}" for index in range(1, len(chain))), GROUND]
        parts = [self.part(kind, (nodes[i], nodes[i + 1]), name) for i, (kind, name) in enumerate(chain)]
        return parts[::-1]  # the source first, since the picture starts from one


def _written(node: Node) -> str:
    return raised(as_text(node).replace(" ** ", "^").replace(" * ", "·"))


def _bracketed(factor: Node, among_others: bool) -> str:
    text = _written(factor)
    return f"({text})" if among_others and " " in text else text
