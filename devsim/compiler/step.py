"""One fixed step of a model: integrate, test every event, apply those that hold."""

from __future__ import annotations

import math
from dataclasses import dataclass

from devsim.compiler.adjoint import derivative, override, plain
from devsim.compiler.algebra import collect, expand_powers, linear_factor, relative_growth, tabulate
from devsim.compiler.roots import explicit, symbols_behind, with_guesses
from devsim.physics.expression import (
    ONE,
    ZERO,
    Node,
    apply,
    in_order,
    number,
    rebuild,
    substitute,
    symbol,
    symbols_in,
    where,
)
from devsim.physics.model import SPIKE, Event, Model

# A user's names never start with "_", so these cannot collide.
INPUT = "_input"  # the network's input, a plain number
STEP, INPUT_SCALE, INPUT_OFFSET = "_step", "_input_scale", "_input_offset"
LOWEST, HIGHEST = "_lowest", "_highest"  # the inputs that give the ends of the drive's range
SHARPNESS, WIDTH = "_sharpness", "_width"  # of the surrogate; a width of 0 stands for the default

NOISE = "_noise"  # the threshold's standard deviation, as a share of its distance from rest
DRAW = (
    "_draw"  # the state of the threshold's generator: a whole number within ±LARGEST_DRAW; 0 gives no noise
)
LARGEST_DRAW = 32768

RESET_GRADIENTS = ("surrogate", "detach", "smooth")
_ALWAYS_FINITE = ("symbol", "number", "add", "sub", "mul", "neg", "abs", "min", "max")


@dataclass(frozen=True)
class SpikeShape:
    """A smooth step from 0 to 1 and its slope, as expressions of the symbol "x"."""

    step: Node | None
    slope: Node


@dataclass(frozen=True)
class Step:
    """Expressions of `INPUT`, the states before the step, parameters and the settings above.

    Timers and edge memories are states too; their names start with "_". So is each unknown's last solution.
    """

    start: dict[str, Node]
    after: dict[str, Node]
    spike: Node  # or the output that was asked for in its place
    smooth_states: tuple[str, ...]  # those that carry a gradient


def derive_step(
    model: Model,
    integrator: str,
    shape: SpikeShape | None = None,
    reset_grad: str = "detach",
    noisy: bool = False,
    output: str | None = None,
) -> Step:
    """Derive the step. Without `shape` the spike has no gradient. If `noisy`, each spike redraws the threshold.

    `output` names what to return in place of the spike, as it is after the events.
    """
    return _StepBuilder(model, noisy and SPIKE in model.events).build(integrator, shape, reset_grad, output)


def clipped_input() -> Node:
    """Return the input within its limits. As in `torch.clamp`, NaN stays, and a gradient passes on the limit itself."""
    x, low, high = map(symbol, (INPUT, LOWEST, HIGHEST))
    return where(apply("lt", x, low), low, where(apply("gt", x, high), high, x))


def edge_memory(event: str) -> str:
    """Return the name of the state that says whether a `crosses` condition held in the last step."""
    return f"_{event}_past"


def exact_factor(model: Model, state: str, rate: Node) -> Node:
    """Return the factor of `state` in its `rate`, with unknowns solved, that the exponential step takes exactly.

    In `(w - v) / R` an unknown w follows v closely, and -1/R would damp the step far too much: its whole slope counts.
    """
    implicit = any(name in model.unknowns for name in symbols_in(model.inline(model.derivatives[state])))
    return derivative(rate, state) if implicit else linear_factor(rate, state)


def _next_normal(draw: Node) -> tuple[Node, Node]:
    """Return a nearly normal value, the sum of three uniform ones, and the generator's state after it.

    Lehmer's generator modulo 65537 stays within float32's whole numbers, so every backend draws alike, and
    backward can recompute the noise in place of storing it.
    """
    total, modulus = ZERO, 2 * LARGEST_DRAW + 1
    for _ in range(3):
        product = draw * 380
        draw = product - apply("round", product * (1 / modulus)) * modulus
        total = total + draw
    return total * (1 / LARGEST_DRAW), draw


