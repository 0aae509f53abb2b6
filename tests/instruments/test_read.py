"""All files here are synthetic, laid out as various instruments write theirs."""

import json

import numpy as np
import pandas as pd
import pytest
import xlwt
from hypothesis import given
from hypothesis import strategies as st

import devsim
from devsim.instruments import sheets
from devsim.instruments.reader import read_table

T = np.arange(12) * 2e-6 - 4e-6
V = np.round(1.5 + np.sin(np.arange(12)), 3)
I = np.round(2 + np.cos(np.arange(12)), 3) * 1e-3  # noqa: E741
TVI, TV, VI = {"time": T, "voltage": V, "current": I}, {"time": T, "voltage": V}, {"voltage": V, "current": I}


def rows(pattern):
    return "".join(
        pattern.format(n=n, t=t, v=v, i=i, us=t * 1e6, mv=v * 1e3, ma=i * 1e3) + "\n"
        for n, (t, v, i) in enumerate(zip(T, V, I, strict=True))
    )


def beside(settings, pattern):
    lines = rows(pattern).splitlines()
    return "".join(f"{left}{line}\n" for left, line in zip(settings + [",,,"] * 12, lines, strict=False))


ANALYSER = (
    "SetupTitle, I/V Sweep\nTestParameter, Channel.Unit, SMU1:HR, SMU2:HR\n"
    "TestParameter, Measurement.Primary.Compliance, 0.1\nAnalysisSetup, Analysis.Setup.Vector.Graph.XAxis.Unit, V\n"
    "AnalysisSetup, Analysis.Setup.Vector.List.Datum.Unit, V, A\nDimension1, 12, 12\nDimension2, 1, 1\n"
    "DataName, V1, I1\n" + rows("DataValue, {v}, {i}")
)
SCOPE_SETTINGS = [
    "Record Length,1.2e+01,,",
    "Sample Interval,2e-06,,",
    ",,,",
    "Source,CH1,,",
    "Vertical Units,A,,",
]
LAYOUTS = {
    "units in brackets": ("Time (us),Voltage [mV],Current {mA}\n" + rows("{us},{mv},{ma}"), TVI),
    "units after a slash": ("time/µs\tEwe/V\tI/mA\n" + rows("{us}\t{v}\t{ma}"), TVI),
    "units after an underscore": ("t_us,V_mV,I_mA\n" + rows("{us},{mv},{ma}"), TVI),
    "units in capitals": ("TIME (US),VOLTAGE (MV),CURRENT (MA)\n" + rows("{us},{mv},{ma}"), TVI),
    "a multiplier": ("Voltage (V),Current (x1e-3 A)\n" + rows("{v},{ma}"), VI),
    "a row of units": ("Time,Channel A,Channel B\n(us),(V),(mA)\n\n" + rows("{us},{v},{ma}"), TVI),
    "units alone": ("Source,CH1\nSecond,Volt\n" + rows("{t},{v}"), TV),
    "names, units, remarks": ("U\tI\nV\tmA\nsample 3\tup\n" + rows("{v}\t{ma}"), VI),
    "units in the cells": ("t,V,I\n" + rows("{us} us,{mv}mV,{ma}m"), TVI),
    "units in columns": (
        "Style,Standard\nCount,12\nIndex,Reading,Unit,Math,Value,Unit,Sense\n"
        + rows("{n},{i},Amp DC,F,{v},Volt DC,2W"),
        VI,
    ),
    "decimal commas": (("Zeit (s);Spannung (V);Strom (mA)\n" + rows("{t};{v};{ma}")).replace(".", ","), TVI),
    "quoted decimal commas": ("V (V),I (mA)\n" + rows('"{v}","{ma}"').replace(".", ","), VI),
    "spaces": ("#  Time (us)   Voltage (V) Current (mA)\n" + rows("  {us}   {v} {ma} "), TVI),
    "commas above spaces": ("% t [us], v [V]\n" + rows("{us} {v}"), TV),
    "spice": ("time\tV(a)\tI(V)\n" + rows("{t}\t{v}\t{i}"), TVI),
    "fortran": ("V,I\n" + rows("{v:E},{i:E}").replace("E", "D"), VI),
    "tags": (ANALYSER, VI),
    "settings beside": (
        beside([*SCOPE_SETTINGS, "Horizontal Units,s,,"], "  {t},  {i},"),
        {"time": T, "current": I},
    ),
    "notes to the right": ("V (V),I (mA),,Area,25\n" + rows("{v},{ma},,,").replace(",,,", ",,Run,4", 1), VI),
    "start and increment": (
        '"TraceName","CH1","CH2"\n"VUnit","V","A"\n"HResolution",2e-6,2e-6\n"HOffset",-4e-6,-4e-6\n"HUnit","s","s"\n'
        '"Date","2020/01/02","2020/01/02"\n' + rows(",{v},{i}"),
        TVI,
    ),
    "start in the heading": ("CH1V,t0 =-4e-6, tInc = 2e-6\n" + rows("{v},,"), TV),
    "an interval with a unit": (
        "Time interval:,2uS\nStart time:,-4uS\nindex,CH1_Voltage(mV)\n" + rows("{n},{mv}"),
        TV,
    ),
    "a sample rate": ("#Sample rate: 500 kS/s\n#t0: -4 us\nChannel 1 (V)\n" + rows("{v}"), TV),
    "units by channel": (
        "Vertical Units,CH1:V,CH2:A\nHorizontal Units,us\nTIME,CH1,CH2\n" + rows("{us},{v},{i}"),
        TVI,
    ),
    "time stamps": (
        "Stamp,V (V)\n" + rows("2024-02-29 23:59:{n:02}.5,{v}"),
        {"time": np.arange(12.0), "voltage": V},
    ),
    "a footer": ("V (V),I (A)\n" + rows("{v},{i}") + "\nMean,0.002\nEnd of file,,,,,,\n", VI),
    "a total": ("Note,V (V),I (A)\n" + rows(",{v},{i}") + "Total,18,0.024\n", VI),
    "a column of words": ("Direction,V (V),I (A)\n" + rows("up,{v},{i}").replace("up", "down", 7), VI),
    "a table above": ("Gate,Wait\n1.5,2\n\nV (V),I (A)\n" + rows("{v},{i}"), VI),
    "a separator hint": ("sep=;\nV (V);I (A);\n" + rows("{v};{i};"), VI),
}


