"""`sweep`: the one definition of its arguments, flags and YAML keys.

Machinery is imported in the call, so that `devsim --help` answers at once.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

from devsim.analysis.commands import DRIVES, Device, Parameters, Tolerance, device_of
from devsim.config.field import Field
from devsim.config.options import Option, command

if TYPE_CHECKING:
    import pandas as pd


SCHEDULER = Option("Of a Dask cluster to run on.", "ADDRESS", flag="--scheduler")


@command
def sweep(
    profile: Device,
    vary: Annotated[
        Mapping[str, Any] | None,
        Option("Such as drive=2V:12V:100, R_s=1k:1M:50:log or C_m=1nF,2nF.", "NAME=VALUES"),
    ] = None,
    drive: Annotated[Any, Option(f"Unless it is varied: {DRIVES}")] = None,
    duration: Annotated[float | str | None, Option("Of each point, such as 1ms.", required=True)] = None,
    *,
    samples: Annotated[int | None, Option("Devices to draw from the spread, at each point.")] = None,
    spread: Annotated[
        Mapping[str, float | str] | None, Option("Such as V_th=5%, beside the profile's own.", "NAME=SHARE")
    ] = None,
    uncertainty: Annotated[
        bool, Option("Draw the samples from a fit's covariance, and not from the profile's spread.")
    ] = False,
    seed: Annotated[int, Option("Of the draws.")] = 0,
    parameters: Parameters = None,
    tolerance: Tolerance = 1e-6,
    backend: Annotated[str, Option("cpu, or gpu for fixed steps of the profile's dt.")] = "cpu",
    threads: Annotated[int | None, Option("By default one for each core.")] = None,
    scheduler: Annotated[str | None, SCHEDULER] = None,
) -> "pd.DataFrame":
    """Map a device's regime and frequency over a grid of values, or over its spread.

    There is a row, in SI, for every combination of the values in `vary`. `parameters` change the profile's.
    `vary` maps a parameter, or "drive", to values: a sequence, "2V:12V:100" or "1k:1M:50:log".
    `samples` draws that many devices at each grid point, from the profile's spread and `spread`.
    With `uncertainty` they come from a fitted profile's covariance, in place of its spread.
    `backend="gpu"` takes fixed steps. `scheduler` is the address of a Dask cluster.
    `.attrs["summary"]` holds the counts and warnings, and `.attrs["units"]` the units.
    """
    settings = Field.of(locals(), "sweep")
    from devsim.sweeps.grid import read_grid
    from devsim.sweeps.solve import solve_grid

    return solve_grid(read_grid(device_of(profile, settings), settings), settings)
