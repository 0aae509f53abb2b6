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
        "ProfileLike",
        Option(
            "The profile to start from: a built-in name or a YAML file. auto tries the built-in devices.",
            positional=True,
        ),
    ],
    data: Annotated[
        Any,
        Option("The measured files, which are fitted together.", "FILE...", positional=True, repeated=True),
    ],
    free: Annotated[
        str | Sequence[str] | None,
        Option(
            "The parameters to fit. By default all that the data bears on, except those that are set and "
            "those that have a default in the model.",
            "NAME,...",
            repeated=True,
        ),
    ] = None,
    *,
    drive: Annotated[
        Any,
        Option(
            "What the source applied, written as for simulate. Give it once for all files, or once for each, "
            "those held out last.",
            repeated=True,
            per_file=True,
        ),
    ] = None,
    window: Annotated[
        Any,
        Option(
            "The part of a trace to compare, in the file's own time, such as 70ns:200ns. Either end may be "
            "left out. Once for all files, or once for each.",
            "FROM:TO",
            repeated=True,
            per_file=True,
        ),
    ] = None,
    offset: Annotated[
        Any,
        Option(
            "What the channel shows without a signal, such as -0.2V, or 'fit'. Once for all files, or once for each.",
            "VALUE",
            repeated=True,
            per_file=True,
        ),
    ] = None,
    bandwidth: Annotated[
        Any,
        Option(
            "The channel's bandwidth, as one pole, such as 200MHz, or 'fit'. Once for all files, or once for each.",
            "VALUE",
            repeated=True,
            per_file=True,
        ),
    ] = None,
    parameters: Parameters = None,
    bounds: Annotated[
        Mapping[str, Any] | None,
        Option(
            "The limits of a free parameter, such as C_m=1pF:1nF. Either end may be left out.",
            "NAME=LOW:HIGH",
        ),
    ] = None,
    hold_out: Annotated[
        Any, Option("A measured file to predict, and not to fit.", "FILE", repeated=True)
    ] = None,
    compare: Annotated[
        Any, Option("Another profile to fit and to rank. The best is the result.", "PROFILE", repeated=True)
    ] = None,
    columns: Columns = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    measurement: Annotated[
        str | None,
        Option(
            "The kind of measurement: iv, oscillation, response, frequency, temperature or pulses. "
            "By default the columns tell.",
            "KIND",
            per_file=True,
        ),
    ] = None,
    drop_missing: Annotated[
        bool, Option("Drop the rows with an empty or NaN cell, which are otherwise an error.", per_file=True)
    ] = False,
    max_steps: Annotated[
        int, Option("The most steps of the search. It also bounds the number of starts.", unset=True)
    ] = 200,
    each: Annotated[
        bool, Option("Fit each file alone, those in folders too, and give the spread between them.")
    ] = False,
    group: Annotated[
        str | None,
        Option(
            "When each file is fitted alone: a regular expression whose first group, found in a file's name, "
            "names its device.",
            "REGEX",
        ),
    ] = None,
    processes: Annotated[
        int | None, Option("When each file is fitted alone: how many at once. By default one for each core.")
    ] = None,
    scheduler: Annotated[str | None, SCHEDULER] = None,
) -> "Fit | Any":
    """Fit a device's parameters to measurements, judge the fit, and give the fitted profile.

    The starting values may be far off. A parameter that is set counts as known, unless it is also named as
    free: then the value is its start. In Python, `data` and `hold_out` each take a file, a DataFrame, a
    mapping such as `{"file": "a.csv", "drive": "5 V", "parameters": {"R_s": "10 kohm"}}` that gives one file
    its own options, or a list of these; `bounds` maps names to `(low, high)`.

    Returns:
        A `Fit`, with the fitted `profile`, its `error` (0.03 is 3 %), the `verdict` ("good" if only noise is
        left, else "poor"), the `values` and their 95 % `intervals` in SI, the `undetermined` parameters, the
        `ranking` of the models tried, and `warnings`. The intervals assume that the model, the drive and
        what was set are right. With `each`, a `WaferFit`: `to_frame()` has a row for each file, and `spread`
        the standard deviations between devices and between cycles.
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
