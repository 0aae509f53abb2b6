"""The time constants that a network's neurons have learned, beside the device's own."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor, nn

from devsim.analysis.time_constants import decay_rates
from devsim.nn.neurons import Neurons
from devsim.physics.expression import Node, evaluate, symbols_in
from devsim.physics.model import Model

COLUMNS = ["layer", "state", "neuron", "device", "start", "learned"]


def learned_time_constants(net: nn.Module) -> pd.DataFrame:
    """Return a row for each neuron, and each state whose time constant depends on a learned parameter.

    A state's time constant is that of its own decay at rest, -1 / (d rate / d state), in seconds. `device` is
    the profile's, `start` the neuron's before training, and `learned` what it is now; NaN if it does not decay.
    """
    tables = []
    for name, layer in net.named_modules():
        if not isinstance(layer, Neurons):
            continue
        circuit, profile = layer.circuit, layer.profile
        moments = {
            "device": profile.parameters,
            "start": circuit.starting_values(),
            "learned": circuit.values(),
        }
        for state, rate in _rates_at_rest(profile.model, profile.parameters).items():
            if set(circuit.learned) & set(symbols_in(rate)):
                seconds = np.broadcast_arrays(*(_seconds(rate, values) for values in moments.values()))
                table = pd.DataFrame({key: each.ravel() for key, each in zip(moments, seconds, strict=True)})
                tables.append(table.assign(layer=name, state=state, neuron=table.index)[COLUMNS])
    whole = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=COLUMNS)
    return whole.dropna(subset="learned")


def summary(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Return the device's own value, and the range of the learned ones, for each layer and state."""
    rows = table.groupby(["layer", "state"], sort=False, as_index=False).agg(
        device=("device", "first"),
        shortest=("learned", "min"),
        median=("learned", "median"),
        longest=("learned", "max"),
    )
    return rows.astype(object).where(rows.notna(), None).to_dict("records")


def _rates_at_rest(model: Model, values: Mapping[str, float]) -> dict[str, Node]:
    """Take the mode in which the device starts: a switch is off."""
    modes, count = model.modes(), len(model.derivatives)
    first = {name: evaluate(model.inline(model.states[name].start), values) for name in modes[0]}
    index = next((k for k, mode in enumerate(modes) if all(mode[n].value == first[n] for n in mode)), 0)
    return dict(zip(model.derivatives, decay_rates(model)[index * count :], strict=False))


def _seconds(rate: Node, values: Mapping[str, Any]) -> np.ndarray:
    arrays = {name: v.numpy(force=True) if isinstance(v, Tensor) else v for name, v in values.items()}
    found = np.asarray(evaluate(rate, arrays), float)
    return 1 / np.where(np.isfinite(found) & (found > 0), found, np.nan)
