"""An oscillation trace as charge and discharge segments, each free to shift in time.

The shifts take up the jitter of the period, on which a fit of the whole trace founders.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from devsim.analysis.relaxation import KNOTS, OFF, ON, Flow

_FEWEST_IN_A_FALL = 1.2  # samples in its middle three fifths


@dataclass(frozen=True)
class Course:
    voltage: np.ndarray  # at each sample
    anchors: np.ndarray  # when each segment passes the middle; even ones charge
    corner_times: np.ndarray  # between the segments; even ones are peaks
    corners: np.ndarray


class Segments:
    def __init__(
        self,
        time: np.ndarray,
        voltage: np.ndarray,
        valid: np.ndarray,
        cycles: tuple[np.ndarray, float, float],
        may_discharge: bool,
    ) -> None:
        self.time, self.voltage, self.valid = time, voltage, valid
        self.anchors, self.low, self.high = cycles
        swing, self.interval = self.high - self.low, float(np.ptp(time)) / (len(time) - 1)
        self.grid = np.linspace(self.low - 0.15 * swing, self.high + 0.15 * swing, KNOTS)
        self.period = float(np.diff(self.anchors[::2]).mean())
        # The time in the middle three fifths of a fall, counted near each fall's own crossing.
        midway = np.abs(voltage - (self.low + self.high) / 2) < 0.3 * swing
        falls = np.searchsorted(time, self.anchors[1::2])
        outside = np.concatenate([[-1], np.flatnonzero(~midway), [len(time)]])
        after = np.searchsorted(outside, falls)
        within = np.minimum(outside[after], len(time) - 1), outside[after - 1] + 1
        self.fall_time = float(
            np.maximum(time[within[0]] - time[np.minimum(within[1], len(time) - 1)], 0)[:-1].mean()
        )
        self.resolved = self.fall_time >= _FEWEST_IN_A_FALL * self.interval
        self.oscillator = 2 if self.resolved and may_discharge else 1
        self.corner_times = np.repeat(self.anchors[1::2], 2)[:-1]
        fall = min(max(self.fall_time / 0.6, self.interval), 0.9 * self.period)
        self._speeds = np.array([swing / (self.period - fall), -swing / fall])[: self.oscillator]
        self._find_exponentials()

    def grids(self) -> list[np.ndarray]:
        return [self.grid, self.grid[::-1]][: self.oscillator]

    def _lines(self, shape: np.ndarray) -> list[np.ndarray]:
        """Rates that are linear in the voltage: `shape` holds the log of each one's size, and its slope."""
        across = np.linspace(-0.65, 0.65, KNOTS)
        return [
            s * np.exp(a) * (1 - b * across)
            for s, (a, b) in zip(self._speeds, shape.reshape(-1, 2), strict=True)
        ]

    def _find_exponentials(self) -> None:
        """Divide the samples with no model but two exponentials, whose `rates` then start the model's fit."""

        def flows(shape: np.ndarray) -> list[Flow]:
            return [Flow(grid, rates) for grid, rates in zip(self.grids(), self._lines(shape), strict=True)]

        def misfit(shape: np.ndarray) -> np.ndarray:
            return (self.course(flows(shape)).voltage - self.voltage)[self.used] / (self.high - self.low)

        shape = np.tile([0.0, 0.5], self.oscillator)
        self.divide(flows(shape), shift=False)
        for _ in range(4):
            shape = least_squares(misfit, shape, bounds=(-5, 5), ftol=1e-4, max_nfev=20).x
            self.divide(flows(shape))
        self.rates = self._lines(shape)

    def divide(self, flows: Sequence[Flow], shift: bool = True) -> None:
        """Give each sample to its segment."""
        anchors = self.course(flows).anchors if shift else self.anchors
        if not np.isfinite(anchors).all() or (np.diff(anchors) <= 0).any():
            return
        self.anchors = anchors
        self.corner_times = self._corners(flows, anchors, 25)[0]
        self.segment = np.searchsorted(self.corner_times, self.time)
        self.used = self.valid & (self.time >= anchors[0]) & (self.time <= anchors[-1])
        if self.oscillator == 1:
            falls = anchors[1::2]
            nearest = falls[np.searchsorted((falls[1:] + falls[:-1]) / 2, self.time)]
            self.used &= np.abs(self.time - nearest) > 1.5 * max(self.interval, self.fall_time)
        self._rows = [
            np.flatnonzero(self.used & (self.segment % 2 == phase)) for phase in range(self.oscillator)
        ]

    def course(self, flows: Sequence[Flow]) -> Course:
        """Shift each segment to where the flows fit it best."""
        anchors, voltage = self.anchors.copy(), np.full(len(self.time), np.nan)
        for flow, rows in zip(flows, self._rows, strict=True):
            time, measured, segment = self.time[rows], self.voltage[rows], self.segment[rows]
            for _ in range(3):
                model, rate = flow.at(time - anchors[segment])
                pull, weight = (
                    np.bincount(segment, w, len(anchors)) for w in ((measured - model) * rate, rate**2)
                )
                shift = np.divide(pull, weight, out=np.zeros(len(anchors)), where=weight != 0)
                anchors -= np.clip(shift, -self.period / 8, self.period / 8)
            voltage[rows] = flow.at(time - anchors[segment])[0]
        return Course(voltage, anchors, *self._corners(flows, anchors, 4))

    def _corners(
        self, flows: Sequence[Flow], anchors: np.ndarray, rounds: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return where successive segments meet."""
        corner = np.arange(len(anchors) - 1)
        rises, falls, times = (
            anchors[corner + corner % 2],
            anchors[corner + 1 - corner % 2],
            self.corner_times,
        )
        for _ in range(rounds if self.oscillator == 2 else 0):
            (up, up_rate), (down, down_rate) = flows[OFF].at(times - rises), flows[ON].at(times - falls)
            times = np.clip(times - (up - down) / (up_rate - down_rate), anchors[:-1], anchors[1:])
        return times, flows[OFF].at(times - rises)[0]
