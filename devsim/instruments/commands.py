"""`read`: the one definition of its arguments and flags.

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
        "Which column is what, where the file does not say: time=1:ms,voltage=CH1,current=CH2:50ohm. "
        "After the colon stands the unit, or the resistor that a current was read across.",
        "ROLE=COLUMN,...",
        per_file=True,
    ),
]
Sheet = Annotated[
    str | None,
    Option("The sheet of a workbook; in a binary file, a group, or variables such as t,v.", per_file=True),
]
Decimal = Annotated[
    str | None,
    Option("The decimal mark, point or comma. Needed only for numbers such as 1,234.", per_file=True),
]
Encoding = Annotated[
    str | None,
    Option("The encoding of text that is neither Unicode nor Western: gbk or shift_jis, say.", per_file=True),
]


@command
def read(
    path: Annotated[
        str | os.PathLike[str],
        Option(
            "The file: text, Excel, .mat, .npy, .npz, HDF5, .tdms, .raw or .trc.", "FILE", positional=True
        ),
    ],
    columns: Columns = None,
    *,
    sheet: Sheet = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
) -> "pd.DataFrame":
    """Read an instrument's file as columns in SI, and tell which is taken for what.

    The format is told from the file's content. The table may hold up to 2 GB, with each quantity down a
    column. A column whose unit is unknown keeps its values as written, with a warning.

    Returns:
        A DataFrame with the file's columns in SI; missing values are NaN. In its `attrs`, `units`, `roles`
        (such as "time" or "voltage") and `basis` (the reason for both) are by column, `settings` holds the
        instrument's settings, and `notes` says what was left out.
    """
    settings = Field.of(locals(), "read")
    from devsim.instruments.reader import read_from

    return read_from(settings).frame()
