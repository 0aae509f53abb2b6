"""Choose the processor that an experiment trains on."""

from __future__ import annotations

import torch

from devsim.errors import DevsimError, quote
from devsim.experiment.training.process_group import local_rank


def choose_device(name: str | None) -> torch.device:
    """Return the named device, having tried it, or else a GPU if there is one."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        if device.type == "cuda" and device.index is None:
            device = torch.device("cuda", local_rank() % max(torch.cuda.device_count(), 1))
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0][:120]
        raise DevsimError(
            f"--device: {quote(name)} cannot be used ({cause}). Write cpu, or see 'devsim doctor'."
        ) from None
    return device
