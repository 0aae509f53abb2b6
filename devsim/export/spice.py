"""A device or a whole model as an ngspice subcircuit: a capacitor and a behavioural source for each internal node."""

from __future__ import annotations

import math
from collections.abc import Mapping

from devsim.compiler.adjoint import written_out
from devsim.compiler.algebra import expand_powers
from devsim.export.behaviour import RESET_TIME, Behaviour, voltage_of
from devsim.export.notation import check_length, operation_text, parameter_names, plain_text
from devsim.physics.expression import ZERO, Node, evaluate, in_order, symbol, symbols_in
from devsim.physics.model import Model

_SAFE_DIVISOR = 1e-16


class Subcircuit:
    """A device has the pins `plus minus`. If `heated`, it also has `temp`, in kelvin, where current is heat.

    A whole model has `in out ref`. The drive goes between in and ref; out shows the model's voltage, unloaded.
    """

    def __init__(self, name: str, model: Model, values: Mapping[str, float], heated: bool = False) -> None:
        self.name, self.model, self.heated = name, model, heated
        self.values = {each: values[each] for each in model.parameters}
        self.behaviour = Behaviour(model, self.values, heated)
        self.parameters = parameter_names(model.parameters)
        self.names = {each: f"{{{spelled}}}" for each, spelled in self.parameters.items()}
        self.names |= {voltage_of(node).value: f"v({node})" for node in self.behaviour.nodes}
        self.coefficients: dict[str, str] = {}  # their names, by their text
        self.names[RESET_TIME.value] = "{reset_time}"
        if model.terminals:
            self.names |= {model.input: "v(plus, minus)", model.terminals.heat: "i(Vheat)"}
        else:
            self.names[model.input] = "i(Vsense)" if model.input_unit == "A" else "v(in, ref)"

    def text(self, reset_time: float) -> str:
        pins = "in out ref" if not self.model.terminals else "plus minus" + " temp" * self.heated
        nodes = self.behaviour.nodes
        lines = [f".subckt {self.name} {pins} params:"]
        lines += [f"+ {self.parameters[name]}={value!r}" for name, value in self.values.items()]
        lines += [f"+ reset_time={reset_time:.3g}"]
        lines += [f"+ ic_{node}={self._of_parameters(inner.start)}" for node, inner in nodes.items()]
        head, lines = lines, self._ports()
        for node, inner in nodes.items():
            lines += [
                f"* {node}: {plain_text(inner.about)}",
                f"B{node} 0 {node} I={self._text(inner.inflow)}",
            ]
            lines += [f".nodeset v({node})={{ic_{node}}}"]
            if inner.capacitance is not ZERO:
                lines += [
                    f"C{node} {node} 0 {self._of_parameters(inner.capacitance)}",
                    f".ic v({node})={{ic_{node}}}",
                ]
        head += [f".param {name}={text}" for text, name in self.coefficients.items()]
        return "\n".join([*head, *lines, ".ends", ""])

    def settings(self, values: Mapping[str, float], starts: Mapping[str, float]) -> list[str]:
        """Return what an instance must say to have these parameters, and to start its variables there."""
        said = [f"{self.parameters[n]}={value!r}" for n, value in values.items() if value != self.values[n]]
        for name, node in self.behaviour.node_of.items():
            start = float(evaluate(self.behaviour.as_voltage(name, symbol(name)), starts))
            if math.isfinite(start) and start != evaluate(self.behaviour.nodes[node].start, values):
                said.append(f"ic_{node}={start!r}")
        return said

    def _ports(self) -> list[str]:
        model, load = self.model, self._text(self.behaviour.load)
        if model.terminals:
            lines = [f"Bdevice plus minus I={load}"]
            if self.heated:
                temperature = self._text(self.behaviour.read(symbol(model.terminals.temperature)))
                lines += ["Vheat temp sink 0", f"Btemp sink 0 V={temperature}"]
            return lines
        loads = {"A": ["Vsense in port 0", f"Bload port ref V={load}"], "V": [f"Bload in ref I={load}"]}
        return [*loads.get(model.input_unit, []), f"Bout out ref V={self._text(self.behaviour.voltage)}"]

    def _of_parameters(self, root: Node) -> str:
        """Return a value that ngspice works out once, as it reads the netlist."""
        text = self._text(root, once=True)
        return text.strip("()") if root.is_constant else "{" + text.replace("{", "").replace("}", "") + "}"

    def _text(self, root: Node, once: bool = False) -> str:
        texts: dict[Node, str] = {}
        for node in in_order([root := written_out([expand_powers(root)], "spice")[0]]):
            args = [texts[arg] for arg in node.args]
            if node.op == "symbol":
                texts[node] = self.names[node.value]
            elif not once and self._is_coefficient(node):
                texts[node] = f"{{{self._coefficient(node)}}}"
            elif node.op == "pow":  # ngspice's own drops the sign of the base
                texts[node] = "(pow(abs({0}), {1}) * ({0} < 0 ? cos({2!r} * {1}) : 1))".format(*args, math.pi)
            elif node.op == "div" and not once and not self._is_safe_divisor(node.args[1]):
                texts[node] = "({} * pwr({} + 1e-150, -1))".format(*args)
            else:
                texts[node] = operation_text(node, args, "spice")
            check_length(texts[node], "SPICE")
        return texts[root]

    def _is_coefficient(self, node: Node) -> bool:
        """Is it arithmetic on parameters that cannot fail? That is better not repeated in every iteration."""
        parts = in_order([node]) if node.op in ("add", "sub", "mul", "div") else []
        return bool(parts) and all(
            (
                each.op in ("number", "add", "sub", "mul", "neg")
                or (each.op == "symbol" and each.value in self.values)
            )
            or (each.op == "div" and all(map(self._is_never_zero, each.args[1:])))
            for each in parts
        )

    def _is_never_zero(self, node: Node) -> bool:
        if node.op == "symbol":
            return (
                node.value in self.values and self.model.parameters[node.value].bounds.get("above", -1) >= 0
            )
        return all(map(self._is_never_zero, node.args)) if node.op in ("mul", "div") else node.is_constant

    def _coefficient(self, node: Node) -> str:
        return self.coefficients.setdefault(self._of_parameters(node), f"k{len(self.coefficients)}")

    def _is_safe_divisor(self, node: Node) -> bool:
        """ngspice adds 1e-32 to every divisor, so `/` is only for those known to be far larger."""
        if node.op == "where":
            return all(map(self._is_safe_divisor, node.args[1:]))
        fixed = set(symbols_in(node)) <= set(self.values)
        return node is RESET_TIME or (fixed and bool(abs(evaluate(node, self.values)) > _SAFE_DIVISOR))
