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

SET = Option("Such as C_m=2nF.", "KEY=VALUE", flag="--set")
DRIVES = (
    "5V, step:FROM:TO:TIME, ramp:FROM:TO, double_ramp:FROM:TO[:TO...], triangle:LOW:HIGH:PERIOD, "
    "pulse:LOW:HIGH:WIDTH:PERIOD, sine:OFFSET:AMPLITUDE:FREQUENCY, or a file of time and value."
)

Device = Annotated["ProfileLike", Option("A built-in profile, or a YAML file.", positional=True)]
Parameters = Annotated[Mapping[str, Any] | None, SET]
Tolerance = Annotated[float, Option("Relative error of each step.", unset=True)]


@command
def simulate(
    profile: Device,
    drive: Annotated[Any, Option(DRIVES)],
    duration: Annotated[float | str, Option("Such as 1ms.")],
    *,
    parameters: Parameters = None,
    noise: Annotated[float | str | None, Option("Standard deviation of noise on the drive.")] = None,
    noise_interval: Annotated[float | str | None, Option("How long each noise value is held.")] = None,
    seed: Annotated[int, Option("Of the noise.")] = 0,
    tolerance: Tolerance = 1e-9,
) -> "Simulation":
    """Simulate one device accurately: its waveforms, frequency and regime.

    It is integrated from rest, with adaptive steps and located events. `parameters` change the profile's.
    `drive` is a constant, a form such as "pulse:0V:5V:1us:10us", a CSV file, or (times, values).
    For a device, its unit chooses a voltage or a current source. A circuit without an input takes 0.
    `noise` is the standard deviation of Gaussian noise on the drive, drawn anew from `seed` every
    `noise_interval`. `tolerance` is each step's error, relative to the state.
    """
    settings = Field.of(locals(), "simulate")
    from devsim.analysis.simulate import simulate_from

    return simulate_from(device_of(profile, settings), settings)


@command
def iv(
    profile: Device,
    voltage: Annotated[Any, Option("Voltages to take in order: a range, or a list such as 0V,1V,0V.")] = None,
    time: Annotated[Any, Option("The whole sweep's duration, or a time for each value.")] = None,
    compliance: Annotated[float | str | None, Option("Such as 1mA, or 5V for a sweep of current.")] = None,
    *,
    current: Annotated[Any, Option("Currents to take in order.")] = None,
    range: Annotated[Any, Option("In volts or amperes, such as 0V:4V:201 or 1nA:1mA:61:log.")] = None,
    loop: Annotated[bool, Option("Go back through the same values.")] = False,
    drive: Annotated[float | str | None, Option("Of the bench, for its load line. Such as 5V.")] = None,
    parameters: Parameters = None,
) -> "pd.DataFrame":
    """Take a device's I-V curve, as a source meter does.

    Give one of `voltage`, `current` and `range`. The device settles at each value in turn; with `time`, it
    follows straight lines between them instead. `compliance` limits the quantity that is not forced.
    The curve is the device's own: the bench's parts only set the load line, at `drive`.

    The table has a row for each value, in SI: the device's `voltage` and `current`, the `source` value, the flags
    `limited` and `oscillating`, and the states. Its `attrs` hold `threshold` and `hold`, in volts or None.
    """
    settings = Field.of(locals(), "iv")
    from devsim.analysis.iv_curve import curve_from

    return curve_from(device_of(profile, settings), settings).to_frame()


def device_of(profile: "ProfileLike", settings: Field) -> "Profile":
    """Return a call's profile, changed by its `parameters`."""
    from devsim.physics.profile import load_profile

    loaded, changes = load_profile(profile), settings.get("parameters")
    return loaded if changes.value is None else loaded.changed(changes)
