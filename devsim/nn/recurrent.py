"""Device neurons that feed their spikes back to each other."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from devsim.engine.operators import working_dtype
from devsim.errors import check_count
from devsim.nn.carry import Slot
from devsim.nn.context import TimeLayer, bookmark
from devsim.nn.neurons import Neurons
from devsim.nn.spike_layers import SpikeLinear
from devsim.physics.profile import ProfileLike


class Recurrent(TimeLayer):
    """[T, B, size] to spikes: each step's input is `x[t] + feedback(spikes[t - 1])`.

    `options` are those of `Neurons`; with `output=`, that is fed back, in SI. The first step has no feedback.
    The feedback makes it one kernel call for each step.
    """

    def __init__(self, profile: ProfileLike, size: int, **options: Any) -> None:
        super().__init__()
        self.feedback = SpikeLinear(check_count("Recurrent(size)", size), size, bias=False)
        self.neurons = Neurons(profile, size, **options)

    def forward(self, x: Tensor) -> Tensor:
        stream, single = self.stream(), self.single_step()
        x = self.neurons.checked_step(x) if single else self.neurons.checked_sequence(x)
        slot = stream.slot(self) if stream else Slot()
        slot.check_fits(x)
        # The last spikes are carried as one more state.
        state, spikes = (
            (None, torch.zeros_like(x[:1])) if slot.state is None else (slot.state[:-1], slot.state[-1:])
        )
        rewind, outputs = bookmark(), []
        for x_t in x.split(1):
            rewind()
            drive = x_t + self.feedback(spikes.to(self.feedback.weight.dtype))
            spikes, state = self.neurons.scan(drive.to(x.dtype), state, keep=True, elapsed=slot.steps)
            outputs.append(spikes)
            slot.steps += 1
        if stream and state is not None:
            slot.state = torch.cat([state, spikes.to(working_dtype(x.dtype))])
        return outputs[0].squeeze(0) if single else torch.cat(outputs)