def written(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "data.csv").write_bytes(text.encode(encoding))
    return path


def assert_holds(table, expected):
    for role, values in expected.items():
        [column] = table.having(role)
        np.testing.assert_allclose(column.values, values, rtol=1e-9, atol=1e-18)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(tmp_path, layout):
    text, expected = LAYOUTS[layout]
    assert_holds(read_table(written(tmp_path, text)), expected)


@given(
    st.sampled_from([",", ";", "\t", " ", "|", ", "]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.lists(
        st.sampled_from(["Operator: x", "Points{0}12", "", "Range{0}5{0}V", "# 3 runs at 25 °C"]), max_size=4
    ),
    st.booleans(),
    st.booleans(),
)
def test_the_dialect_changes_nothing(tmp_path, separator, encoding, end, preamble, comma, trailing):
    body = rows(separator.join(["{us}", "{v}", "{ma}"] + [""] * trailing))
    heading = separator.join(["t(µs)", "V(V)", "I(mA)"])
    text = "\n".join([*preamble, heading, body.replace(".", ",") if comma and "," not in separator else body])
    assert_holds(read_table(written(tmp_path, text.format(separator).replace("\n", end), encoding)), TVI)


@pytest.mark.parametrize("suffix", ["xlsx", "xls"])
def test_workbooks_with_cycles_side_by_side(tmp_path, suffix):
    cells = [["Device 7"], [], ["Voltage", "Current"], ["V", "mA"]]
    cells += [
        [v, i * 1e3, *([2 * v, i * 2e3] if k < 9 else [])] for k, (v, i) in enumerate(zip(V, I, strict=True))
    ]
    path = tmp_path / f"book.{suffix}"
    if suffix == "xlsx":
        with pd.ExcelWriter(path) as book:
            pd.DataFrame([["Area", 25]]).to_excel(book, sheet_name="Notes", header=False, index=False)
            pd.DataFrame([row + [None] * (4 - len(row)) for row in cells]).to_excel(
                book, sheet_name="Data", header=False, index=False
            )
    else:
        sheet = (book := xlwt.Workbook()).add_sheet("Data")
        for r, row in enumerate(cells):
            for c, value in enumerate(row):
                sheet.write(r, c, value)
        book.save(path)
    frame = devsim.read(path)
    assert list(frame.attrs["units"].values()) == ["V", "A", "V", "A"]
    np.testing.assert_allclose(
        frame.to_numpy().T, [V, I, *(np.where(T < 13e-6, 2 * x, np.nan) for x in (V, I))]
    )
    with pytest.raises(devsim.DevsimError, match="Did you mean 'Data'"):
        devsim.read(path, sheet="data ")


def test_repeated_tables_join_and_other_tables_do_not(tmp_path):
    table = read_table(written(tmp_path, ANALYSER * 3))
    assert_holds(table, {"voltage": np.tile(V, 3), "current": np.tile(I, 3)})
    assert (table.blocks, table.current_limit) == ([12, 24], 0.1)
    text = "V (V),I (A)\n" + rows("{v},{i}") + "\nV (V),I (mA)\n1,2\n3,4\n"
    with pytest.warns(devsim.DevsimWarning) as warned:
        assert len(devsim.read(written(tmp_path, text))) == 12
    assert "Another table" in str(warned[0].message)


def test_marks_for_missing_values(tmp_path):
    text = "T (°C),R (kOhm)\n25,1\n30,9.9e37\n35,#N/A\n\n40,\n45,-∞\n50,OVERFLOW\n55,2\n"
    with pytest.warns(devsim.DevsimWarning, match="overflow marks.*line 3"):
        frame = devsim.read(written(tmp_path, text))
    np.testing.assert_allclose(frame.iloc[:, 0], np.arange(25, 60, 5) + 273.15)
    np.testing.assert_array_equal(frame.iloc[:, 1], [1e3, *[np.nan] * 5, 2e3])


def test_thousands_are_told_from_decimals_or_asked_about(tmp_path):
    assert list(devsim.read(written(tmp_path, "t;R\n0,5;1.234,5\n1,5;12.000\n")).R) == [1234.5, 12000]
    assert list(devsim.read(written(tmp_path, 't,R\n0.5,"1,234.5"\n1.5,"12,000"\n')).R) == [1234.5, 12000]
    path = written(tmp_path, "t\tR\n1\t1,234\n2\t12,000\n")
    with pytest.raises(devsim.DevsimError, match="'1,234'.*--decimal comma"):
        devsim.read(path)
    assert [devsim.read(path, decimal=mark).R[0] for mark in ("comma", "point")] == [1.234, 1234]


def test_columns_are_chosen_by_name_number_or_turn(tmp_path):
    path = written(tmp_path, rows("{us},{v},{mv}"))
    assert set(devsim.read(path).attrs["units"].values()) == {""}
    assert_holds(read_table(path, "time:us,-,voltage:mV"), TV)
    assert_holds(read_table(path, "time=1:us,current=column 2:50ohm"), {"time": T, "current": V / 50})
    path = written(tmp_path, "t (us),CH1 (mV),CH2 (mV)\n" + rows("{us},{mv},{ma}"))
    assert_holds(read_table(path, {"voltage": "ch1", "current": "CH2:1ohm"}), TVI)
    for choice, message in {
        "volts=CH1": "Did you mean 'voltage'",
        "voltage=CH9": "no column is called",
        "current=CH1": "resistor that it was read across",
        "voltage=CH1,drive=CH1": "twice",
    }.items():
        with pytest.raises(devsim.DevsimError, match=message):
            devsim.read(path, choice)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no columns of numbers"),
        ("V,I\n", "no columns of numbers"),
        ("\x00\x01\x02abc" * 99, "binary"),
        ("PK\x03\x04broken", "workbook"),
        ("V,I\n1.5,2\n2.5,3.O\n3.5,4\n4.5,5\n", r"line 3, column 2: got '3.O'"),
        ("V,I\nca. 1.5,2\n2.5,3\n3.5,4\n", "line 2, column 1: got 'ca. 1.5'"),
        ("V,I\n1,5,2,5\n2,5,3,5\n", "more numbers than the table has columns"),
        ("V,I\n1.5,2\n2.5,3\n3,5,4\n4.5,5\n", "line 4: got more numbers"),
        ("V,I\n1.5 V,2\n2.5 A,3\n", "line 3, column 1: got a value in A"),
    ],
)
def test_refusals(tmp_path, text, message):
    with pytest.raises(devsim.DevsimError, match=f"data.csv: .*{message}"):
        devsim.read(written(tmp_path, text))


