"""National Instruments' TDMS, by npTDMS."""

from __future__ import annotations

import logging
import struct
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from devsim.errors import DevsimError
from devsim.instruments.binary.contents import Axis, Contents, Damaged, text_of

_LEAD_IN = 28  # bytes
_BIG_ENDIAN = 1 << 6


class _Refusal(logging.Filter):
    """npTDMS logs a warning where it drops values or leaves them unscaled, and goes on."""

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING and "decoding string" not in record.getMessage():
            raise Damaged(record.getMessage().partition(". ")[0])
        return False


def open_file(path: Path, stack: ExitStack) -> Contents:
    try:
        from nptdms import TdmsFile
    except ImportError:
        raise DevsimError(
            "npTDMS, which reads it, is not installed. Install devsim's 'tdms' extra."
        ) from None
    refusal = _Refusal()
    for name in [name for name in logging.root.manager.loggerDict if name.startswith("nptdms.")]:
        logging.getLogger(name).addFilter(refusal)
        stack.callback(logging.getLogger(name).removeFilter, refusal)
    file = stack.enter_context(path.open("rb"))  # given a path, npTDMS would trust an index file beside it
    _check_segments(file, path.stat().st_size)
    stored, contents = TdmsFile.open(file), Contents()
    for key, value in stored.properties.items():
        contents.set("", key, value)
    for group in stored.groups():
        for key, value in group.properties.items():
            contents.set(group.name, key, value)
        for channel in filter(len, group.channels()):
            unit = text_of(
                channel.properties.get("unit_string") or channel.properties.get("NI_UnitDescription")
            )
            shape, axis = (len(channel),), _axis(channel.properties)
            contents.add(
                group.name, channel.name, shape, channel.dtype, channel.read_data, unit=unit, axis=axis
            )
    return contents


def _axis(properties: dict[str, Any]) -> Axis | None:
    if not properties.get("wf_increment"):
        return None
    name, unit = text_of(properties.get("wf_xname")), text_of(properties.get("wf_xunit_string"))
    # A LabVIEW waveform's step is in seconds unless it names another axis.
    unit = unit or ("s" if name.lower() in ("", "time") else "")
    return Axis(float(properties.get("wf_start_offset", 0)), float(properties["wf_increment"]), unit, name)


def _check_segments(file: IO[bytes], size: int) -> None:
    """The segments must end where the file does: npTDMS passes over a part of one in silence."""
    at = 0
    while at < size:
        lead_in = file.read(_LEAD_IN)
        if len(lead_in) < _LEAD_IN or not lead_in.startswith(b"TDSm"):
            raise Damaged(f"no segment starts at byte {at:,}")
        length, described = struct.unpack_from(">QQ" if lead_in[4] & _BIG_ENDIAN else "<QQ", lead_in, 12)
        if described > length or at + _LEAD_IN + length > size:
            raise Damaged(f"the segment at byte {at:,} is unfinished")
        at = file.seek(at + _LEAD_IN + length)
    file.seek(0)
