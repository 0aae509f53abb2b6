"""`simulate` and `iv`: the one definition of their arguments, flags and YAML keys.

Machinery is imported in the call, so that `devsim --help` answers at once.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

from devsim.config.field import Field
from devsim.config.options import Option, command

if TYPE_CHECKING:
    import pandas as pd

    from devsim.analysis.simulate import Simulation
    from devsim.physics.profile import Profile, ProfileLike

SET = Option(
    "Values that replace the profile's or its bench's, such as C_m=2nF. A bare number is SI.",
    "KEY=VALUE",
    flag="--set",
)
DRIVES = (
    "5V, 110uA, step:FROM:TO:TIME, ramp:FROM:TO, double_ramp:FROM:TO[:TO...], triangle:LOW:HIGH:PERIOD, "
    "pulse:LOW:HIGH:WIDTH:PERIOD, sine:OFFSET:AMPLITUDE:FREQUENCY, or a file of time and value."
)

Device = Annotated["ProfileLike", Option("A built-in profile's name, or a YAML file.", positional=True)]
Parameters = Annotated[Mapping[str, Any] | None, SET]
Tolerance = Annotated[
    float, Option("The relative error allowed in each of the solver's steps, from 1e-13 to 1e-4.", unset=True)
]


@command
def simulate(
    profile: Device,
    drive: Annotated[Any, Option(f"What the source applies: {DRIVES}")],
    duration: Annotated[float | str, Option("The time to simulate, in seconds or such as 1ms.")],
    *,
    parameters: Parameters = None,
    noise: Annotated[
        float | str | None, Option("The standard deviation of Gaussian noise on the drive, such as 10mV.")
    ] = None,
    noise_interval: Annotated[
        float | str | None, Option("How long each value of that noise is held, such as 1us.")
    ] = None,
    seed: Annotated[int, Option("The random seed of that noise.")] = 0,
    tolerance: Tolerance = 1e-9,
) -> "Simulation":
    """Simulate one device accurately: its waveforms, frequency and regime.

    The run starts at rest, and the solver adapts its steps and finds the time of each switching event.
    For a two-terminal device, the drive's unit chooses a voltage or a current source; a circuit without
    an input takes the drive 0. In Python, `profile` may also be a `Profile`, and `drive` a pair of
    arrays, `(times, values)`, in SI. Traces are thinned beyond 524,288 rows.

    Returns:
        A `Simulation`, with the `regime` ("oscillating", "latched" or "silent"), `frequency` (Hz), `amplitude`
        (peak to peak), `energy_per_spike` (J), `spike_times` (s) and `warnings`. The frequency, amplitude and
        energy are taken over the second half of the run. `to_frame()` gives the waveforms in SI.
    """
    settings = Field.of(locals(), "simulate")
    from devsim.analysis.simulate import simulate_from

    return simulate_from(device_of(profile, settings), settings)


@command
def iv(
    profile: Device,
    voltage: Annotated[
        Any, Option("The voltages to force, in order: FROM:TO:COUNT, or a list such as 0V,1V,0V.")
    ] = None,
    time: Annotated[
        Any,
        Option(
            "The duration of the whole sweep, such as 10ms, or a time for each value. The source then runs in "
            "straight lines between the values. Without it, the device settles at each."
        ),
    ] = None,
    compliance: Annotated[
        float | str | None,
        Option(
            "The limit on the quantity that is not forced, in both polarities: 1mA, or 5V for a current sweep."
        ),
    ] = None,
    *,
    current: Annotated[Any, Option("The currents to force, in order, written as the voltages are.")] = None,
    range: Annotated[
        Any, Option("Voltages or currents, as the unit says: 0V:4V:201, or 1nA:1mA:61:log.")
    ] = None,
    loop: Annotated[
        bool, Option("Also go back through the same values. The turning point is taken once.")
    ] = False,
    drive: Annotated[
        float | str | None, Option("The bench's supply, such as 5V. It sets only the load line.")
    ] = None,
    parameters: Parameters = None,
) -> "pd.DataFrame":
    """Take a device's I-V curve, as a source meter does.

    Give one of `voltage`, `current` and `range`, with at most 200,000 values; in Python, `voltage`, `current`
    and `time` may be arrays in SI. The curve is the device's own, without its bench's load and capacitor.
    A circuit has no such curve, nor has a model whose events set the voltage.

    Returns:
        A DataFrame with a row for each value, in SI. `voltage` and `current` are the device's; `source` and
        `time` are what was asked for, from which they differ at compliance. `limited` is 1 at compliance,
        and `oscillating` 1 where there is no steady state. The device's states and unknowns follow.
        In its `attrs`, `threshold` and `hold` are the voltages at which the device turns on and off, or
        None; there are also `switching_points`, `load_line` and `warnings`.
    """
    settings = Field.of(locals(), "iv")
    from devsim.analysis.iv_curve import curve_from

    return curve_from(device_of(profile, settings), settings).to_frame()


def device_of(profile: "ProfileLike", settings: Field) -> "Profile":
    """Return a call's profile, changed by its `parameters`."""
    from devsim.physics.profile import load_profile

    loaded, changes = load_profile(profile), settings.get("parameters")
    return loaded if changes.value is None else loaded.changed(changes)