def test_a_long_file_is_read_past_its_head_and_a_huge_one_refused(tmp_path, monkeypatch):
    lines = [f"{k};{k},5" for k in range(300_000)]
    lines[250_000] = "250000;---"
    path = written(tmp_path, "\n".join(["t (ms);v (V)", *lines, "End"]))
    table = read_table(path)
    assert (len(table.lines), np.nansum(table.columns[1].values)) == (300_000, 300_000**2 / 2 - 250_000.5)
    monkeypatch.setattr(sheets, "MAX_TEXT_BYTES", 1000)
    with pytest.raises(devsim.DevsimError, match="over the limit"):
        devsim.read(path)


def test_the_command_shows_the_columns_and_writes_text_as_text(cli, tmp_path):
    path = written(tmp_path, "t (us),=cmd|x (mV)\n" + rows("{us},{mv}"))
    code, out, _ = cli("read", path, "--json", "--out", "si.csv")
    found = json.loads(out)
    assert (code, found["rows"], found["columns"][1]["unit"]) == (0, 12, "V")
    assert [found["columns"][1][key] for key in ("first", "last", "min", "max")] == pytest.approx(
        [V[0], V[-1], V.min(), V.max()]
    )
    assert (tmp_path / "si.csv").read_text().startswith("t (s),'=cmd|x (V)\n")
    assert_holds(read_table(tmp_path / "si.csv"), TV)
    assert "-4 us to 18 us" in cli("read", path)[1]


