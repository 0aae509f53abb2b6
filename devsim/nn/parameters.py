"""The physical values of a layer's neurons, and the kernel coefficients that follow from them."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from devsim.analysis.firing_range import range_advice
from devsim.analysis.input_scale import analogue_mapping, input_mapping
from devsim.analysis.stability import check_stable
from devsim.analysis.steady_start import settled_states
from devsim.analysis.time_step import check_oscillates, step_advice, with_time_step
from devsim.compiler import step as symbols
from devsim.compiler.program import Program, compile_program
from devsim.compiler.roots import explicit
from devsim.config.field import Field
from devsim.engine.operators import untraced
from devsim.engine.scan import Engine
from devsim.errors import DevsimError, check_choice, warn_once
from devsim.nn.exact import ExactBuffers
from devsim.nn.learned import learned_for
from devsim.nn.model_checks import check_neuron, check_solvable
from devsim.nn.ranges import ranges_of
from devsim.nn.surrogate import Surrogate
from devsim.nn.values import Shape, chosen_seed, fits, read_value
from devsim.physics.bench import bench_parameters
from devsim.physics.expression import evaluate, symbol
from devsim.physics.model import SPIKE
from devsim.physics.profile import Profile
from devsim.physics.spread import drawn_devices
from devsim.private_api.torch import in_func_transform, own_buffers, version_of

_Values = TypeVar("_Values", Tensor, np.ndarray, float)
_DERIVED = ("_engine", "_learned", "_constants")


def _key(kind: str, name: str) -> str:
    """PyTorch keeps dots for the paths of modules."""
    return f"{kind}_{name.replace('.', '__')}"


def _on_its_bench(profile: Profile, given: Mapping[str, Any], shape: Shape | None) -> Profile:
    """Give a device the parts of the bench that only the layer's own values name, and then its default source.

    One that cannot fire stays on the source that it has.
    """
    parts = bench_parameters(profile.model.device) if profile.model.device else {}
    added = {
        name: read_value(name, given[name], part, shape).median().item()
        for name, part in parts.items()
        if name in given and not profile.parameters.get(name)
    }
    benched = profile.replace(**added) if added else profile
    return benched.driven_by(None) if SPIKE in benched.model.events else benched


@functools.lru_cache(maxsize=256)
def _engine_for(program: Program) -> Engine:
    return Engine(program)


class NeuronParameters(ExactBuffers):
    """The state dict holds `value_<name>` (SI) for the values that were passed in, drawn or are learned,
    and `shift_<name>` for what the optimiser has done to the learned ones. A dot in a name stands as `__`.
    """

    seed: Tensor
    output: str | None = None  # also for layers that were pickled without one

    def __init__(
        self,
        profile: Profile,
        shape: Shape | None,
        given: Mapping[str, Any],
        learn: Sequence[str],
        surrogate: Surrogate,
        reset_grad: str,
        seed: int | None,
        output: str | None = None,
    ) -> None:
        super().__init__()
        profile = _on_its_bench(profile, given, shape)
        model = profile.model
        if output is not None:
            check_choice("Neurons(output)", output, [*model.readable, SPIKE])
        self.output = output if output in model.readable else None
        with Field(None, "Neurons").blame():
            check_neuron(model, self.output)
        check_solvable(model, profile.parameters)
        if self.output is None:
            check_oscillates(profile)
        profile = with_time_step(profile)
        assert profile.dt is not None
        for where, names in (("parameters", given), ("learn", learn)):
            for name in names:
                check_choice(f"Neurons({where})", name, model.parameters)
        self.profile, self.surrogate, self.reset_grad = profile, surrogate, reset_grad
        self.dt = profile.dt
        self.names = list(model.parameters)
        self.learned = [name for name in self.names if name in learn]
        self.ranges = ranges_of(model, self.learned, profile.parameters)

        self.spread: dict[str, float] = {}
        for name, parameter in model.parameters.items():
            value = read_value(name, given.get(name, profile.parameters[name]), parameter, shape)
            if profile.spread.get(name) and value.ndim == 0:
                self.spread[name] = profile.spread[name]
            self.register_buffer(
                _key("value", name), value, persistent=name in (*given, *learn, *self.spread)
            )
        if any(profile.spread.values()):
            self.register_buffer("seed", chosen_seed("Neurons", seed))
        start = self.starting_values()
        try:
            self.shape = shape or tuple(torch.broadcast_shapes(*(value.shape for value in start.values())))
        except RuntimeError:
            shapes = {name: list(value.shape) for name, value in start.items() if value.ndim}
            raise DevsimError(
                f"Neurons(parameters): got shapes {shapes}. Give one value for each neuron."
            ) from None
        for name in self.learned:
            self.register_parameter(
                _key("shift", name), nn.Parameter(torch.zeros(shape or start[name].shape))
            )

        self.input_scale, self.input_offset = (analogue_mapping if self.output else input_mapping)(profile)
        self.settings = {
            symbols.STEP: profile.dt / profile.substeps,
            symbols.INPUT_SCALE: self.input_scale,
            symbols.INPUT_OFFSET: self.input_offset,
            symbols.NOISE: profile.threshold_noise or 0.0,
            symbols.SHARPNESS: surrogate.alpha,
            symbols.WIDTH: self._surrogate_width(),
        }
        if profile.drive_range:
            ends = sorted((end - self.input_offset) / self.input_scale for end in profile.drive_range)
            self.settings |= {symbols.LOWEST: ends[0], symbols.HIGHEST: ends[1]}
        self._build()
        self.register_buffer("fixed_coefficients", None, persistent=False)
        self._refresh()
        if advice := step_advice(profile, _as_numpy(start)):
            warn_once(advice)
        if profile.drive_range and not self.output and (advice := range_advice(self.typical_profile())):
            warn_once(advice)
        if self.spread and self.shape:
            self.draw(self.shape)

    def drive(self, x: _Values) -> _Values:
        """Return the drive that the network's input `x` gives, in SI, within the profile's `drive_range`."""
        drive: Any = self.input_offset + self.input_scale * x
        if (ends := self.profile.drive_range) is not None:
            drive = drive.clamp(*ends) if isinstance(drive, Tensor) else np.clip(drive, *ends)
        return drive

    def typical_profile(self) -> Profile:
        """Return the profile with the median of each of the neurons' values."""
        medians = {name: value.median().item() for name, value in self.values().items()}
        return replace(self.profile, parameters=MappingProxyType(medians))

    @property
    def awaits_draw(self) -> bool:
        """Without a shape, the first input says how many neurons to draw."""
        return any(getattr(self, _key("value", name)).ndim == 0 for name in self.spread)

    @torch.compiler.disable
    @torch.inference_mode(False)
    def draw(self, shape: Shape) -> None:
        """Give each neuron its own values, from the profile's spread."""
        nominal = _as_numpy(self.starting_values())
        for name, values in drawn_devices(
            self.profile.model, nominal, self.spread, int(self.seed), shape, self.profile.correlations
        ).items():
            setattr(self, _key("value", name), torch.tensor(values, device=self.seed.device))
        self.shape = tuple(shape)
        self._refresh()

    def _surrogate_width(self) -> float:
        if self.surrogate.scale is None or SPIKE not in self.profile.model.events:
            return 0.0
        scale = Field.of(self.surrogate.scale, type(self.surrogate).__name__, "scale")
        return scale.quantity(self.profile.model.spike_unit, positive=True)

    def _build(self) -> None:
        profile = self.profile
        shape = self.surrogate.shape()
        if self.reset_grad == "smooth" and shape.step is None:
            raise DevsimError(
                "Neurons: reset_grad='smooth' needs the surrogate's step. Pass Custom(step=...)."
            )
        self._engine = _engine_for(
            compile_program(
                profile.model,
                profile.integrator,
                profile.substeps,
                shape,
                self.reset_grad,
                bool(profile.threshold_noise),
                bool(profile.drive_range),
                self.output,
            )
        )
        bounds = tuple((name, limits.lows, limits.highs) for name, limits in self.ranges.items())
        euler = profile.integrator == "euler"
        self._learned = learned_for(profile.model, self._engine.program, euler, bounds) if bounds else None
        self._constants: tuple[Any, ...] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name not in _DERIVED}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._build()

    @property
    def engine(self) -> Engine:
        return self._engine

    def starting_values(self) -> dict[str, Tensor]:
        return {name: getattr(self, _key("value", name)) for name in self.names}

    def values(self) -> dict[str, Tensor]:
        """Return every parameter as it is now, in SI and float64."""
        start = self.starting_values()
        if self._learned is None:
            return start
        like = self.fixed_coefficients
        shifts = [shift.double() for shift in self._shifts(like.device)]
        moved = self._learned.values(like, *start.values(), *self._spans(like), *shifts)
        return start | dict(zip(self.learned, moved, strict=True))

    def _shifts(self, device: torch.device) -> list[Tensor]:
        return [getattr(self, _key("shift", name)).to(device) for name in self.learned]

    def _spans(self, like: Tensor) -> list[Tensor]:
        return [like.new_full((), limits.span) for limits in self.ranges.values()]

    @torch.compiler.disable
    def settled(self) -> dict[str, Tensor]:
        """Return the states of a circuit that starts from its steady state, in SI. They carry no gradient."""
        if self.learned:
            return self._settle(self.values())
        return self._settled

    def _settle(self, values: Mapping[str, Tensor]) -> dict[str, Tensor]:
        with Field(None, "Neurons").blame():
            states = settled_states(self.profile.model, _as_numpy(values))
        return {name: torch.tensor(state, device="cpu") for name, state in states.items()}

    def coefficients(self) -> Tensor:
        """Return [K] or [K, *N], in float64."""
        like = self.fixed_coefficients
        if self._learned is None:
            return like
        constants = self._kept_constants() if untraced(like) else self._new_constants()
        coefficients = self._learned.coefficients(constants, self._shifts(like.device))
        # Raising would wait for another device, or break a trace. There, the spikes become NaN instead.
        may_look = like.is_cpu and not in_func_transform() and not torch.compiler.is_compiling()
        if may_look and math.isnan(coefficients.detach()[0].sum()):
            self._check(self.values(), "Neurons, as learned")
        return coefficients

    def _new_constants(self) -> Tensor:
        """Return the part of the coefficients' formulas that learning does not change."""
        like, learned = self.fixed_coefficients, self._learned
        assert learned is not None
        settings = [like.new_full((), self.settings[name]) for name in learned.settings]
        fixed = [*self.starting_values().values(), *self._spans(like), *settings]
        return learned.coefficients.constants(fixed, like)

    def _kept_constants(self) -> Tensor:
        """The same, computed again only once a buffer has been replaced or written to."""
        buffers = list(own_buffers(self).values())
        stamp = [(id(each), each.is_inference() or version_of(each)) for each in buffers]
        if (kept := self._constants) is None or kept[0] != stamp:
            with torch.inference_mode(False):
                # Holding the buffers keeps their ids from being used again.
                kept = self._constants = stamp, self._new_constants(), buffers
        return kept[1]

    def _coefficients_of(self, values: Mapping[str, Tensor]) -> Tensor:
        like = self.fixed_coefficients
        inputs = self._engine.program.inputs
        arguments = [
            values[name] if name in values else like.new_full((), self.settings[name]) for name in inputs
        ]
        return self._engine.coefficients(arguments, like)

    def _check(self, values: Mapping[str, Tensor], where: str) -> None:
        model, arrays = self.profile.model, _as_numpy(values)
        for name, parameter in model.parameters.items():
            with Field(None, where, name).blame():
                parameter.check(arrays[name])
        with Field(None, where).blame():
            model.check_requirements(arrays)
        try:
            check_stable(self.profile, arrays)
        except DevsimError as error:
            raise DevsimError(f"{where}: {error}") from None

    def _refresh(self) -> None:
        start = self.starting_values()
        self._check(start, "Neurons")
        check_solvable(self.profile.model, _as_numpy(start))
        model = explicit(self.profile.model)
        resting = SPIKE not in model.events or evaluate(model.at_rest(model.spike_margin()), _as_numpy(start))
        if not self.settings[symbols.WIDTH] and not np.all(resting):
            raise DevsimError(
                "Neurons: at rest the neuron sits on its threshold. Give the surrogate a scale=."
            )
        for name, limits in self.ranges.items():
            arrays, edges = _as_numpy(start), limits.edges({each: symbol(each) for each in start})
            if any(edge and np.any(evaluate(edge, arrays) == arrays[name]) for edge in edges):
                raise DevsimError(
                    f"Neurons(learn): {name} starts on its bound and could not move. Start it inside."
                )
        self._settled = self._settle(start)
        self.fixed_coefficients: Tensor = next(iter(start.values()), torch.zeros((), dtype=torch.float64))
        self.fixed_coefficients = self._coefficients_of(start)

    def _load_from_state_dict(self, source: dict[str, Any], prefix: str, *arguments: Any) -> None:
        stored = {name: source[key] for name in self.names if (key := prefix + _key("value", name)) in source}
        if self.awaits_draw:
            self.shape = tuple(torch.broadcast_shapes(*(value.shape for value in stored.values())))
        for name, value in stored.items():
            # The layer takes on stored values even if it was built without them.
            if fits(value.shape, self.shape):
                self.register_buffer(_key("value", name), self.fixed_coefficients.new_empty(value.shape))
        super()._load_from_state_dict(source, prefix, *arguments)
        if stored:
            self._refresh()


def _as_numpy(values: Mapping[str, Tensor]) -> dict[str, Any]:
    return {name: value.detach().cpu().numpy() for name, value in values.items()}
