import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from devsim.config.yaml_file import _decode
from devsim.errors import DevsimError
from devsim.instruments import sheets

WESTERN = [
    "t (s)",
    "I (µA)",
    "T (°C)",
    "Müller",
    "Zeit/µs",
    "±5 %",
    "Größe",
    "J (A/cm²)",
    "a–b",
    "Å",
    "=" * 40,
]
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]


def lines_of(tmp_path, raw):
    (path := tmp_path / "data.csv").write_bytes(raw)
    return sheets.open_sheets(path)[0].lines


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from([*WESTERN, "R (kΩ)", "Δt", "Ток"]), min_size=2, max_size=4),
    st.sampled_from(",;\t|"),
    st.lists(st.floats(-9, 9), min_size=2, max_size=60),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([*UNICODE, "cp1252", "cp1252", "utf-8"]),
    st.sampled_from(["", "\x1a", "\0" * 300]),
)
def test_a_table_reads_as_it_was_written(tmp_path, names, separator, numbers, end, encoding, padding):
    heading = separator.join(names).encode(encoding, "replace").decode(encoding)
    lines = [heading, *(f"{k}{separator}{number:.3e}" for k, number in enumerate(numbers))]
    assert lines_of(tmp_path, (end.join(lines) + padding).encode(encoding)) == lines


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
@pytest.mark.parametrize(
    "text", ["a: 1", "C: 3 µF", "T: 25 °C\n", "by: Menü", "# coding: latin-1\nby: Müller\n"]
)
def test_short_yaml_reads_as_it_was_written(tmp_path, text, encoding):
    assert _decode(text.encode(encoding), tmp_path) == text


@pytest.mark.parametrize("encoding", UNICODE)
def test_a_file_may_be_cut_at_any_byte(tmp_path, encoding):
    raw = ("t (s),I (µA)\n" + "1,2 µA – 3 kΩ\n" * 6).encode(encoding)
    for cut in range(1, 60):
        assert lines_of(tmp_path, raw[:-cut])[0] == "t (s),I (µA)"


def test_a_byte_that_windows_leaves_undefined_spoils_nothing_else(tmp_path):
    assert lines_of(tmp_path, b"M\x81ller\nt,I (\xb5A)\n1,2\n")[1] == "t,I (µA)"


def test_binary_is_refused(tmp_path):
    raw = bytes(range(256)) * 8
    with pytest.raises(DevsimError, match="binary file"):
        lines_of(tmp_path, raw)
    with pytest.raises(DevsimError, match="not a text file"):
        _decode(raw, tmp_path)
