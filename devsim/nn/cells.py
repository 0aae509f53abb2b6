"""The memristive cells behind a layer's weights: a pair for each, with W = w_max (G+ - G-) / (G_max - G_min)."""

from __future__ import annotations

import itertools
import math
from typing import Any

import torch
from torch import Tensor

from devsim.compiler.roots import explicit
from devsim.errors import DevsimError
from devsim.nn.cell_model import (
    cell_functions,
    pulse_count,
    warn_of_unused_dynamics,
    warn_of_unused_parameters,
)
from devsim.nn.exact import ExactBuffers
from devsim.nn.values import Shape, chosen_seed
from devsim.physics.expression import evaluator, symbols_in
from devsim.physics.profile import Profile
from devsim.physics.roles import (
    DEFECTS,
    ENDURANCE,
    LIMITS,
    READING,
    WRITE_TIME,
    WRITE_VOLTAGE,
    roles_of,
)
from devsim.physics.spread import deviates, drawn_devices
from devsim.physics.synapse import PULSES, pulse_rules, starts


class Cells(ExactBuffers):
    """Tensors are [2, *shape], the positive cells first, and conductances are in siemens.

    Each further state of the model is a buffer `state_NAME`.
    """

    conductance: Tensor  # as last written
    w_max: Tensor  # of the weights that `conductance` holds; 0 until it is first written
    stuck: Tensor  # -1 at G_min, 1 at G_max, 0 for a cell that works
    error: Tensor  # standard normal: what programming leaves
    writes: Tensor  # the pulses that each cell has had
    write_energy: Tensor | None  # of those pulses, in joules; None if the model does not say what a pulse is

    def __init__(self, profile: Profile, shape: Shape, seed: int | None) -> None:
        super().__init__()
        self.profile, self.ages = profile, cell_functions(profile)[0] is not None
        values, shape = profile.parameters, (2, *shape)
        names = roles_of(profile.model)
        warn_of_unused_parameters(profile)
        warn_of_unused_dynamics(profile)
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
        self._add_history()

    def _add_history(self) -> None:
        """Make the buffers for what pulses leave behind, as they are in new cells."""
        profile, model, names = self.profile, explicit(self.profile.model), roles_of(self.profile.model)
        zeros = torch.zeros_like(self.conductance)
        for role in (WRITE_VOLTAGE, WRITE_TIME, ENDURANCE):
            if role in names and profile.parameters[names[role]] < 0:
                raise DevsimError(
                    f"profile {profile.name!r}: {names[role]}: got {profile.parameters[names[role]]:g}. "
                    "Write its size, without a sign."
                )
        self.register_buffer("writes", zeros.int())
        self.register_buffer("write_energy", zeros if {WRITE_VOLTAGE, WRITE_TIME} <= set(names) else None)
        self.further_states = pulse_rules(model)[0][1:]
        for name, start in zip(self.further_states, starts(model, self.further_states), strict=True):
            scattered = set(profile.spread).intersection(symbols_in(start))
            drawn = {each: getattr(self, f"value_{each}").numpy() for each in scattered}
            [first] = evaluator([start])({**profile.parameters, **drawn})
            self.register_buffer(f"state_{name}", zeros + torch.as_tensor(first).to(zeros))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if not hasattr(self, "writes"):  # pickled before they were counted
            self._add_history()

    def _load_from_state_dict(self, source: dict[str, Any], prefix: str, *arguments: Any) -> None:
        if f"{prefix}conductance" in source:
            source.setdefault(f"{prefix}writes", torch.zeros_like(self.writes))  # older files lack them
        super()._load_from_state_dict(source, prefix, *arguments)

    def _limits(self) -> list[str]:
        return [roles_of(self.profile.model)[role] for role in LIMITS]

    @property
    def ideal(self) -> bool:
        """Does programming give exactly the weights that were asked for?"""
        lasting = [value for name, value in self.defects.items() if name != "write_noise"]
        return not (any(lasting) or self.ages or set(self._limits()) & set(self.profile.spread))

    def _value(self, role: str, cells: Tensor | None = None) -> Tensor:
        """Return the parameter with this role, or 0: for all cells, or for those at these flat positions."""
        name = roles_of(self.profile.model).get(role, "")
        if name not in self.profile.spread:
            return self.conductance.new_full((), self.profile.parameters.get(name, 0.0))
        drawn = getattr(self, f"value_{name}")
        return drawn if cells is None else drawn.view(-1)[cells]

    def _arguments(self) -> list[Tensor]:
        """Return what the model's functions take after the conductance."""
        names = [f"state_{name}" for name in self.further_states]
        return [getattr(self, name) for name in names + [f"value_{name}" for name in self.profile.spread]]

    def failed(self, cells: Tensor | None = None) -> Tensor:
        """Has a cell had all the pulses that it endures? It then keeps the conductance that it has."""
        limit = self._value(ENDURANCE, cells)
        return (limit > 0) & ((self.writes if cells is None else self.writes.view(-1)[cells]) >= limit)

    def within_limits(self, conductance: Tensor) -> Tensor:
        """Return what the cells can hold of it."""
        if self.defects["stuck_low"] or self.defects["stuck_high"]:
            conductance = torch.where(self.stuck == 0, conductance, self.stuck * math.inf)
        names = self._limits()
        if self.profile.spread.keys().isdisjoint(names):  # numbers go with the launch, and need no tensor
            return conductance.clamp(*(self.profile.parameters[name] for name in names))
        return conductance.clamp(*(self._value(role).to(conductance.dtype) for role in LIMITS))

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
        reading = (
            cell_functions(self.profile)[0] if self.ages else None
        )  # torch.compile cannot trace the look-up
        if reading is None:
            return conductance
        return reading(conductance, conductance, *(each.to(conductance.dtype) for each in self._arguments()))[
            0
        ]

    @property
    def steps(self) -> float:
        """The changes from end to end of the range that `move` can be asked for."""
        return self.defects["levels"] - 1 if self.defects["levels"] else pulse_count(self.profile)

    @torch.no_grad()
    def move(self, counts: Tensor) -> None:
        """Raise each pair's difference by `counts` [*shape] steps, or lower it.

        A step is one pulse. In cells with levels it is one level, and pulses go on until that is reached.
        """
        counts, flat = counts.reshape(-1).to(self.conductance), self.conductance.view(-1)
        pairs = counts.nonzero()[:, 0]
        size, rises = counts[pairs].abs(), counts[pairs] > 0
        own, opposing = pairs + len(counts) * ~rises, pairs + len(counts) * rises
        # The cell that opposes the change is emptied first, so that one of each pair rests near G_min.
        step = self.range / self.steps
        spare = flat[opposing] - self.low >= (step / 2 if self.defects["levels"] else step)
        yields = spare & (self._after_pulse(-1, opposing)[0] < flat[opposing])
        for sign, cells, steps in ((1, own[~yields], size[~yields]), (-1, opposing[yields], size[yields])):
            if self.defects["levels"]:
                wanted = (self._level(flat[cells]) + sign * steps).clamp(0, self.steps)
                self._burst(sign, cells, torch.full_like(steps, math.ceil(pulse_count(self.profile))), wanted)
            else:
                self._burst(sign, cells, steps)

    @torch.no_grad()
    def pulse(self, counts: Tensor) -> None:
        """Give each cell that many pulses: up if positive, down if negative."""
        counts = counts.expand_as(self.conductance).reshape(-1).to(self.stuck.device)
        for sign in PULSES:
            cells = (sign * counts >= 1).nonzero()[:, 0]
            self._burst(sign, cells, sign * counts[cells])

    def _level(self, conductance: Tensor) -> Tensor:
        return ((conductance - self.low) * (self.steps / self.range)).round()

    def _after_pulse(self, sign: int, cells: Tensor, noise: float = 0) -> list[Tensor]:
        """Return the states that one pulse would leave in the cells at these flat positions."""
        rule = cell_functions(self.profile)[sign]
        assert rule
        before = [each.view(-1)[cells] for each in (self.conductance, *self._arguments())]
        after = rule(before[0], *before)
        if noise:
            after[0] = torch.lerp(before[0], after[0], 1 + noise * torch.randn_like(before[0]))
        after[0], works = self._within_range(after[0], cells), self._works(cells)
        return [torch.where(works, new, old) for new, old in zip(after, before, strict=False)]

    def _within_range(self, conductance: Tensor, cells: Tensor) -> Tensor:
        return conductance.clamp(*(self._value(role, cells) for role in LIMITS))

    def _works(self, cells: Tensor) -> Tensor:
        return (self.stuck.view(-1)[cells] == 0) & ~self.failed(cells)

    def _burst(self, sign: int, cells: Tensor, counts: Tensor, levels: Tensor | None = None) -> None:
        """Give these cells `counts` pulses each, or fewer once they have reached `levels`."""
        flat, working = self.conductance.view(-1), cells[self._works(cells)]
        states = [each.view(-1) for each in (self.conductance, *self._arguments())]
        for nth in itertools.count(1):
            going = counts >= nth
            if levels is not None:
                going &= sign * (levels - self._level(flat[cells])) > 0
                levels = levels[going]
            cells, counts = cells[going], counts[going]
            if not len(cells):
                break
            after = self._after_pulse(sign, cells, self.defects["write_noise"])
            if self.write_energy is not None:
                volts, seconds = self._value(WRITE_VOLTAGE, cells), self._value(WRITE_TIME, cells)
                self.write_energy.view(-1)[cells] += volts**2 * seconds * (flat[cells] + after[0]) / 2
            for state, new in zip(states, after, strict=False):
                state[cells] = new
            self.writes.view(-1)[cells] += 1
        if self.defects["levels"]:
            settled = self.low + self._level(flat[working]) * (self.range / self.steps)
            flat[working] = self._within_range(settled, working)
