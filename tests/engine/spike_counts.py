"""What the GPU's counting kernel gives, worked out from whole spike trains."""

import numpy as np
import torch

from devsim.engine import cpu


def counts_of(train, late):
    times = (np.flatnonzero(train == 1) + 1).tolist()
    counted = [time for time in times if time > late]
    gap = int(np.diff(counted).max(initial=0))
    return [len(times), len(counted), [*counted, -1][0], *[-1, -1, *times][-2:], gap]


def counting_on_the_cpu():
    """Return a stand-in for `gpu.count_spikes`, for runs that are too long for Triton's interpreter."""
    pieces = []

    def count_spikes(program, drive, coefficients, states, counts, elapsed, late):
        x = drive.cpu()[:, None].expand(-1, states.shape[1])
        spikes, last = cpu.forward(program, x, coefficients.cpu(), states.cpu(), len(x), True, torch.float64)
        pieces[:] = [*(pieces if elapsed else []), spikes]
        states.copy_(last)
        counts.copy_(torch.tensor([counts_of(train, late) for train in torch.cat(pieces).T.numpy()]).T)

    return count_spikes