@pytest.mark.parametrize(
    ("heading", "units", "first"),
    [
        ("V,I (mA)", ["V", "A"], [1.5, 2.5e-3]),
        ("t (us),v", ["s", "V"], [1.5e-6, 2.5]),
        ("t_us,V", ["s", "V"], [1.5e-6, 2.5]),
        ("x [ms],V", ["s", "V"], [1.5e-3, 2.5]),
    ],
)
def test_a_name_that_spells_a_unit_does_not_make_a_row_of_units(tmp_path, heading, units, first):
    (path := tmp_path / "short.csv").write_text(f"{heading}\n1.5,2.5\n3.5,4.5\n")
    table = devsim.read(path)
    assert table.attrs["units"] == dict(zip(heading.split(","), units, strict=True))
    assert table.iloc[0].tolist() == pytest.approx(first, abs=0)


CELLS = [
    "1",
    "-2.5",
    "+3.25E-03",
    " 4.5 ",
    ".5",
    "6.",
    "",
    " ",
    "nan",
    "NaN",
    "9.9e37",
    "inf",
    "1e-400",
    "0x10",
]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@given(
    cells=st.lists(st.lists(st.sampled_from(CELLS), min_size=2, max_size=2) | st.just([]), max_size=3),
    above=st.sampled_from([[], [""], ['"Scope" µ', "", ""]]),
    marks=st.sampled_from([",.", ";,", "\t.", "\t,"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16"]),
)
def test_the_fast_parser_agrees_with_the_general_one(tmp_path, ending, cells, above, marks, encoding):
    plain = [[f"{n}.5", f"{n}.25"] for n in range(6)]
    table = [marks[0].join(cell.replace(".", marks[1]) for cell in row) for row in plain + cells + plain]
    lines = [*above, f"Time (s){marks[0]}Voltage (V)", *table, ""]
    (path := tmp_path / "capture.csv").write_bytes(ending.join(lines).encode(encoding))

    def outcome():
        try:
            found = read_table(path)
        except devsim.DevsimError as error:
            return str(error)
        return [column.values for column in found.columns], found.lines, found.notes

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sheets, "_plain_numbers", lambda *_: None)
        general = outcome()
    np.testing.assert_equal(outcome(), general)
    if not cells and encoding != "utf-16":
        fast = sheets._plain_numbers(path, len(above) + 1, 2, *marks)
        assert fast.to_numpy().tolist() == [[n + 0.5, n + 0.25] for n in range(6)] * 2
