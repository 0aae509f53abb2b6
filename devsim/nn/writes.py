"""What learning has cost a network's cells."""

from __future__ import annotations

from typing import Any

from torch import nn

from devsim.errors import DevsimError, quote
from devsim.nn.synapses import Synapses


def writes(net: nn.Module) -> dict[str, Any]:
    """Sum up the pulses that the layers with update="pulses" have had since they were first programmed.

    Returns `cells`, `writes`, `most_writes` (to one cell), `write_energy` (in joules; None without such layers, or
    if a model lacks the roles `write_voltage` and `write_time`) and `failed_cells` (at their endurance).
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
