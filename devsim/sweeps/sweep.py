"""Sweep a device over a grid of values, or over its spread."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pandas as pd

from devsim.config.field import Field
from devsim.physics.profile import ProfileLike, load_profile
from devsim.sweeps.grid import TOLERANCE, read_grid
from devsim.sweeps.solve import solve_grid


def sweep(
    profile: ProfileLike,
    vary: Mapping[str, Any] | None = None,
    drive: Any = None,
    duration: float | str | None = None,
    *,
    samples: int | None = None,
    spread: Mapping[str, float | str] | None = None,
    seed: int = 0,
    tolerance: float = TOLERANCE,
    backend: str = "cpu",
    threads: int | None = None,
    scheduler: str | None = None,
) -> pd.DataFrame:
    """Simulate every combination of the values in `vary`, and return a row for each, in SI.

    `vary` maps a parameter, or "drive", to values: a sequence, "2V:12V:100" or "1k:1M:50:log".
    `samples` draws that many devices at each grid point, from the profile's spread and `spread`.
    `backend="gpu"` takes fixed steps. `scheduler` is the address of a Dask cluster.
    `.attrs["summary"]` holds the counts and warnings, and `.attrs["units"]` the units.
    """
    settings = {"vary": vary, "drive": drive, "duration": duration, "samples": samples, "spread": spread}
    settings |= {"seed": seed, "tolerance": tolerance, "backend": backend, "threads": threads}
    given = Field.of(settings | {"scheduler": scheduler}, "sweep")
    return solve_grid(read_grid(load_profile(profile), given), given)
