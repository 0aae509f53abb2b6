"""A step in the form that every backend runs: parameters hoisted into coefficients, with its adjoint."""

from __future__ import annotations

import functools
import hashlib
from dataclasses import dataclass

from devsim.compiler.adjoint import adjoint, guard_untaken, plain
from devsim.compiler.algebra import expand_extrema, hoist
from devsim.compiler.printer import Printer
from devsim.compiler.roots import System
from devsim.compiler.step import INPUT, SpikeShape, clipped_input, derive_step
from devsim.physics.expression import ZERO, Node, in_order, rebuild, symbol, symbols_in
from devsim.physics.model import Model


@dataclass(frozen=True, eq=False)
class Program:
    """One substep, over the symbols x (input), s0... (states) and c0... (coefficients).

    The adjoint also reads g_spike and g_s0..., the gradients of the substep's results.
    No name that a user chose appears in it, so none can reach generated source.
    """

    states: tuple[str, ...]
    smooth: tuple[int, ...]  # the states that carry a gradient
    substeps: int
    inputs: tuple[str, ...]  # the parameters and settings that the coefficients need
    coefficients: tuple[Node, ...]  # over the symbols p0..., one for each of `inputs`
    start: tuple[int, ...]  # the coefficient that holds each state's starting value
    traced: tuple[Node, ...]  # the new states, then the spike, with overrides for autograd
    analogue: bool = False  # the spike's place holds another output, of which a step gives the last substep's

    @functools.cached_property
    def forward(self) -> list[Node]:
        """The new states, then the spike."""
        return plain(self.traced)

    @functools.cached_property
    def gradients(self) -> dict[str, Node]:
        """The gradient of x, of each smooth state, and of each coefficient that has one."""
        seeds = [(self.traced[i], symbol(f"g_s{i}")) for i in self.smooth]
        found = adjoint([*seeds, (self.traced[-1], symbol("g_spike"))])
        always = {name: found.get(name, ZERO) for name in ("x", *(f"s{i}" for i in self.smooth))}
        return always | {f"c{k}": found[f"c{k}"] for k in range(len(self.coefficients)) if f"c{k}" in found}

    @property
    def gathering(self) -> str:
        """The kernels' line that takes a substep's `spike` into the step's `fired`. A NaN spike stays."""
        return "fired = " + (
            "spike" if self.analogue else "where((fired >= spike) | (fired != fired), fired, spike)"
        )

    @functools.cached_property
    def systems(self) -> list[System]:
        """The implicit equations that a substep solves."""
        return list(dict.fromkeys(node.value.system for node in in_order(self.forward) if node.op == "root"))

    @functools.cached_property
    def key(self) -> str:
        """Names the kernels' work. Programs that differ only in their coefficients' formulas share it."""
        printer = Printer("torch")
        text = (printer.assign([("_", root) for root in self.traced]), printer.constants())
        layout = (self.smooth, self.substeps, self.start, len(self.coefficients), self.analogue)
        return hashlib.sha256(repr((text, layout)).encode()).hexdigest()[:24]


@functools.lru_cache(maxsize=256)
def compile_program(
    model: Model,
    integrator: str,
    substeps: int,
    shape: SpikeShape,
    reset_grad: str,
    noisy: bool = False,
    clipped: bool = False,
    output: str | None = None,
) -> Program:
    step = derive_step(model, integrator, shape, reset_grad, noisy, output)
    names = {INPUT: "x"} | {name: f"s{i}" for i, name in enumerate(step.after)}
    slots: dict[Node, int] = {}
    start = tuple(slots.setdefault(value, len(slots)) for value in step.start.values())
    results = [*step.after.values(), step.spike]
    if clipped:  # the input in place of the drive, so that the scale and offset stay folded into coefficients
        results = rebuild(results, lambda node, _: clipped_input() if node is symbol(INPUT) else None)
    hoisted = hoist(results, names, slots)
    traced = guard_untaken(expand_extrema(hoisted, list(names.values())))
    inputs = symbols_in(*slots)
    renamed = rebuild(
        list(slots), lambda n, _: symbol(f"p{inputs.index(n.value)}") if n.op == "symbol" else None
    )
    return Program(
        states=tuple(step.after),
        smooth=tuple(i for i, name in enumerate(step.after) if name in step.smooth_states),
        substeps=substeps,
        inputs=tuple(inputs),
        coefficients=tuple(guard_untaken(expand_extrema(renamed, symbols_in(*renamed)))),
        start=start,
        traced=tuple(traced),
        analogue=output is not None,
    )
