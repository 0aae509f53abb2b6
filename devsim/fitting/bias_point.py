"""A load and a drive at which a switch would oscillate."""

from __future__ import annotations

from typing import Any

import numpy as np

from devsim.analysis.relaxation import OFF, RelaxationOscillator
from devsim.compiler.adjoint import derivative
from devsim.fitting.objectives.objective import Values
from devsim.physics.roles import LOAD, roles_of

_E12 = np.array([10, 12, 15, 18, 22, 27, 33, 39, 47, 56, 68, 82])
_STOCK = np.outer(10.0 ** np.arange(-1, 11), _E12).ravel()
_AMPLE = 2.0  # ratio of the window's ends


def load_of(oscillator: RelaxationOscillator) -> str:
    """Return the declared load, or else the one resistance that the drive acts through; "" if there is none."""
    model = oscillator.model
    through = oscillator.parameters(derivative(oscillator.rate_of[OFF], model.input))
    through -= oscillator.parameters(*oscillator.current_of, *oscillator.end_of)
    resistances = [name for name in through if model.parameters[name].unit == "ohm"]
    load = roles_of(model).get(LOAD) or (resistances[0] if len(resistances) == 1 else "")
    return load if load in oscillator.parameters(*oscillator.rate_of) else ""


def width(oscillator: RelaxationOscillator, values: dict[str, Any]) -> Any:
    """Return the ratio of the ends of the window of drives; 1 or less if there is none."""
    low, high = oscillator.window(values)
    return np.where(low > 0, high / low, 0)


def propose_bias(
    oscillator: RelaxationOscillator, values: Values, keep_load: bool
) -> dict[str, float] | None:
    """Choose the smallest stock load that leaves an ample window, since a larger one needs a higher drive."""
    chosen, load = dict(values), load_of(oscillator)
    if load and not (keep_load and width(oscillator, chosen) > 1):
        widths = width(oscillator, {**values, load: _STOCK})
        chosen[load] = float(_STOCK[np.argmax(widths >= min(_AMPLE, 1 + 0.7 * (widths.max() - 1)))])
    if not width(oscillator, chosen) > 1:
        return None
    low, high = map(float, oscillator.window(chosen))
    drive = float(f"{np.sqrt(low * min(high, 4 * low)):.3g}")
    drive = drive if low < drive < high else (low + high) / 2
    frequency = oscillator.frequency({**chosen, oscillator.model.input: np.array([[drive]])}).item()
    bench = {load: chosen[load]} if load else {}
    return bench | {"drive": drive, "drive_min": low, "drive_max": high, "frequency": frequency}
