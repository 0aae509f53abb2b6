"""The instrument's channel, which a model's signal passes before it is compared: one pole, and an offset.

What is to be fitted of it is solved for anew at each comparison, so the device's intervals allow for it.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import optimize, signal

from devsim.fitting.instrument import Instrument


class Channel:
    def __init__(self, instrument: Instrument, unit: str, longest_lag: float, sign: int = 1) -> None:
        """A stated offset has been taken off the data already. `sign` is the data's, against the recording."""
        self.unit, self.sign, self.longest_lag = unit, sign, longest_lag
        self.fitted, self.is_band_limited = instrument.fitted, instrument.is_band_limited
        self.lag = 1 / (2 * np.pi * instrument.bandwidth) if instrument.bandwidth else 0.0  # seconds
        self.offset = 0.0

    def best_lag(self, through: Callable[[float], np.ndarray], measured: np.ndarray) -> float:
        """`through` gives the model at the measured points, behind a pole of that time constant."""
        if "bandwidth" not in self.fitted:
            return self.lag

        def misfit(share: float) -> float:
            errors = through(share * self.longest_lag) - measured
            return float(np.nan_to_num(np.var(errors) if "offset" in self.fitted else np.mean(errors**2)))

        best = optimize.minimize_scalar(misfit, bounds=(0, 1), options={"xatol": 1e-10})
        return float(best.x) * self.longest_lag

    def best_offset(self, model: np.ndarray, measured: np.ndarray) -> float:
        return float(np.mean(measured - model)) if "offset" in self.fitted else self.offset

    def keep(self, lag: float, offset: float) -> dict[str, tuple[float, str]]:
        """Fit nothing further. Return what was fitted, as figures."""
        found = {
            "offset": (self.sign * offset, self.unit),
            "bandwidth": (1 / (2 * np.pi * lag or np.nan), "Hz"),
        }
        figures = {name: found[name] for name in self.fitted}
        self.lag, self.offset, self.fitted = lag, offset, ()
        return figures


def low_passed(values: np.ndarray, step: float, lag: float) -> np.ndarray:
    """For samples `step` seconds apart and joined by straight lines, which had their first value for ever before."""
    if not lag:
        return values
    kept = np.exp(-step / lag)
    share = -np.expm1(-step / lag) * lag / step
    return values[0] + signal.lfilter([1 - share, share - kept], [1, -kept], values - values[0])


def low_passed_cycle(values: np.ndarray, period: float, lag: float) -> np.ndarray:
    """For equally spaced samples of one period."""
    if not lag:
        return values
    harmonics = np.fft.rfft(values)
    return np.fft.irfft(harmonics / (1 + 2j * np.pi * np.arange(len(harmonics)) * lag / period), len(values))
