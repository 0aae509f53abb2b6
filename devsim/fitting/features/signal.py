"""Figures of a sampled signal that need no model."""

from __future__ import annotations

import itertools

import numpy as np
from scipy import fft, ndimage, signal


def noise_of(values: np.ndarray) -> float:
    """Return the standard deviation of the white part. Edges and curvature hardly move it."""
    bends = np.abs(np.diff(values, 2))
    return (
        float(np.sqrt(np.mean(bends[bends <= np.quantile(bends, 0.8)] ** 2) / (6 * 0.438)))
        if len(bends)
        else 0.0
    )


def smoothed(values: np.ndarray, quiet: float = 40, widest: float = np.inf) -> np.ndarray:
    """Average over as few samples as bring the noise down to the range over `quiet`."""
    width = min((quiet * noise_of(values) / (np.ptp(values) or 1)) ** 2, len(values) / 20, widest)
    return ndimage.uniform_filter1d(values, 2 * int(width / 2) + 1, mode="nearest")


def persistence(values: np.ndarray, lag: int = 1) -> float:
    """Return the share of the mean square that neighbours `lag` apart have in common."""
    power = np.mean(values**2)
    return (
        float(1 - np.mean((values[lag:] - values[:-lag]) ** 2) / (2 * power))
        if power and len(values) > lag
        else 0.0
    )


def correlation_length(values: np.ndarray) -> float:
    """Return how many successive residuals are worth one independent one."""
    size = fft.next_fast_len(2 * len(values))
    shared = fft.irfft(np.abs(fft.rfft(values, size)) ** 2, size)[: len(values)]
    if not shared[0] or len(values) < 3 or shared[1] / shared[0] < 2 / np.sqrt(len(values)):
        return 1.0
    end = np.argmax(np.append(shared, 0) <= 0)
    return float(min(1 + 2 * shared[1:end].sum() / shared[0], max(len(values) / 6, 1)))


def prominent_peaks(values: np.ndarray, share: float) -> np.ndarray:
    """Return the peaks that stand out by at least `share` of the most prominent one."""
    # The faint slope keeps the equal samples of one crest from each counting as a peak.
    peaks, found = signal.find_peaks(
        values + np.linspace(0, 1e-9 * np.ptp(values), len(values)), prominence=0
    )
    return peaks[found["prominences"] >= share * found["prominences"].max(initial=0)]


def strongest_period(values: np.ndarray) -> float:
    """Return the length, in samples, of the strongest line in the spectrum."""
    size = fft.next_fast_len(len(values), real=True)
    return size / max(int(np.abs(fft.rfft(values - values.mean(), size)).argmax()), 1)


def without_glitches(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the values with their few lone, wild samples replaced by a neighbour's, and which those are.

    Narrow spikes that come in every cycle are signal, and stay.
    """
    calm = ndimage.median_filter(values, 5, mode="mirror")
    noise, span = noise_of(values), np.ptp(calm)
    wild = np.abs(values - calm) > max(10 * noise, 0.25 * span)
    # The sample before a jump, or the top of a narrow peak, continues the course on one of its sides.
    onward = np.abs(np.convolve(values, [1, -2, 1], "full"))
    continues = np.minimum(onward[:-2], onward[2:]) < 0.5 * np.abs(values - calm)
    wild &= ~continues
    if wild.any() and len(values) >= 50 and span > 10 * noise:
        swings = len(prominent_peaks(smoothed(calm), 0.5))
        if wild.sum() <= max(2, min(swings / 4, 0.002 * len(values))):
            return np.where(wild, calm, values), wild
    return values, np.zeros(len(values), bool)


def cycle_crossings(time: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Return the times at which whole swings pass their middle, up and down in turn, and their usual ends."""
    smooth = smoothed(values, widest=strongest_period(values) / 3)
    peaks = prominent_peaks(smooth, 0.5)
    if len(peaks) < 3:
        return np.empty(0), 0.0, 0.0
    troughs = [a + smooth[a:b].argmin() for a, b in itertools.pairwise(peaks)]
    low, high = float(np.median(smooth[troughs])), float(np.median(smooth[peaks]))
    middle, crossings = (low + high) / 2, []
    for start, peak, end in zip([0, *troughs], peaks, [*troughs, len(values) - 1], strict=True):
        before, after = (
            np.flatnonzero(smooth[a : b + 1] < middle) + a for a, b in ((start, peak), (peak, end))
        )
        if len(before) and len(after) and smooth[peak] > middle:
            crossings += [before[-1], after[0] - 1]
    at = np.array(crossings, int)
    share = (middle - smooth[at]) / (smooth[at + 1] - smooth[at])
    return time[at] + share * (time[at + 1] - time[at]), low, high
