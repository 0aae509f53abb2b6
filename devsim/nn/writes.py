"""What learning has cost a network's cells."""

from __future__ import annotations

from typing import Any

from torch import nn

from devsim.errors import DevsimError, quote
from devsim.nn.synapses import Synapses


def writes(net: nn.Module) -> dict[str, Any]:
    """Return what learning has cost the cells of the layers that have `update="pulses"`.

    A write is one pulse to one cell, whether or not it moves the cell. The first programming is not counted.

    | Key | Meaning |
    | --- | --- |
    | `cells` | The number of cells, two for each weight |
    | `writes`, `most_writes` | The pulses to all of them, and to the most used one |
    | `write_energy` | In joules. None without such layers, or without the roles `write_voltage` and `write_time` |
    | `failed_cells` | The cells that have reached their endurance |

    Args:
        net: The network, or one layer.
    """
    if not isinstance(net, nn.Module):
        raise DevsimError(f"writes: got {quote(net)}. Pass the torch module that contains the synapses.")
    arrays = [each.cells for each in net.modules() if isinstance(each, Synapses) and each.update == "pulses"]
    energies = [cells.write_energy.sum().item() for cells in arrays if cells.write_energy is not None]
    return {
        "cells": sum(cells.writes.numel() for cells in arrays),
        "writes": sum(int(cells.writes.sum()) for cells in arrays),
        "most_writes": max((int(cells.writes.max()) for cells in arrays), default=0),
        "write_energy": sum(energies) if arrays and len(energies) == len(arrays) else None,
        "failed_cells": sum(int(cells.failed().sum()) for cells in arrays),
    }
