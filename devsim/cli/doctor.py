"""Check this installation by really building and running a kernel on each backend."""

from __future__ import annotations

import os
import platform
import time
import warnings
from typing import Any

from devsim.errors import DevsimError
from devsim.files import cache_folder
from devsim.runs.folder import versions

_PACKAGES = ("torch", "numba", "triton", "numpy")


def examine() -> dict[str, Any]:
    """Return versions, hardware, each backend's state, and what to do about any problem."""
    import torch

    from devsim.engine.backends import missing_build_tools

    found = versions(*_PACKAGES, "devsim")
    advice = []
    if found.pop("devsim"):
        advice.append(
            "The TCAD simulator 'devsim' is installed too, and has the same import name. "
            "Give each its own virtual environment."
        )
    # Also where no card is in sight, as on a cluster's login node.
    if found["triton"] and torch.version.cuda and (missing := missing_build_tools()):
        advice.append(f"{missing}.")
    backends = {name: _try_backend(name, "cpu") for name in ("reference", "cpu")}
    if torch.cuda.is_available():
        backends["gpu"] = _try_backend("gpu", "cuda")
    elif os.environ.get("TRITON_INTERPRET") == "1":
        backends["gpu"] = _try_backend("gpu", "cpu")
        backends["gpu"]["detail"] += " (in Triton's interpreter, not on a GPU)"
    elif torch.version.cuda or torch.version.hip:
        backends["gpu"] = {
            "ok": False,
            "detail": "torch sees no GPU. If there is one, check its driver with nvidia-smi.",
        }
    else:
        backends["gpu"] = {
            "ok": False,
            "detail": "this torch is built without CUDA. For a GPU, install a CUDA build.",
        }
    cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    return {
        "versions": found,
        "platform": platform.platform(),
        "threads": torch.get_num_threads(),
        "gpus": [
            f"{card.name} (sm_{card.major}{card.minor}, {card.total_memory / 2**30:.0f} GiB)"
            for card in cards
        ],
        "cache": str(cache_folder()),
        "backends": backends,
        "warnings": advice,
    }


def _try_backend(backend: str, device: str) -> dict[str, Any]:
    import torch

    from devsim.nn.neurons import Neurons

    def run(name: str, place: str) -> tuple[torch.Tensor, ...]:
        x = (3 * torch.rand(12, 3, 37, generator=torch.Generator().manual_seed(0))).to(place).requires_grad_()
        spikes = Neurons("ideal_lif", backend=name).to(place)(x)
        return spikes.detach().cpu(), torch.autograd.grad(spikes.sum(), x)[0].cpu()

    began = time.perf_counter()
    try:
        with warnings.catch_warnings(action="ignore"):
            results = zip(run(backend, device), run("reference", "cpu"), strict=True)
    except (DevsimError, RuntimeError) as error:
        return {"ok": False, "detail": str(error).splitlines()[0]}
    if not all(torch.allclose(ours, truth, atol=1e-5) for ours, truth in results):
        return {
            "ok": False,
            "detail": "its results differ from the reference. Use backend='reference', and report it.",
        }
    return {"ok": True, "detail": f"spikes and gradients checked in {time.perf_counter() - began:.1f} s"}
