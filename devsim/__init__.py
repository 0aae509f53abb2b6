"""devsim: from a device's equations to a spiking network that learns.

Names load on first use, so that `import devsim` brings in neither PyTorch nor Numba.
"""

from __future__ import annotations

import importlib
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "DevsimError": "errors",
    "DevsimWarning": "errors",
    "Profile": "physics.profile",
    "load_profile": "physics.profile",
    "simulate": "analysis.simulate",
    "sweep": "sweeps.sweep",
    "read": "instruments.reader",
    "fit": "fitting.fit",
    "Neurons": "nn.neurons",
    "Repeat": "nn.time",
    "Rate": "nn.time",
    "PerStep": "nn.time",
    "Chunked": "nn.chunked",
    "Recurrent": "nn.recurrent",
    "SpikeLinear": "nn.spike_layers",
    "SpikeConv2d": "nn.spike_layers",
    "convert": "nn.convert",
    "ops": "ops",
    "eligibility": "learn.eligibility",
    "carry": "nn.carry",
    "initialize": "nn.initialize",
    "surrogate": "surrogate",
    "encode": "encode",
    "data": "data",
    "MultiHead": "nn.multi_head",
    "Trainer": "learn.trainer",
    "Hook": "learn.trainer",
    "EWC": "learn.ewc",
    "SynapticIntelligence": "learn.synaptic_intelligence",
    "Replay": "learn.replay",
    "TensorBoard": "learn.tensorboard",
    "SynapseLinear": "nn.synapses",
    "SynapseConv2d": "nn.synapses",
    "accurate": "nn.accurate",
    "energy": "nn.energy",
    "save_network": "export.checkpoint",
    "load_network": "export.checkpoint",
    "to_nir": "export.nir_graph",
    "Monitor": "learn.monitor",
}
__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'devsim' has no attribute {name!r}")
    home = importlib.import_module(f"devsim.{_HOMES[name]}")
    globals()[name] = getattr(home, name, home)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
