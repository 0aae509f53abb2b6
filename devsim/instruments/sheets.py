"""A text file or a workbook's sheet, as rows of cells."""

from __future__ import annotations

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.csv

from devsim.errors import DevsimError, quote
from devsim.files import encoding_of
from devsim.instruments.cells import as_cell, is_number

MAX_TEXT_BYTES = 2_000_000_000
MAX_WORKBOOK_BYTES = 500_000_000  # unpacked
SEPARATORS = ("\t", ";", ",", "|", " ")
_HEAD_ROWS, _HEAD_BYTES, _MAX_COLUMNS = 3000, 4 << 20, 5000


@dataclass(frozen=True)
class Sheet:
    name: str  # "" for a text file
    head: list[list[str]]  # its first rows
    lines: list[str]  # those rows as they were written
    separator: str  # "" for a workbook
    body: Callable[[int, str], pd.DataFrame]  # (first row, decimal mark) -> all rows from there on


def open_sheets(path: Path, stated: str | None = None) -> list[Sheet]:
    """Go by the content, since instruments save text as .xls too. `stated` is the text's encoding."""
    try:
        with path.open("rb") as file:
            start, size = file.read(_HEAD_BYTES), path.stat().st_size
    except OSError as error:
        raise DevsimError(f"it cannot be read ({error.strerror}). Check the path.") from None
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x09\x04\x06\x00", b"\x09\x08")):
        return _workbook(path, size)
    if size > MAX_TEXT_BYTES:
        raise DevsimError(f"it is over the limit of {MAX_TEXT_BYTES / 1e9:g} GB. Save a shorter capture.")
    if not (encoding := encoding_of(_whole_characters(start), stated)) and stated:
        raise DevsimError(
            f"--encoding: it is no text in {quote(stated)}. Write its encoding, such as gbk, shift_jis or big5."
        )
    text = start.decode(encoding, errors="replace").rstrip("\x00\x1a") if encoding else ""
    if not encoding or len(re.findall(r"[\x00-\x08]", text[:4096])) > 8:
        raise DevsimError(
            "it is a binary file, damaged or of an unknown kind. Export it as CSV, text or xlsx."
        )
    lines = re.split(r"\r?\n|\r", text, maxsplit=_HEAD_ROWS)
    lines = lines[:-1] if len(lines) > _HEAD_ROWS or size > len(start) else lines
    separator = max(SEPARATORS, key=lambda candidate: _score(lines, candidate))
    head = [split_line(line, separator) for line in lines]
    width = max(map(len, head), default=0) + 1
    if width > _MAX_COLUMNS:
        raise DevsimError(f"a line has over {_MAX_COLUMNS:,} cells. Write each quantity down a column.")

    def body(first: int, decimal: str) -> pd.DataFrame:
        used = max(map(len, head[first:]))
        if (
            separator != " "
            and (numbers := _plain_numbers(path, first, used, separator, decimal)) is not None
        ):
            return numbers
        options = {"sep": r"\s+" if separator == " " else separator, "decimal": decimal}
        # At first no wider than the head, since each spare column costs as much as a full one.
        for columns in (used, max(width, 64)):
            with path.open(encoding=encoding, errors="replace") as file:
                for _ in range(first):
                    file.readline()
                try:
                    return _parse(file, columns, options)
                except pd.errors.ParserError as error:
                    problem = re.sub(
                        r"(?<=line )\d+|(?<=row )\d+", lambda n: str(int(n[0]) + first), str(error)
                    )
        raise DevsimError(f"{problem.partition('error: ')[2].strip() or problem}. Mend that line.")

    return [Sheet("", head, lines, separator, body)]


def _whole_characters(start: bytes) -> bytes:
    """Drop the padding or the part of a character that a head may end in, and fill its last code unit."""
    kept = start.rstrip(bytes([0, *range(0x80, 0x100)])) or start
    return kept + bytes(-len(kept) % 4)


def _plain_numbers(path: Path, first: int, columns: int, separator: str, decimal: str) -> pd.DataFrame | None:
    """Read a table of nothing but numbers in ASCII, on every core. Return None for any other."""
    names = [str(j) for j in range(columns)]
    try:
        with pyarrow.OSFile(str(path)) as file:  # given a path, Arrow would unpack by its ending
            table = pyarrow.csv.read_csv(
                file,
                pyarrow.csv.ReadOptions(skip_rows=first, column_names=names),
                pyarrow.csv.ParseOptions(delimiter=separator, quote_char=False, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pyarrow.float64()),
                    null_values=[""],
                    decimal_point=decimal,
                ),
            )
    except (pyarrow.ArrowException, OSError, UnicodeError):
        return None
    writable = (np.require(column.to_numpy(), requirements="W") for column in table.columns)
    return pd.DataFrame(dict(enumerate(writable)), copy=False)


def _parse(file: io.TextIOBase, columns: int, options: dict[str, str]) -> pd.DataFrame:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        return pd.read_csv(
            file, header=None, names=range(columns), skip_blank_lines=False, skipinitialspace=True, **options
        )


def split_line(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line
    try:
        return [
            as_cell(cell) for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        ]
    except csv.Error:
        return [line]


def _score(lines: list[str], separator: str) -> tuple[float, int]:
    """Prefer the separator that leaves most digits in rows of plain numbers, and then most such cells."""
    digits, numbers = 0.0, []
    for line in lines[:: max(1, len(lines) // 200)]:
        cells = [cell for cell in split_line(line, separator) if cell]
        found = [cell for cell in cells if is_number(cell)]
        digits += sum(map(str.isdigit, "".join(found))) * len(found) / max(len(cells), 1)
        numbers += found
    # "0,05" is not the two numbers 0 and 05.
    torn = separator == "," and any(re.fullmatch(r"0\d+(E.*)?", cell) for cell in numbers)
    torn = torn and not any("." in cell for cell in numbers)
    # Splitting at white space would close up empty cells.
    return digits * (0.7 if separator == " " else 1), 0 if torn else len(numbers)


def _workbook(path: Path, size: int) -> list[Sheet]:
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                size = sum(entry.file_size for entry in archive.infolist())
        if size > MAX_WORKBOOK_BYTES:
            raise DevsimError(f"it unpacks to over {MAX_WORKBOOK_BYTES / 1e6:g} MB. Save it as CSV.")
        with warnings.catch_warnings(), path.open("rb") as file:
            warnings.simplefilter("ignore")  # about styles and extensions, which hold no data
            options = {} if zipfile.is_zipfile(path) else {"logfile": io.StringIO()}
            frames = pd.read_excel(file, sheet_name=None, header=None, dtype=object, engine_kwargs=options)
    except DevsimError:
        raise
    except Exception as error:  # the two workbook libraries raise many kinds
        raise DevsimError(
            f"it cannot be opened as a workbook ({error}). Save it again as xlsx or CSV."
        ) from None
    return [_sheet(str(name), frame) for name, frame in frames.items()]


def _sheet(name: str, frame: pd.DataFrame) -> Sheet:
    head = [[as_cell(value) for value in row] for row in frame.head(_HEAD_ROWS).to_numpy()]

    def body(first: int, _: str) -> pd.DataFrame:
        return frame.iloc[first:].reset_index(drop=True).infer_objects()

    return Sheet(name, head, ["\t".join(row) for row in head], "", body)
