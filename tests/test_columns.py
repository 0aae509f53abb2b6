"""A simulation's tables are written without pandas, and hold the same values of the same types."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from devsim import DevsimError
from devsim.runs.folder import RunFolder


@given(
    st.lists(st.tuples(st.floats(), st.floats(), st.booleans(), st.integers(-9, 9).map(float))),
    st.integers(2, 4),
)
def test_columns_read_back_as_those_that_pandas_writes(tmp_path, rows, width):
    table = pd.DataFrame(rows, columns=["time", "nan", "Δ", "whole"]).iloc[:, :width]
    table = table if rows else table.astype(float)
    folder = RunFolder(tmp_path)
    folder.write_table("pandas.csv", table)
    folder.write_columns("ours.csv", {name: table[name].to_numpy() for name in table})
    read = [pd.read_csv(tmp_path / name, engine="pyarrow") for name in ("ours.csv", "pandas.csv")]
    pd.testing.assert_frame_equal(*read, check_exact=True)
    for name, values in folder.read_columns("ours.csv", list(table)[:2]).items():
        np.testing.assert_array_equal(values, table[name].to_numpy(float))


def test_a_long_table_keeps_every_row(tmp_path):
    columns = {"a": np.arange(120_001.0), "b": -np.arange(120_001.0)}
    RunFolder(tmp_path).write_columns("long.csv", columns)
    np.testing.assert_equal(RunFolder(tmp_path).read_columns("long.csv", ["b", "a"]), columns)


@pytest.mark.parametrize("text", ["", "a,b\n1,2\n3", "a,b\n1,x\n", "a,c\n1,2\n"])
def test_a_damaged_table_is_named(tmp_path, text):
    (tmp_path / "trace.csv").write_text(text)
    with pytest.raises(DevsimError, match="trace.csv: cannot be read"):
        RunFolder(tmp_path).read_columns("trace.csv", ["a", "b"])
