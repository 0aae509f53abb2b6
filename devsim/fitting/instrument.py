"""What belongs to the recording of a trace and not to the device: the part that is used, the offset, the bandwidth."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from devsim.config.field import Field
from devsim.config.units import format_quantity
from devsim.errors import DevsimError

FIT = "fit"


@dataclass(frozen=True)
class Instrument:
    """The offset and the bandwidth are those of the channel that is compared first: the voltage, if there is one."""

    window: tuple[float, float] | None = None  # in the file's own seconds
    offset: Field | None = None  # its unit is that of the channel
    bandwidth: float | None = None  # of one pole, in Hz
    fitted: tuple[str, ...] = ()  # of "offset" and "bandwidth"

    @classmethod
    def read(cls, options: Field) -> Instrument:
        given = {name: options.get(name) for name in ("offset", "bandwidth")}
        stated = {name: each for name, each in given.items() if each.value not in (None, FIT)}
        return cls(
            _read_window(options.get("window")),
            stated.get("offset"),
            stated["bandwidth"].quantity("Hz", positive=True) if "bandwidth" in stated else None,
            tuple(name for name, each in given.items() if each.value == FIT),
        )

    @property
    def is_band_limited(self) -> bool:
        return self.bandwidth is not None or "bandwidth" in self.fitted

    def rows_in_window(self, time: np.ndarray) -> np.ndarray:
        start, end = self.window or (-np.inf, np.inf)
        slack = 1e-9 * np.ptp(time)
        rows = (time >= start - slack) & (time <= end + slack)
        if rows.sum() < 4:
            first, last = (format_quantity(t, "s") for t in time[[0, -1]])
            raise DevsimError(
                f"the window holds {rows.sum()} samples. Write one within the file's time, {first} to {last}."
            )
        return rows


def _read_window(given: Field) -> tuple[float, float] | None:
    if given.value is None:
        return None
    ends = given.text().split(":") if isinstance(given.value, str) else [item.value for item in given.items()]
    if len(ends) != 2:
        raise given.wrong("FROM:TO, such as 70ns:200ns; either may be left out")
    start, end = (
        default if each in (None, "") else replace(given, value=each).quantity("s")
        for each, default in zip(ends, (-np.inf, np.inf), strict=True)
    )
    if not start < end:
        raise given.wrong("a start before the end")
    return start, end