def threshold_in_rates(model: Model) -> str | None:
    """Return the parameter that is the threshold, where the equations switch and the spike only marks it."""
    model = model.device or model  # without a capacitor, the voltage at rest would depend on every parameter
    event = model.events.get(SPIKE)
    if event is None or event.actions or event.trigger != "crosses":
        return None
    solved = explicit(model)
    names = symbols_behind(solved.at_rest(model.spike_margin()))
    in_rates = symbols_behind(*map(solved.inline, solved.derivatives.values()))
    return names.pop() if len(names) == 1 and names <= in_rates else None


class _StepBuilder:
    def __init__(self, model: Model, noisy: bool) -> None:
        self.guesses = {name: symbol(f"_{name}_guess") for name in model.unknowns}
        self.written, self.model, self.noisy = model, with_guesses(model, self.guesses), noisy
        self.at_rest = explicit(model).at_rest
        self.latest = {guess: symbol(name) for name, guess in self.guesses.items()}
        self.solved: dict[tuple[Node, ...], list[Node]] = {}
        self.smooth = tuple(name for name, state in model.states.items() if not state.values)
        self.start = {
            name: model.inline(state.start) for name, state in {**model.states, **model.unknowns}.items()
        }
        self.now = {name: symbol(name) for name in model.states}
        self.memory: dict[str, Node] = {}

    def build(self, integrator: str, shape: SpikeShape | None, reset_grad: str, output: str | None) -> Step:
        model = self.model
        for name, rate in model.derivatives.items():
            change = self.change(name, expand_powers(model.inline(rate)), integrator)
            # Euler reads only the old states; the exponential step sees those already advanced.
            change = self.at(change, self.now if integrator == "exponential" else {})
            self.now[name] = symbol(name) + change

        armed = {name: self.armed(name, event) for name, event in model.events.items()}
        holds = {name: self.value(event.condition) for name, event in model.events.items()}
        if SPIKE in model.events:
            self.margin = self.value(model.spike_margin())
            self.resting = apply("abs", self.at_rest(self.written.spike_margin()))
        moved: dict[str, Node] = {}
        if self.noisy and (threshold := threshold_in_rates(self.written)):
            # A new value as the spike begins would undo it, so it is drawn as the spike ends.
            deviate, following = _next_normal(symbol(DRAW))
            moved[threshold] = symbol(threshold) * (1 + symbol(NOISE) * override(deviate))
            ends = apply("eq", symbol(edge_memory(SPIKE)), 1) & ~holds[SPIKE]
            self.start[DRAW], self.memory[DRAW] = ZERO, where(ends, following, symbol(DRAW))
        elif self.noisy:
            deviate, following = _next_normal(symbol(DRAW))
            self.margin = self.margin - symbol(NOISE) * self.resting * override(deviate)
            holds[SPIKE] = apply("gt", self.margin, 0)
            self.start[DRAW], self.memory[DRAW] = (
                ZERO,
                where(holds[SPIKE] & armed[SPIKE], following, symbol(DRAW)),
            )
        fired: dict[str, Node] = {}
        for name, event in model.events.items():
            due = self.timer(name, event, fired) if event.trigger == "after" else holds[name]
            fired[name] = due & armed[name]

        spike, softened = ZERO, None
        if SPIKE in model.events:
            spike, softened = self.spike(fired[SPIKE], armed[SPIKE], shape)
        for name, event in model.events.items():
            mode = reset_grad if name == SPIKE and shape else "detach"
            self.apply_event(event, fired[name], mode, spike, softened)

        for name, event in model.events.items():
            if event.trigger == "crosses":
                self.start[edge_memory(name)] = where(self.at_rest(event.condition), 1, 0)
                self.memory[edge_memory(name)] = where(holds[name], 1, 0)
        if moved:
            # Unarmed for a step: if the new threshold alone brings the condition back, that is no new spike.
            self.memory[edge_memory(SPIKE)] = where(ends, 0.5, self.memory[edge_memory(SPIKE)])
        self.memory |= {name: self.value(symbol(name)) for name in self.guesses}
        passing = [name for name in self.smooth if not model.states[name].detached]
        after = {name: self.now[name] if name in passing else override(self.now[name]) for name in self.now}
        after |= {name: override(value) for name, value in self.memory.items()}
        if output is not None:
            spike = self.marking_nan(self.value(self.written.reading(output)))
        elif SPIKE in model.events:
            spike = self.marking_nan(spike)
        if moved:
            after, spike = (
                {name: substitute(new, moved) for name, new in after.items()},
                substitute(spike, moved),
            )
        return Step({name: self.start[name] for name in after}, after, spike, self.smooth)

    def tidy(self, expression: Node) -> Node:
        drive = symbol(INPUT_OFFSET) + symbol(INPUT_SCALE) * symbol(INPUT)
        expression = expand_powers(substitute(self.model.inline(expression), {self.model.input: drive}))
        varying = (INPUT, *self.smooth, *(guess.value for guess in self.latest))
        return tabulate(collect(expression, varying), self.model, varying)

    def value(self, expression: Node) -> Node:
        return self.at(self.tidy(expression), self.now)

    def at(self, expression: Node, states: dict[str, Node]) -> Node:
        """Put in the states. The unknowns are solved once for each point, starting from the point before."""

        def rule(node: Node, args: list[Node]) -> Node | None:
            if node.op != "root":
                return states.get(node.value) if node.op == "symbol" else None
            system, point = node.value.system, tuple(args)
            guesses = point[: len(system.unknowns)]
            if point not in self.solved:
                self.solved[point] = system.roots([self.latest.get(arg, arg) for arg in point])
                self.latest |= zip(guesses, self.solved[point], strict=True)
            return self.solved[point][node.value.index]

        return rebuild([expression], rule)[0]

    def change(self, state: str, rate: Node, integrator: str) -> Node:
        span = symbol(STEP)
        if integrator == "exponential":
            span = span * relative_growth(exact_factor(self.written, state, rate) * span)
        return self.tidy(rate * span)

    def armed(self, name: str, event: Event) -> Node:
        gate = self.value(event.gate)
        return gate & apply("eq", symbol(edge_memory(name)), 0) if event.trigger == "crosses" else gate

    def timer(self, name: str, event: Event, fired: dict[str, Node]) -> Node:
        """Count the delay down in whole steps, and return when it is over. A new trigger restarts it."""
        delay, left, triggered = self.model.inline(event.delay), symbol(f"_{name}_timer"), fired[event.source]
        steps = where(apply("gt", delay, 0), apply("max", apply("round", delay / symbol(STEP)), 1), 0)
        self.start[left.value] = ZERO
        self.memory[left.value] = where(triggered, steps, where(apply("gt", left, 0), left - 1, 0))
        return (triggered & apply("eq", steps, 0)) | (~triggered & apply("eq", left, 1))

    def spike(self, fired: Node, armed: Node, shape: SpikeShape | None) -> tuple[Node, Node | None]:
        """Return the spike, 0 or 1 with the surrogate's slope, and the surrogate's own value."""
        if shape is None:
            return where(fired, 1, 0), None
        steepness = symbol(SHARPNESS) / where(apply("gt", symbol(WIDTH), 0), symbol(WIDTH), self.resting)
        at_margin = {"x": self.margin * steepness}
        slope = where(armed, substitute(shape.slope, at_margin) * steepness, 0)
        softened = shape.step and where(armed, substitute(shape.step, at_margin), 0)
        return override(where(fired, 1, 0), (self.margin, slope)), softened

    def apply_event(
        self, event: Event, fired: Node, reset_grad: str, spike: Node, softened: Node | None
    ) -> None:
        before = dict(self.now)
        for name, expression in self.model.after_event(event).items():
            old, new = before[name], self.at(self.tidy(expression), before)
            jumped = where(fired, new, old)
            if reset_grad != "detach" and name in self.smooth:
                # The new value enters the gradient even when it is not taken, and may be undefined then.
                if any(node.op not in _ALWAYS_FINITE for node in in_order([expression])):
                    new = where(apply("lt", apply("abs", new), math.inf), new, old)
                paths = [(jumped, ONE)]
                if reset_grad == "smooth" and softened:
                    paths = [(new, softened), (old, 1 - softened)]
                jumped = override(jumped, *paths, (spike, new - old))
            self.now[name] = jumped

    def marking_nan(self, spike: Node) -> Node:
        """Make the output NaN when the input, the state or an unknown is: a comparison would read it as silence."""
        broken = apply("ne", symbol(INPUT), symbol(INPUT))
        if SPIKE in self.model.events:
            [margin] = plain([self.margin])
            broken = apply("ne", margin, margin) | broken
        for solution in plain([self.memory[name] for name in self.guesses]):
            broken |= ~apply("lt", apply("abs", solution), math.inf)
        return override(where(broken, number(math.nan), spike), (spike, ONE))
