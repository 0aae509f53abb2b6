"""LeCroy's .trc: a descriptor, by the oscilloscope's template LECROY_2_3, and then the converter's counts."""

from __future__ import annotations

import functools
import math
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from devsim.errors import DevsimError, quote
from devsim.instruments.binary.contents import Axis, Contents, Damaged, check_size

# Each field's type and offset. "blocks" are the lengths in bytes of what the file holds, in turn.
_FIELDS = {
    "template": ("S16", 16), "is_16_bit": ("i2", 32), "blocks": ("8u4", 36), "instrument": ("S16", 76),
    "points": ("u4", 116), "first_valid": ("i4", 124), "last_valid": ("i4", 128), "sparsing": ("i4", 136),
    "segments": ("u4", 144), "gain": ("f4", 156), "offset": ("f4", 160), "interval": ("f4", 176),
    "start": ("f8", 180), "unit": ("S48", 196), "x_unit": ("S48", 244), "source": ("i2", 344),
}  # fmt: skip
_DESCRIPTOR = np.dtype(_FIELDS)  # type: ignore[call-overload]
_TRIGGERS, _COUNTS, _SECOND_COUNTS = 3, 6, 7  # among the blocks


def open_file(path: Path, stack: ExitStack) -> Contents:
    check_size(path.stat().st_size)
    data = path.read_bytes()
    at = data.index(b"WAVEDESC")
    if len(data) < at + _DESCRIPTOR.itemsize:
        raise Damaged("its descriptor is incomplete")
    order = "<" if data[at + 34] else ">"
    record = np.frombuffer(data, _DESCRIPTOR.newbyteorder(order), 1, at)[0]
    about = {key: _plain(record[key]) for key in _FIELDS}
    if not about["template"].startswith("LECROY_2"):
        raise DevsimError(f"its template is {quote(about['template'])}, not LECROY_2_3. Export it as CSV.")
    blocks, kind = about["blocks"], np.dtype(f"{order}i2" if about["is_16_bit"] else "i1")
    if len(data) < at + sum(blocks):
        raise Damaged(f"got {len(data) - at:,} of its {sum(blocks):,} bytes")
    points, segments = about["points"], max(about["segments"], 1)
    longest = at + sum(blocks) + 2  # a line's end may follow
    is_sound = blocks[_COUNTS] == points * kind.itemsize and len(data) <= longest
    is_sound &= 0 <= about["first_valid"] <= about["last_valid"] <= points and not points % segments
    if not (is_sound and about["gain"] and math.isfinite(about["gain"] + about["offset"])):
        raise Damaged("its descriptor does not fit its samples")
    counts = np.frombuffer(data, kind, points, at + sum(blocks[:_COUNTS]))
    if segments == 1:
        first = about["first_valid"]
        parts = {"": (about["start"] + first * about["interval"], counts[first : about["last_valid"] + 1])}
    else:  # a sequence: each trigger's time, and the time from it to the segment's first sample
        if blocks[_TRIGGERS] != 16 * segments:
            raise Damaged("its segments have no trigger times")
        starts = np.frombuffer(data, f"{order}f8", 2 * segments, at + sum(blocks[:_TRIGGERS]))[1::2].tolist()
        parts = {f"segment {k + 1}": (starts[k], part) for k, part in enumerate(counts.reshape(segments, -1))}

    def scaled(part: np.ndarray) -> np.ndarray:
        return about["gain"] * part.astype(float) - about["offset"]

    contents = Contents()
    contents.set("", "instrument", about["instrument"])
    name = f"C{about['source'] + 1}" if 0 <= about["source"] < 8 else "trace"
    for group, (start, part) in parts.items():
        axis = Axis(start, about["interval"], "s" if about["x_unit"] == "S" else about["x_unit"])
        contents.add(
            group, name, part.shape, kind, functools.partial(scaled, part), unit=about["unit"], axis=axis
        )
    if invalid := points - sum(len(part) for _, part in parts.values()):
        contents.notes.append(
            f"The descriptor marks {invalid:,} of the samples as invalid; they were left out."
        )
    if blocks[_SECOND_COUNTS]:
        contents.notes.append("The trace's second array, of extremes or imaginary parts, was left out.")
    if about["sparsing"] > 1:
        contents.notes.append(
            f"Only one sample in {about['sparsing']} was saved; the stated interval is taken as theirs. Check the time."
        )
    return contents


def _plain(value: Any) -> Any:
    return value.partition(b"\0")[0].decode("latin_1") if isinstance(value, bytes) else value.tolist()
