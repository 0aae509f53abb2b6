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
from devsim.engine.scan import Engine
from devsim.physics.expression import ZERO
from devsim.physics.profile import Profile

_WINDOW_VALUES = 1 << 24  # spikes held at a time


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
    drive = torch.tensor(waveform, device=device)
    coefficients = (
        engine.coefficients(inputs, drive).reshape(len(engine.program.coefficients), -1).expand(-1, size)
    )

    spikes, late_spikes, longest = torch.zeros(3, size, dtype=torch.int64, device=device)
    first_late, before, last = torch.full((3, size), -1, device=device)
    window, tenth = max(_WINDOW_VALUES // size, 1), len(drive) * 9 // 10
    borders = sorted({*range(0, len(drive), window), tenth, len(drive)})
    state = earlier = None
    if starts:
        state = torch.stack(engine.start(coefficients, drive.new_empty(1, size)))
        for name, value in starts.items():
            state[engine.program.states.index(name)] = torch.tensor(value, device=device)
    for start, end in itertools.pairwise(borders):
        earlier = state if start == tenth else earlier
        x = drive[start:end, None, None].expand(-1, 1, size)
        out, state = engine.scan("gpu", x, coefficients, state, end - start, keep=True)
        fired, now = out[:, 0] == 1, torch.arange(start + 1, end + 1, device=device)[:, None]
        latest = torch.cat([last[None], torch.where(fired, now, -1)]).cummax(0).values
        previous, counted = torch.where(fired, latest[:-1], -1), fired & (now > late)
        spikes, late_spikes = spikes + fired.sum(0), late_spikes + counted.sum(0)
        first = torch.where(counted, now, end + 1).amin(0)
        first_late = torch.where((first_late < 0) & (first <= end), first, first_late)
        longest = torch.maximum(longest, torch.where(previous > late, now - previous, 0).amax(0))
        before, last = torch.maximum(before, previous.amax(0)), latest[-1]
    assert state is not None and earlier is not None
    unsettled = ((state - earlier).abs() > 1e-3 * state.abs()).any(0)[0]
    counts = [
        each.cpu().numpy() for each in (spikes, late_spikes, first_late, before, last, longest, unsettled)
    ]
    ends = dict(zip(engine.program.states, state[:, 0].cpu().numpy(), strict=True))
    return SpikeStatistics(
        {name: ends[name] for name in (*profile.model.states, *profile.model.unknowns)}, *counts
    )
