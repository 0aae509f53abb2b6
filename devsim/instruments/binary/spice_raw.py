"""The raw files of ngspice and LTspice, binary or ASCII: plots one after another, each under a header of text."""

from __future__ import annotations

import functools
import itertools
import re
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from devsim.errors import quote
from devsim.instruments.binary.contents import Contents, Damaged, check_size, joined

_UNITS = {
    "time": "s", "frequency": "Hz", "voltage": "V", "current": "A", "device_current": "A", "subckt_current": "A",
    "impedance": "ohm", "res-sweep": "ohm", "admittance": "S", "temp-sweep": "°C", "temperature": "°C",
    "power": "W", "capacitance": "F", "notype": "", "param": "",
}  # fmt: skip


def open_file(path: Path, stack: ExitStack) -> Contents:
    check_size(path.stat().st_size)
    data, contents, at = path.read_bytes(), Contents(), 0
    codec = "utf_16_le" if 0 in data[:4] else "utf_8"  # LTspice writes the first
    marks = [mark.encode(codec) for mark in ("\nBinary:\n", "\nBinary:\r\n", "\nValues:", "\rValues:")]
    header_end = re.compile(b"|".join(map(re.escape, marks)))
    titles: Counter[str] = Counter()
    while at < len(data):
        if (end := header_end.search(data, at)) is None:
            raise Damaged(f"the last {len(data) - at:,} bytes belong to no plot")
        header, variables = _header(data[at : end.start()].decode(codec, "replace"))
        is_ltspice = codec != "utf_8" or "ltspice" in header.get("Command", "").lower()
        flags, rows = header["Flags"].lower().split(), int(header["No. Points"])
        if end[0] in marks[:2]:
            columns, at = _binary(data, end.end(), rows, len(variables), flags, is_ltspice)
        else:
            at = data.find("Title:".encode(codec), end.end()) % (len(data) + 1)  # or the end
            columns = _ascii(data[end.end() : at].decode(codec), rows, len(variables), "complex" in flags)
        if is_ltspice and variables[0][1] == "time":  # the sign marks points for its compression
            columns[0] = np.abs(columns[0]) + float(header.get("Offset", 0))
        titles[title := header["Plotname"]] += 1
        plot = title if titles[title] == 1 else f"{title} {titles[title]}"
        _add_plot(contents, plot, variables, columns, "stepped" in flags)
        for key, value in header.items():
            contents.set(plot, key, value)
    return contents


def _header(text: str) -> tuple[dict[str, str], list[list[str]]]:
    """Return the header's entries, and each variable's name, type and options."""
    above, _, listed = re.sub(r"\r\n?", "\n", text.lstrip("\ufeff")).partition("\nVariables:")
    header = {
        key.strip(): value.strip() for key, _, value in (line.partition(":") for line in above.split("\n"))
    }
    for key in ("Title", "Plotname", "Flags", "No. Variables", "No. Points"):
        if key not in header:
            raise Damaged(f"a plot's header has no {quote(key)}")
    lines = [line.strip() for line in listed.strip().split("\n")]
    variables = [re.split(r"\s*\t\s*" if line.count("\t") > 1 else r"\s+", line)[1:] for line in lines]
    if len(variables) != int(header["No. Variables"]) or min(map(len, variables)) < 2:
        raise Damaged("a plot's list of variables is incomplete")
    return header, [[name, *" ".join(rest).split()] for name, *rest in variables]


def _binary(
    data: bytes, at: int, rows: int, width: int, flags: list[str], is_ltspice: bool
) -> tuple[list[np.ndarray], int]:
    """Return the columns, and where the next plot starts."""
    first = np.dtype("<c16" if "complex" in flags else "<f8")
    is_single = is_ltspice and not {"complex", "double"} & set(flags)
    kinds = [first, *[np.dtype("<f4") if is_single else first] * (width - 1)]
    starts = list(itertools.accumulate((rows * kind.itemsize for kind in kinds), initial=at))
    if not at <= starts[-1] <= len(data):
        raise Damaged(f"got {len(data) - at:,} of the {starts[-1] - at:,} bytes of {rows:,} points")
    if "fastaccess" in flags:  # column by column
        return [
            np.frombuffer(data, kind, rows, start) for kind, start in zip(kinds, starts, strict=False)
        ], starts[-1]
    points = np.frombuffer(data, [(str(j), kind) for j, kind in enumerate(kinds)], rows, at)
    return [points[str(j)] for j in range(width)], starts[-1]


def _ascii(text: str, rows: int, width: int, is_complex: bool) -> list[np.ndarray]:
    cells, each = text.replace(",", " ").split(), 1 + width * (1 + is_complex)
    if len(cells) != rows * each or (rows and not text[-1].isspace()):
        raise Damaged(f"the values are not those of {rows:,} whole points")
    points = np.array(cells, float).reshape(rows, each)
    if (np.diff(points[:, 0]) != 1).any():
        raise Damaged("the points are not numbered in turn")
    return list((points[:, 1::2] + 1j * points[:, 2::2] if is_complex else points[:, 1:]).T)


def _add_plot(
    contents: Contents, plot: str, variables: list[list[str]], columns: list[np.ndarray], is_stepped: bool
) -> None:
    axis = columns[0].real
    # Each of LTspice's steps starts the axis anew.
    starts = np.flatnonzero(axis == axis[:1]).tolist() if is_stepped else [0]
    steps = list(itertools.pairwise([*starts, len(axis)]))
    for step, (start, stop) in enumerate(steps, 1):
        group = joined(plot, f"step {step}" * (len(steps) > 1))
        for j, ((name, kind, *options), column) in enumerate(zip(variables, columns, strict=True)):
            # ngspice pads a shorter vector with zeros, and leaves the axis's imaginary part unset.
            length = next((int(o[5:]) for o in options if re.fullmatch(r"dims=\d+", o)), None)
            values = (axis if j == 0 and kind == "frequency" else column)[start:stop][:length]
            unit = _UNITS.get(kind, kind)
            unit += "/√Hz" * ("spectral density" in plot.lower() and unit in ("V", "A"))
            contents.add(
                group, name, values.shape, values.dtype, functools.partial(np.asarray, values), unit=unit
            )
