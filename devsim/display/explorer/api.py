"""`explore`: a slider for each parameter, in a notebook."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from devsim.config.field import Field
from devsim.errors import DevsimError

if TYPE_CHECKING:
    from devsim.display.explorer.widget import Explorer
    from devsim.physics.profile import ProfileLike


def explore(
    profile: ProfileLike,
    data: Any = None,
    sliders: str | Sequence[str] | Mapping[str, Any] | None = None,
    **options: Any,
) -> Explorer:
    """Tune a profile with sliders, while its curve is redrawn over a measurement. It needs the `notebook` extra.

    Args:
        profile: A `Profile`, a built-in name or a YAML file.
        data: Whatever `fit` takes. Without it, the profile's own curve is drawn.
        sliders: The parameters to offer; by default all that shape the curve. A name may be a pattern, such as
            "X1.*". A mapping gives ranges too, as in `{"R_on": "10ohm:1kohm", "V_th": None}`.
        **options: `parameters` changes the profile first. With data, the others are `fit`'s for reading it, such
            as `drive`, `window` and `columns`. Without, `drive` and `duration` choose a waveform as for `simulate`;
            or `range`, `voltage`, `current`, `loop`, `time` and `compliance` an I-V curve as for `iv`.

    Returns:
        An `Explorer`, which shows itself in a notebook. Its `profile` has the tuned values, and `fit()` fits
        from them.
    """
    try:
        import ipywidgets  # noqa: F401
    except ImportError:
        raise DevsimError(
            "explore: ipywidgets is not installed. Install devsim's 'notebook' extra."
        ) from None
    from devsim.display.explorer.widget import Explorer
    from devsim.physics.profile import load_profile

    start, settings = load_profile(profile), Field.of(options, "explore")
    chosen = _chosen(Field.of(sliders, "explore", "sliders"))
    if data is None:
        from devsim.display.explorer.alone import subject_alone

        return Explorer(subject_alone(start, settings, list(chosen)), chosen, {})
    from devsim.display.explorer.measured import OPTIONS, Measured

    settings.mapping(OPTIONS)
    if "drive" in chosen and "drive" not in start.parameters:
        raise chosen["drive"].error(
            "the drive is part of the measurement, and has no slider. Give it as drive=..."
        )
    arguments = {"data": data, **options}
    return Explorer(Measured(start, Field.of(arguments, "explore"), list(chosen)), chosen, arguments)


def _chosen(sliders: Field) -> dict[str, Field]:
    """Return each name with its range, whose value is None where there is none."""
    if isinstance(sliders.value, dict):
        return sliders.mapping()
    names = [name.strip() for item in sliders.items() for name in item.text().split(",")]
    return dict.fromkeys(names, replace(sliders, value=None))
