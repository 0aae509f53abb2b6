"""A synthetic task that only a network with memory can solve: in which order did three pulses come?"""

from __future__ import annotations

import itertools

import numpy as np

CREDIT = "synthetic, made by devsim from a fixed seed"
STEPS, CHANNELS = 40, 3
_SAMPLES = 3600
_WIDTH = 3  # steps in a pulse
_GAPS = (6, 10)  # fewest and most silent steps between two pulses
_NOISE = 0.05


def arrays() -> list[np.ndarray]:
    """Return x [N, steps, channels] and y [N]. Each channel has one pulse, and the class is their order.

    Times, heights and noise are drawn without regard to the class. So the steps of a sample, taken as
    a set, are alike in every class, and any mean over time of a function of one step is at chance.
    """
    random = np.random.RandomState(0)  # its stream is the same in every NumPy
    orders = np.array(list(itertools.permutations(range(CHANNELS))))
    y = np.arange(_SAMPLES) % len(orders)
    intervals = _WIDTH + random.randint(_GAPS[0], _GAPS[1] + 1, (_SAMPLES, CHANNELS - 1))
    first = random.randint(0, 6, (_SAMPLES, 1))
    onsets = np.hstack([first, intervals]).cumsum(1)
    heights = random.uniform(0.8, 1.0, onsets.shape)
    x = random.normal(0, _NOISE, (_SAMPLES, STEPS, CHANNELS))
    for step in range(_WIDTH):
        x[np.arange(_SAMPLES)[:, None], onsets + step, orders[y]] += heights
    return [x, y]
