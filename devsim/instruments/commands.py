"""`read`: the one definition of its arguments, flags.

Machinery is imported in the call, so that `devsim --help` answers at once.
"""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

from devsim.config.field import Field
from devsim.config.options import Option, command

if TYPE_CHECKING:
    import pandas as pd


Columns = Annotated[
    str | Mapping[str, Any] | None,
    Option(
        "Which is what, such as time=1:ms,voltage=CH1,current=CH2:50ohm.", "ROLE=COLUMN,...", per_file=True
    ),
]
Sheet = Annotated[
    str | None,
    Option("A workbook's sheet, or a binary file's group or variables, such as t,v.", per_file=True),
]
Decimal = Annotated[
    str | None, Option("point or comma, for numbers that could be read either way.", per_file=True)
]
Encoding = Annotated[
    str | None, Option("Of text that is not Unicode or Western, such as gbk or shift_jis.", per_file=True)
]


@command
def read(
    path: Annotated[
        str | os.PathLike[str],
        Option("Text, Excel, .mat, .npy, .npz, HDF5, .tdms, .raw or .trc.", "FILE", positional=True),
    ],
    columns: Columns = None,
    *,
    sheet: Sheet = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
) -> "pd.DataFrame":
    """Read an instrument's file as columns in SI, and tell which is taken for what.

    It may be CSV, text, LabVIEW, Excel, MATLAB, NumPy, HDF5, TDMS, SPICE raw or a LeCroy trace.
    `.attrs` holds each column's "units" and "roles", the file's "settings", and "notes" on what was left out.
    `columns` says which is what where the file does not, as in "time=1:ms,current=CH2:50ohm".
    `decimal` ("point" or "comma") is needed only for numbers that could be read either way,
    and `encoding` only for text that is neither Unicode nor Western, such as "gbk" or "shift_jis".
    """
    settings = Field.of(locals(), "read")
    from devsim.instruments.reader import read_from

    return read_from(settings).frame()
