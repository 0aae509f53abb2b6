"""The memristive cells behind a layer's weights: a pair for each, with W = w_max (G+ - G-) / (G_max - G_min)."""

from __future__ import annotations

import functools
import math

import torch
from torch import Tensor

from devsim.compiler.adjoint import plain
from devsim.compiler.algebra import expand_extrema
from devsim.compiler.roots import explicit
from devsim.engine.reference import TorchFunction, torch_function
from devsim.errors import DevsimError, warn_once
from devsim.nn.exact import ExactBuffers
from devsim.nn.values import Shape, chosen_seed
from devsim.physics.expression import Node, evaluator, number, substitute, symbol, symbols_in
from devsim.physics.profile import Profile
from devsim.physics.roles import DEFECTS, LIMITS, PULSE_COUNT, READING, roles_of
from devsim.physics.spread import deviates, drawn_devices
from devsim.physics.synapse import pulse_rules

_MAX_PULSES = 100_000


@functools.lru_cache(maxsize=64)
def _functions(profile: Profile) -> dict[int, TorchFunction | None]:
    """Return f(like, G, *drawn) for a pulse up (1) or down (-1), and for a reading (0; None if it is just G)."""
    model = explicit(profile.model)
    state, rules = pulse_rules(model)
    arguments = {name: symbol(f"p{i}") for i, name in enumerate([state, *profile.spread])}
    known = {name: number(value) for name, value in profile.parameters.items()} | arguments

    def function(rule: Node, sign: int) -> TorchFunction | None:
        rule = substitute(rule, known | {model.input: number(sign)})
        if rule is arguments[state] and not sign:
            return None
        return torch_function(
            tuple(n.value for n in arguments.values()), tuple(plain(expand_extrema([rule], ["p0"])))
        )

    reading = model.inline(model.outputs.get("conductance", symbol(state)))
    return {sign: function(rule, sign) for sign, rule in (rules | {0: reading}).items()}


@functools.lru_cache(maxsize=64)
def pulse_count(profile: Profile) -> float:
    """Return the pulses from end to end of the range. Where the model does not declare them, they are counted."""
    model, values, names = explicit(profile.model), profile.parameters, roles_of(profile.model)
    if PULSE_COUNT in names:
        return values[names[PULSE_COUNT]]
    (state, rules), (low, high) = pulse_rules(model), (values[names[role]] for role in LIMITS)
    known = {name: number(value) for name, value in {**values, model.input: 1}.items()}
    potentiate, conductance = evaluator([substitute(rules[1], known)]), low
    for count in range(1, _MAX_PULSES):
        [conductance] = potentiate({state: conductance})
        if high - conductance < 1e-4 * (high - low):
            return float(count)
    raise DevsimError(
        f"profile {profile.name!r}: {_MAX_PULSES:,} pulses do not take a cell across its range. Give the parameter "
        f"that says how many do 'role: {PULSE_COUNT}'."
    )


def _warn_of_idle_parameters(profile: Profile) -> None:
    """A defect acts only through its role, so one that lacks it would pass for a perfect cell."""
    model = profile.model
    actions = (new for event in model.events.values() for _, new in event.actions)
    conditions = (
        node for event in model.events.values() for node in (event.condition, event.gate, event.delay)
    )
    equations = (*model.quantities.values(), *model.derivatives.values(), *model.residuals)
    used = symbols_in(*equations, *model.outputs.values(), *actions, *conditions)
    for name, parameter in model.parameters.items():
        if profile.parameters[name] and not parameter.role and name not in used:
            warn_once(
                f"profile {profile.name!r}: {name} has no effect, as it is in no equation. If it is a defect or "
                "belongs to reading, give it its 'role'."
            )


