"""Each built-in profile's schematic and curve."""

from collections.abc import Iterator

import matplotlib
from matplotlib.figure import Figure

import devsim
from devsim.report.schematic import draw_schematic, schematic_size
from manual.gallery import profiles

_POINTS = 7  # as in the curves


def _schematic(profile: devsim.Profile) -> Figure:
    """Return a figure that is no larger than the schematic."""
    figure = Figure(figsize=schematic_size(profile, _POINTS))
    with matplotlib.rc_context({"font.size": _POINTS}):
        draw_schematic(figure.add_axes((0, 0, 1, 1)), profile)
    return figure


def pictures() -> Iterator[tuple[str, Figure]]:
    yield "gallery/bench", _schematic(devsim.load_profile("ideal_switch").replace(R_s="40 kohm", C_m="1 nF"))
    for profile in profiles():
        yield f"gallery/{profile.name}_schematic", _schematic(profile)
        yield f"gallery/{profile.name}", devsim.plot(profile, width="130mm")
