"""The frequency, amplitude and mean of a recorded oscillation, and each sample's place in its cycle."""

from __future__ import annotations

import itertools

import numpy as np
from scipy import ndimage, special

from devsim.fitting.features.signal import noise_of

_WIDEST = 0.15  # of a cycle, that the folded samples are averaged over


class SteadyCycles:
    """All of it follows from the data alone. Cycles at the start that are unlike the later ones are left out."""

    def __init__(
        self, time: np.ndarray, values: np.ndarray, valid: np.ndarray, crossings: np.ndarray
    ) -> None:
        """`crossings` are the times at which the swings pass their middle, up and down in turn."""
        # Cycles are cut on the steeper edge, whose time noise moves least.
        steepness = np.abs(np.interp(crossings, time[1:], np.diff(values)))
        self.falling = bool(steepness[1::2].mean() > steepness[::2].mean())
        cuts = crossings[self.falling :: 2]
        self.cuts = cuts = cuts[_first_steady(time, values, cuts) :]
        self.periods, self.inside = np.diff(cuts), (time >= cuts[0]) & (time < cuts[-1])
        self.place = np.interp(time, cuts, np.arange(len(cuts))) % 1
        self.period, self.mean = float(self.periods.mean()), float(values[self.inside].mean())
        self.samples_in_a_cycle = self.inside.sum() / len(self.periods)

        rows = self.inside & valid
        folded = values[rows][np.argsort(self.place[rows], kind="stable")]
        (self.high, above), (depth, below) = _top(folded), _top(-folded)
        self.low, noise = -depth, np.hypot(above, below)
        self.amplitude = self.high - self.low
        # Jitter adds up from cycle to cycle. What noise does to the time of a crossing does not.
        count, scatter = len(self.periods), self.periods.var(ddof=1)
        beside = len(folded) // 16 + 1
        edge = np.abs(folded[:beside].mean() - folded[-beside:].mean()) * 16 / self.period
        expected = 2 * (noise_of(values) / max(edge, self.amplitude / self.period)) ** 2
        blur = 0.95 * scatter if scatter < 3 * expected else expected
        few = special.stdtrit(max(count - 1, 1), 0.975) / 1.96
        self.period_error = float(
            np.hypot(few * np.sqrt((scatter - blur + blur / count) / count), 1e-4 * self.period)
        )
        # A glitch is one sample, while clipping takes the same part of every cycle.
        self.is_clipped = bool((self.inside & ~valid).sum() > max(len(self.periods) / 2, 4))
        # A sharp corner falls between two samples.
        corners = sum(_step_beside_the_top(time, sign * values, cuts) for sign in (1, -1))
        noise = np.hypot(noise, max(corners - 2 * noise_of(values), 0))
        # The share of a cycle until the other edge.
        others = crossings[not self.falling :: 2]
        self.duties = (
            np.interp(others[(others > cuts[0]) & (others < cuts[-1])], cuts, np.arange(len(cuts))) % 1
        )
        self.amplitude_error = float(
            np.hypot(noise, self.amplitude * (0.005 + 1 / self.samples_in_a_cycle / 4))
        )


def _first_steady(time: np.ndarray, values: np.ndarray, cuts: np.ndarray) -> int:
    cycles = np.split(values, np.searchsorted(time, cuts))[1:-1]
    if len(cycles) < 4 or not all(map(len, cycles)):
        return 0
    marks = np.array([(cycle.mean(), cycle.std()) for cycle in cycles])
    later = marks[len(marks) // 2 :]
    allowed = np.maximum(4 * later.std(0, ddof=1), 0.1 * later[:, 1].mean())
    alike = (np.abs(marks - later.mean(0)) <= allowed).all(1)
    return min(int(np.argmax(alike)), len(marks) // 2, len(marks) - 3)


def _step_beside_the_top(time: np.ndarray, values: np.ndarray, cuts: np.ndarray) -> float:
    """Return how far a cycle's highest sample usually lies above the nearer of its neighbours."""
    ends = np.searchsorted(time, cuts)
    tops = np.clip([a + values[a : b + 1].argmax() for a, b in itertools.pairwise(ends)], 1, len(values) - 2)
    return float(np.median(values[tops] - np.maximum(values[tops - 1], values[tops + 1])))


def _top(folded: np.ndarray) -> tuple[float, float]:
    """Return the height of the folded samples' top, and its noise.

    They are averaged over as many neighbours as best predict, near the top, a sample that is left out.
    """
    reach = max(len(folded) // 25, 12)
    top = ndimage.uniform_filter1d(folded, reach // 4 * 2 + 1, mode="wrap").argmax()
    near, found = np.arange(top - reach, top + reach + 1) % len(folded), []
    for width in np.unique(np.geomspace(1, max(_WIDEST * len(folded) / 2, 1), 16).astype(int)) * 2 + 1:
        mean = ndimage.uniform_filter1d(folded, width, mode="wrap")[near]
        miss = np.sqrt(np.mean((folded[near] - mean) ** 2)) * width / (width - 1)
        found.append((miss, mean.max(), miss / np.sqrt(width)))
    return float(min(found)[1]), float(min(found)[2])