class Cells(ExactBuffers):
    """Tensors are [2, *shape], the positive cells first, and conductances are in siemens."""

    conductance: Tensor  # as last written
    w_max: Tensor  # of the weights that `conductance` holds; 0 until it is first written
    stuck: Tensor  # -1 at G_min, 1 at G_max, 0 for a cell that works
    error: Tensor  # standard normal: what programming leaves

    def __init__(self, profile: Profile, shape: Shape, seed: int | None) -> None:
        super().__init__()
        self.profile, self.ages = profile, _functions(profile)[0] is not None
        values, shape = profile.parameters, (2, *shape)
        names = roles_of(profile.model)
        _warn_of_idle_parameters(profile)
        self.defects = {role: values[names[role]] if role in names else 0.0 for role in DEFECTS}
        if self.defects["levels"] % 1 or self.defects["levels"] == 1:
            raise DevsimError(
                f"profile {profile.name!r}: {names['levels']}: got {self.defects['levels']:g}. "
                "Write a whole number from 2, or 0."
            )
        if scattered := set(profile.spread) & {names[role] for role in (*DEFECTS, *READING) if role in names}:
            raise DevsimError(
                f"profile {profile.name!r}: {min(scattered)} is one value for all cells. Drop its spread."
            )
        self.low, high = (values[name] for name in self._limits())
        self.range = high - self.low
        number = int(chosen_seed("synapses", seed))
        for name, drawn in drawn_devices(
            profile.model, values, profile.spread, number, shape, profile.correlations
        ).items():
            self.register_buffer(f"value_{name}", torch.tensor(drawn))
        chance = torch.special.ndtr(torch.tensor(deviates("stuck", number, shape)))
        stuck = (1 - chance < self.defects["stuck_high"]).char() - (chance < self.defects["stuck_low"]).char()
        self.register_buffer("stuck", stuck)
        self.register_buffer("error", torch.tensor(deviates("error", number, shape), dtype=torch.float32))
        self.register_buffer("conductance", torch.zeros(shape, dtype=torch.float64))
        self.register_buffer("w_max", torch.zeros((), dtype=torch.float64))
        self.conductance = self.within_limits(self.conductance)

    def _limits(self) -> list[str]:
        return [roles_of(self.profile.model)[role] for role in LIMITS]

    @property
    def ideal(self) -> bool:
        """Does programming give exactly the weights that were asked for?"""
        lasting = [value for name, value in self.defects.items() if name != "write_noise"]
        return not (any(lasting) or self.ages or set(self._limits()) & set(self.profile.spread))

    def _value(self, name: str) -> Tensor | float:
        return (
            getattr(self, f"value_{name}") if name in self.profile.spread else self.profile.parameters[name]
        )

    def within_limits(self, conductance: Tensor) -> Tensor:
        """Return what the cells can hold of it."""
        low, high = (
            torch.as_tensor(self._value(name), dtype=conductance.dtype, device=conductance.device)
            for name in self._limits()
        )
        if self.defects["stuck_low"] or self.defects["stuck_high"]:
            conductance = torch.where(self.stuck == 0, conductance, self.stuck * math.inf)
        return conductance.clamp(low, high)

    def programmed(self, shares: Tensor, fresh_error: bool) -> Tensor:
        """Return the conductances that program-and-verify leaves for weights of `shares` of w_max."""
        target = torch.stack([shares, -shares]).clamp_(0, 1)
        if levels := self.defects["levels"]:
            target = target.mul_(levels - 1).round_().div_(levels - 1)
        if noise := self.defects["program_noise"]:
            target = target.add_(torch.randn_like(target) if fresh_error else self.error, alpha=noise)
        return self.within_limits(target.mul_(self.range).add_(self.low))

    def read(self, conductance: Tensor) -> Tensor:
        """Return it after drift, without read noise."""
        reading = _functions(self.profile)[0]
        drawn = [getattr(self, f"value_{name}").to(conductance.dtype) for name in self.profile.spread]
        return conductance if reading is None else reading(conductance, conductance, *drawn)[0]

    @torch.no_grad()
    def pulse(self, counts: Tensor) -> None:
        """Give each cell that many pulses: up if positive, down if negative."""
        flat, counts = (
            self.conductance.view(-1),
            counts.expand_as(self.conductance).reshape(-1).to(self.stuck.device),
        )
        for sign in (1, -1):
            rule, cells, done = _functions(self.profile)[sign], (sign * counts >= 1).nonzero()[:, 0], 0
            while rule and len(cells):
                drawn = [getattr(self, f"value_{name}").view(-1)[cells] for name in self.profile.spread]
                step = rule(flat, flat[cells], *drawn)[0] - flat[cells]
                if noise := self.defects["write_noise"]:
                    step *= 1 + noise * torch.randn_like(step)
                flat[cells] += step
                cells = cells[sign * counts[cells] >= (done := done + 1) + 1]
        self.conductance.copy_(self.within_limits(self.conductance))
