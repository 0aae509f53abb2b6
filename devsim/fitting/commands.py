"""`fit`: the one definition of its arguments, flags and YAML keys.

Machinery is imported in the call, so that `devsim --help` answers at once.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from devsim.analysis.commands import Parameters
from devsim.config.field import Field
from devsim.config.options import Option, command
from devsim.instruments.commands import Columns, Decimal, Encoding, Sheet
from devsim.sweeps.commands import SCHEDULER

if TYPE_CHECKING:
    from devsim.fitting.result import Fit
    from devsim.physics.profile import ProfileLike


@command
def fit(
    profile: Annotated[
        "ProfileLike", Option("A built-in profile or a YAML file to start from, or auto.", positional=True)
    ],
    data: Annotated[Any, Option("Measurements, fitted jointly.", "FILE...", positional=True, repeated=True)],
    free: Annotated[
        str | Sequence[str] | None,
        Option("By default all that the data bears on and that are not set.", "NAME,...", repeated=True),
    ] = None,
    *,
    drive: Annotated[
        Any,
        Option(
            "As for simulate. Once for all files, or once for each, those held out last.",
            repeated=True,
            per_file=True,
        ),
    ] = None,
    window: Annotated[
        Any,
        Option("The part of a trace to use; given as --drive is.", "FROM:TO", repeated=True, per_file=True),
    ] = None,
    offset: Annotated[
        Any,
        Option("Of the recording, or 'fit'; given as --drive is.", "VALUE", repeated=True, per_file=True),
    ] = None,
    bandwidth: Annotated[
        Any,
        Option("Of the recording, or 'fit'; given as --drive is.", "VALUE", repeated=True, per_file=True),
    ] = None,
    parameters: Parameters = None,
    bounds: Annotated[Mapping[str, Any] | None, Option("Such as C_m=1pF:1nF.", "NAME=LOW:HIGH")] = None,
    hold_out: Annotated[Any, Option("To predict, and not to fit.", "FILE", repeated=True)] = None,
    compare: Annotated[
        Any, Option("Another profile, to fit as well and rank.", "PROFILE", repeated=True)
    ] = None,
    columns: Columns = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    measurement: Annotated[
        str | None,
        Option("Its kind, such as iv or response. By default the columns tell.", "KIND", per_file=True),
    ] = None,
    drop_missing: Annotated[bool, Option("Drop rows with empty or NaN cells.", per_file=True)] = False,
    max_steps: Annotated[int, Option("Of the search.", unset=True)] = 200,
    each: Annotated[bool, Option("Fit each file of a folder alone, and give their spread.")] = False,
    group: Annotated[
        str | None, Option("With --each: its first capture in a file's name names the device.", "REGEX")
    ] = None,
    processes: Annotated[int | None, Option("With --each. By default one for each core.")] = None,
    scheduler: Annotated[str | None, SCHEDULER] = None,
) -> "Fit | Any":
    """Fit a device's parameters to measurements, judge the fit, and give the fitted profile.

    `data` is a file, a DataFrame, a mapping with a "file" and its own options, or a list of these.
    `free` names the parameters to fit; by default all that the data bears on, except those that have a
    default in the model or are set in `parameters`. `bounds` maps names to (low, high).
    `hold_out` is data like `data`, which is predicted and not fitted.
    `profile` may be "auto", which tries the built-in devices; `compare` names further profiles. The best is returned.
    `columns`, `sheet`, `decimal` and `encoding` are those of `read`.
    `measurement` names the data's kind, such as "iv".
    With `each`, every file is fitted alone, `data` may name folders, and a `WaferFit` is returned. The first capture
    of `group` in a file's name names its device. `scheduler` is the address of a Dask cluster.
    """
    settings = Field.of(locals(), "fit")
    from devsim.fitting.ranking import AUTO, best_fit
    from devsim.fitting.wafer.files import asks_for_each, read_files
    from devsim.physics.profile import load_profile

    first = None if profile == AUTO else load_profile(profile)
    if asks_for_each(settings):
        from devsim.fitting.wafer.each import fit_each

        return fit_each(settings, read_files(settings), first)
    return best_fit(settings, first)
