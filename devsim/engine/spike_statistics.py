"""Step many devices side by side on the GPU, and keep only counts and times of their spikes."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from devsim.compiler import step as symbols
from devsim.compiler.program import compile_program
from devsim.engine.gpu_source import COUNTS
from devsim.engine.operators import backend_module
from devsim.engine.scan import Engine
from devsim.physics.expression import ZERO
from devsim.physics.profile import Profile

_WINDOW_VALUES = 1 << 30  # neuron-steps in a launch, so that it ends within a display's watchdog
_LONGEST_WINDOW = 1 << 16  # steps


@dataclass(frozen=True)
class SpikeStatistics:
    """One entry for each device. Times are in steps, and negative where there is no such spike."""

    states: dict[str, np.ndarray]  # and unknowns, at the end, in SI
    spikes: np.ndarray
    late_spikes: np.ndarray
    first_late: np.ndarray
    last_but_one: np.ndarray
    last: np.ndarray
    longest_gap: np.ndarray  # between late spikes
    unsettled: np.ndarray  # a state still moved in the last tenth of the run


@torch.no_grad()
def spike_statistics(
    profile: Profile,
    values: Mapping[str, Any],
    gains: np.ndarray,
    waveform: np.ndarray,
    step: float,
    late: int,
    starts: Mapping[str, np.ndarray] | None = None,
) -> SpikeStatistics:
    """Drive each device with its gain times `waveform`, a value for each step. Steps past `late` are late.

    `starts` replaces the starting values of some states.
    """
    device, size = torch.device("cuda" if torch.cuda.is_available() else "cpu"), len(gains)
    engine = Engine(
        compile_program(profile.model, profile.integrator, 1, symbols.SpikeShape(None, ZERO), "detach")
    )
    known = {**values, symbols.STEP: step, symbols.INPUT_SCALE: gains, symbols.INPUT_OFFSET: 0.0}
    inputs = [
        torch.tensor(known.get(name, 1.0), dtype=torch.float64, device=device)
        for name in engine.program.inputs
    ]
    drive = torch.tensor(waveform, dtype=torch.float64, device=device)
    coefficients = engine.coefficients(inputs, drive).reshape(len(engine.program.coefficients), -1)
    coefficients = coefficients.expand(-1, size).contiguous()
    gpu = backend_module(engine.backend_for("gpu", drive, coefficients))

    state = earlier = torch.stack(engine.start(coefficients, coefficients[0]))
    for name, value in (starts or {}).items():
        state[engine.program.states.index(name)] = torch.tensor(value, device=device)
    empty = [-1 if name in ("first_late", "last_but_one", "last") else 0 for name in COUNTS]
    counts = torch.tensor(empty, device=device)[:, None].repeat(1, size)
    window, tenth = min(max(_WINDOW_VALUES // size, 1), _LONGEST_WINDOW), len(drive) * 9 // 10
    for start, end in itertools.pairwise(sorted({*range(0, len(drive), window), tenth, len(drive)})):
        earlier = state.clone() if start == tenth else earlier
        gpu.count_spikes(engine.program, drive[start:end], coefficients, state, counts, start, late)
    ends = dict(zip(engine.program.states, state.cpu().numpy(), strict=True))
    return SpikeStatistics(
        {name: ends[name] for name in (*profile.model.states, *profile.model.unknowns)},
        unsettled=((state - earlier).abs() > 1e-3 * state.abs()).any(0).cpu().numpy(),
        **dict(zip(COUNTS, counts.cpu().numpy(), strict=True)),
    )
