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


SCHEDULER = Option("The address of a Dask cluster to run on.", "ADDRESS", flag="--scheduler")


@command
def sweep(
    profile: Device,
    vary: Annotated[
        Mapping[str, Any] | None,
        Option(
            "The values of a parameter or of the drive, such as drive=2V:12V:100, R_s=1k:1M:50:log or "
            "C_m=1nF,2nF. Every combination is a point. drive_factor multiplies a drive that is not constant.",
            "NAME=VALUES",
        ),
    ] = None,
    drive: Annotated[Any, Option(f"What the source applies, unless it is varied: {DRIVES}")] = None,
    duration: Annotated[
        float | str | None,
        Option("The time to simulate at each point, in seconds or such as 1ms.", required=True),
    ] = None,
    *,
    samples: Annotated[
        int | None, Option("How many devices to draw from the spread. Every point gets the same ones.")
    ] = None,
    spread: Annotated[
        Mapping[str, float | str] | None,
        Option(
            "Standard deviations between devices, as shares of the value, beside the profile's own: V_th=5%.",
            "NAME=SHARE",
        ),
    ] = None,
    uncertainty: Annotated[
        bool, Option("Draw the samples from a fit's covariance, and not from the profile's spread.")
    ] = False,
    seed: Annotated[int, Option("The random seed of the samples.")] = 0,
    parameters: Parameters = None,
    tolerance: Tolerance = 1e-6,
    backend: Annotated[
        str, Option("cpu for the accurate solver, or gpu for fixed steps of the profile's dt.")
    ] = "cpu",
    threads: Annotated[int | None, Option("How many threads to use. By default one for each core.")] = None,
    scheduler: Annotated[str | None, SCHEDULER] = None,
) -> "pd.DataFrame":
    """Map a device's regime and frequency over a grid of values, or over its spread.

    Each point is solved as `simulate` would solve it, up to 50 million points. In Python, the values in
    `vary` may also be sequences in SI, as in `{"drive": "2V:12V:100", "C_m": [1e-9, 2e-9]}`.

    Returns:
        A DataFrame with a row for each point and sample, in SI: what was varied or drawn, the `regime`,
        `frequency`, `amplitude`, `energy_per_spike`, `spike_count`, `period`, `spikes_per_period`,
        `interval_scatter`, and a `note` on a point that is invalid, has failed or is in doubt.
        `attrs["summary"]` holds the counts and warnings, and `attrs["units"]` the units.
    """
    settings = Field.of(locals(), "sweep")
    from devsim.sweeps.grid import read_grid
    from devsim.sweeps.solve import solve_grid

    return solve_grid(read_grid(device_of(profile, settings), settings), settings)
