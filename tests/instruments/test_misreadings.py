"""Layouts that invite a wrong reading. All files here are synthetic."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import devsim
from devsim.config.units import parse_quantity
from devsim.instruments.reader import read_table, table_of
from tests.instruments.test_read import TV, TVI, VI, I, T, V, assert_holds, rows, written

pytestmark = pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")


def says(table, words):
    return any(words in note for note in table.notes)


def segment(start, unit="mA", heading="X_Value\tVoltage\tVoltage_1\tComment\n"):
    """One segment of a LabVIEW file, whose time column is empty."""
    return (
        "\t\nChannels\t2\t\t\nSamples\t12\t12\t\nDate\t2020/01/02\t2020/01/02\t\n"
        f"Y_Unit_Label\tVolts\t{unit}\t\nX_Dimension\tTime\tTime\t\nX0\t{start}\t{start}\t\nDelta_X\t2E-6\t2E-6\t\n"
        f"***End_of_Header***\t\t\t\n{heading}" + rows("\t{v}\t{ma}" if unit == "mA" else "\t{v}\t{i}")
    )


LABVIEW = "LabVIEW Measurement\t\nWriter_Version\t2\nMulti_Headings\tYes\n***End_of_Header***\t\n"
OTHER_KINDS = {
    "tagged counts": "DataName , V1 , I1\nUnits , V , A\nDimension , 12 , 12\n" + rows("DataValue , {v} , {i}"),
    "counts with any tag": "Col,V,I\nHowMany,12,12\n" + rows("Pt,{v},{i}"),
    "bare counts": "V,I\n12,12\n" + rows("{v},{i}"),
    "commented counts": '# V\tI\n# "Bias"\t"Reading"\n# 4\t3\n' + rows("{v}\t{i}"),
    "a tag after": "DataName,V,I\n" + rows("DataValue,{v},{i}") + "Analysis,2.5,0.5\nAnalysis,3.5,0.5\n",
    "tags between": "DataName,V,I\n" + rows("DataValue,{v},{i}\nStatus,0.5,0.5").partition("Status")[0]
    + "Status,0.5,0.5\n" + rows("DataValue,{v},{i}").partition("\n")[2],
}  # fmt: skip


@pytest.mark.parametrize("layout", OTHER_KINDS)
def test_rows_of_another_kind_are_not_data(tmp_path, layout):
    assert_holds(read_table(written(tmp_path, OTHER_KINDS[layout])), VI)


def test_a_rare_word_before_a_sample_does_not_lose_it(tmp_path):
    for usual in ("ok", ""):
        text = "State,V,I\n" + rows("@,{v},{i}").replace("@", usual, 5).replace("@", "limit", 1)
        assert_holds(read_table(written(tmp_path, text.replace("@", usual))), VI)


@pytest.mark.parametrize("words", [("Set value", "Reset value"), ("Sweep up", "Sweep down"), ("HRS", "LRS")])
@pytest.mark.parametrize("between", ["", "Sweep,V,I\n"])
def test_words_that_are_values_lose_no_rows(tmp_path, words, between):
    first, second = (rows(word + ",{v},{i}") for word in words)
    table = read_table(written(tmp_path, f"Sweep,V,I\nstart,0,0\n{first}{between}{second}"))
    assert_holds(table, {"voltage": [0, *V, *V]})


@pytest.mark.parametrize("separator", [",", " "])
def test_a_short_row_of_units_is_neither_shifted_nor_ignored(tmp_path, separator):
    text = "Time,Voltage,Current\nmV,mA\n" + rows("{t},{mv},{ma}")
    table = read_table(written(tmp_path, text.replace(",", separator)))
    assert not any(column.unit for column in table.columns) and says(table, "--columns")


def test_another_tag_far_down_a_long_file(tmp_path):
    text = "DataName,V,I\n" + rows("DataValue,{v},{i}") * 400
    table = read_table(written(tmp_path, text + "Dimension,12,12\n" + rows("DataValue,{v},{i}")))
    assert_holds(table, {"voltage": np.tile(V, 401)})


def test_a_resistance_that_is_named_and_not_written(tmp_path):
    heading = "DataName , V1 , I1 , R1 , I2\nUnits , V , A , ohm , A\nDimension , 12 , 12 , 12 , 12\n"
    text = heading + rows("DataValue , {v} , {i} , -{i}").replace(f"{I[3]} ,", "1.999990e+101 ,")
    table = read_table(written(tmp_path, text))
    assert [(c.name, c.role) for c in table.columns] == [
        ("V1", "voltage"),
        ("I1", "current"),
        ("I2", "current"),
    ]
    np.testing.assert_allclose([c.values for c in table.columns], [V, np.where(I[3] == I, np.nan, I), -I])
    assert says(table, "R1, which no column holds")
    ratios = "".join(f"DataValue , {v} , {i} , {v / i}\n" for v, i in zip(V, I, strict=True))
    assert not any(c.role for c in read_table(written(tmp_path, heading + ratios)).columns)


@pytest.mark.parametrize(
    "text",
    [
        "t\t\tV0\t\tI0\t\t\n" + rows("{t}\t{v}\t{i}\t"),
        "t\tV\tI\n" + rows("{t}\t\t{v}\t\t{i}"),
        "Time, us,Voltage, V,Current, mA\n" + rows("{us},{v},{ma}"),
        "time,V(a,b),I(R1)\n" + rows("{t},{v},{i}"),
        "t,V,I\n" + rows("DATA,{t},{v},{i}"),
        "t,V,I,Comment\n" + rows("{t},{v},{i}"),
        "Time,Voltage,Current\nus mV mA\n" + rows("{us},{mv},{ma}"),
        "t;V;I\n" + rows("{t}\t{v}\t{i}"),
    ],
)
def test_headings_that_line_up_in_one_way_only(tmp_path, text):
    assert_holds(read_table(written(tmp_path, text)), TVI)
    twice = read_table(written(tmp_path, f"{text}\n{text}"))
    assert_holds(twice, {"current": np.tile(I, 2)})


@pytest.mark.parametrize(
    "heading", ["V,I", "t,,V,I", "t,Vg,V,I", "t,Vg,V,I\ns,V,V,A", "Name,t,Vg,V,I\nUnits,s,V,V,A"]
)
def test_headings_that_do_not_line_up_name_nothing(tmp_path, heading):
    path = written(tmp_path, f"{heading}\n" + rows("Data," * ("Name" in heading) + "{t},{v},{i}"))
    table = read_table(path)
    assert not any(column.role or column.unit for column in table.columns) and says(table, "--columns")
    assert_holds(read_table(path, "time,voltage,current"), TVI)


MILLISECONDS = [
    "Time-ms",
    "timeMs",
    "Time【ms】",
    "Time（ms）",
    "time.ms",
    "Time_ms_1",
    "Time (ms) rel",
    "Time (in ms)",
]
MILLISECONDS += [
    "时间/毫秒",
    "時間［㎳］",
    "Ｔｉｍｅ〔ｍｓ〕",
    "t / 10^-3 s",
    "Time (10⁻³ s)",
    "TIMEMS",
    "Time: msec",
]
DOUBTFUL = [
    "Time x1e-3 (s)",
    "Time (s) x1000",
    "Time*1000",
    "Time_10ms",
    "Time/ticks",
    "Time_m",
    "timeMillis",
]


@pytest.mark.parametrize("name", MILLISECONDS)
def test_a_unit_is_found_however_it_is_attached(tmp_path, name):
    table = read_table(written(tmp_path, f"{name},Voltage-V\n" + rows("{us},{v}")))
    assert_holds(table, {"time": T * 1e3, "voltage": V})
    assert not table.notes and not any(column.basis for column in table.columns)


@pytest.mark.parametrize("heading", [*(f"{name},V" for name in DOUBTFUL), "Time x1e-3,V\ns,V"])
def test_what_may_be_a_factor_is_asked_about(tmp_path, heading):
    path = written(tmp_path, f"{heading}\n" + rows("{us},{v}"))
    for table in (read_table(path), table_of(devsim.read(path), "frame")):
        assert not table.having("time")[0].unit.known and says(table, "--columns time=1:UNIT")
    with pytest.raises(devsim.DevsimError, match="is not known. State it"):
        read_table(path, "time=1")
    assert_holds(table_of(devsim.read(path, "time=1:us"), "frame"), TV)


@pytest.mark.parametrize(
    "name", ["V_ds", "V_m", "V_min", "GV", "V1", "Smu1.V[1][1]", "Voltage A", "V @ 10 mA"]
)
def test_a_subscript_is_no_unit(tmp_path, name):
    table = read_table(written(tmp_path, f"t,{name}\n" + rows("{t},{v}")))
    assert_holds(table, TV)
    assert table.columns[1].basis == "V assumed"


def test_labview_segments_keep_their_own_start_and_units(tmp_path):
    for text in (
        segment(0) + segment(0.5) + segment(2),
        segment(0) + segment(0.5, "A") + segment(2, heading=""),
    ):
        table = read_table(written(tmp_path, LABVIEW + text))
        time = np.concatenate([start + 2e-6 * np.arange(12) for start in (0, 0.5, 2)])
        assert_holds(table, {"time": time, "voltage": np.tile(V, 3), "current": np.tile(I, 3)})
    with pytest.raises(devsim.DevsimError, match="got values in V after values in A"):
        read_table(written(tmp_path, LABVIEW + segment(0) + segment(1, "V")))


def test_a_stated_unit_beats_a_name(tmp_path):
    assert_holds(read_table(written(tmp_path, LABVIEW + segment(-4e-6))), TVI)
    assert_holds(read_table(written(tmp_path, "Voltage,Voltage_mA\n" + rows("{v},{ma}"))), VI)
    text = "Current unit: mA\nVoltage unit,mV\nCurrent,Voltage\n" + rows("{ma},{mv}")
    assert_holds(read_table(written(tmp_path, text)), VI)
    assert not read_table(written(tmp_path, LABVIEW + segment(0, "Strain"))).columns[-1].unit.known
    assert_holds(read_table(written(tmp_path, "Unit: V\nVoltage,Current\n" + rows("{v},{i}"))), VI)


def test_an_unknown_word_in_a_column_of_units_is_not_si(tmp_path):
    table = read_table(written(tmp_path, "t,Current,Unit\n" + rows("{t},{ma},LSB")))
    assert says(table, "The unit 'LSB' of 'Current' is not known")


def test_differences_of_temperature(tmp_path):
    for text in (
        "T (°C),ΔT (°C)\n25,25\n26,26\n",
        "T,Temp rise\n°C,°C\n25,25\n26,26\n",
        "T,dT\n25°C,25°C\n6°C,6°C\n",
    ):
        assert devsim.read(written(tmp_path, text)).iloc[0].tolist() == [298.15, 25]
    assert parse_quantity("50 pJ/°C", "J/K") == parse_quantity("50 pJ/degC", "J/K") == 50e-12
    assert (parse_quantity("2 °C/mW", "K/W"), parse_quantity("0.1 /°C", "1/K")) == (2000, 0.1)
    assert parse_quantity("25 °C", "K") == 298.15


@pytest.mark.parametrize(
    ("heading", "pattern"),
    [
        ("Date,Time,Fractional Seconds", "{date:%m/%d/%Y},{date:%H:%M:%S},.{date:%f}"),
        ("Date,Time,ms", "{date:%d.%m.%Y},{date:%I:%M:%S %p},{ms}"),
        ("Date,Time", "{date:%Y/%m/%d},{date:%H:%M:%S.%f}"),
        ("Seconds,Fractional Seconds", "{epoch},0.{date:%f}"),
        ("time_sec,time_usec", "{epoch},{date.microsecond}"),
        ("Day,Hour,Minute,Second", "{date.day},{date.hour},{date.minute},{date:%S.%f}"),
    ],
)
def test_time_in_several_columns_is_joined(tmp_path, heading, pattern):
    seconds = np.array([0, 0.25, 0.5, 1.125, 3.49, 200_000])
    dates = (np.datetime64("2024-04-17T23:59:59.628") + (seconds * 1000).round().astype("m8[ms]")).tolist()
    lines = [
        pattern.format(date=date, ms=date.microsecond // 1000, epoch=np.datetime64(date, "s").astype(int))
        for date in dates
    ]
    table = read_table(written(tmp_path, f"Voltage,{heading}\n" + "".join(f"1.5,{line}\n" for line in lines)))
    assert_holds(table, {"time": seconds})
    assert not table.notes


def test_times_that_are_no_parts_stay_apart(tmp_path):
    table = read_table(written(tmp_path, "Time (s),Pulse time (ms),V\n" + rows("{n},5,{v}")))
    assert [column.values[-1] for column in table.having("time")] == [11, 0.005]


@pytest.mark.parametrize(
    "text",
    ["t,V\n0,1.5\n2,1.5\n,1.5\n1,1.5\n", "Stamp,V\n10:00:00,1.5\n10:00:02,1.5\n10:00:02,1.5\n10:00:01,1.5\n"],
)
def test_time_that_runs_backwards_is_said(tmp_path, text):
    with pytest.warns(devsim.DevsimWarning, match="runs backwards, on line 5"):
        devsim.read(written(tmp_path, text))


def test_numbers_too_large_for_the_screen_get_no_unit(tmp_path):
    path = written(tmp_path, "#timebase=2000000(ps)\n,#voltbase=500000(uV)\n#size=12\n" + rows("{t},{mv}"))
    assert says(read_table(path), "too much for volts") and not read_table(path).columns[1].unit.known
    assert_holds(read_table(path, "voltage=2:mV"), TV)


@pytest.mark.parametrize(
    ("encoding", "heading"),
    [
        ("gbk", "Time（μs）,Voltage（V）"),
        ("GB2312", "时间（微秒）,电压（伏）"),
        ("shift-jis", "時間［μs］,電圧【V】"),
        ("cp932", "Time（μs）,Voltage（V）"),
        ("big5", "時間（μs）,電壓（V）"),
        ("euc-kr", "시간(μs),전압(V)"),
    ],
)
def test_a_stated_encoding(cli, tmp_path, encoding, heading):
    path = written(tmp_path, f"{heading}\n" + rows("{us},{v}"), encoding)
    frame = devsim.read(path, encoding=encoding)
    np.testing.assert_allclose(frame.to_numpy().T, [T, V], atol=1e-18)
    assert json.loads(cli("read", path, "--encoding", encoding, "--json")[1])["columns"][0]["unit"] == "s"
    assert not any(column.unit and column.unit.known for column in read_table(path).having("time"))
    for wrong in ("utf-8", "klingon", "zip"):
        with pytest.raises(devsim.DevsimError, match=f"--encoding: it is no text in '{wrong}'"):
            devsim.read(path, encoding=wrong)


def test_a_fit_and_its_report_say_what_was_assumed(cli, tmp_path):
    up = np.linspace(0, 3, 61)
    loop = [(v, v / (30e3 if v < 2 else 1500)) for v in up] + [
        (v, v / (30e3 if v < 0.7 else 1500)) for v in up[::-1]
    ]
    path = written(tmp_path, "电压,电流（mA）\n" + "".join(f"{v},{i * 1e3}\n" for v, i in loop), "gbk")
    code, out, _ = cli("fit", "vo2_switch", path, "--encoding", "gbk", "--out", "run", "--json")
    assert (
        code == 0 and "(V assumed)" in out and "(V assumed)" in (tmp_path / "run" / "report.html").read_text()
    )
    for data in (
        {"file": path, "encoding": "gbk", "columns": "voltage=1"},
        devsim.read(path, encoding="gbk"),
    ):
        fit = devsim.fit("vo2_switch", data)
        assert fit["R_off"].value == pytest.approx(30e3, rel=0.01) and "V assumed" in " ".join(fit.warnings)


SPELLINGS = [
    "{} ({})",
    "{}[{}]",
    "{}-{}",
    "{}_{}",
    "{}/{}",
    "{}（{}）",
    "{}【{}】",
    "{} in {}",
    "{} (in {})",
    "row",
]
DOUBTS = [None, None, None, None, "a name too many", "a name too few", "a factor"]


@settings(max_examples=150)
@given(
    separator=st.sampled_from([",", ";", "\t", " , ", "|", "  "]),
    tag=st.sampled_from(["", "DataValue", "Pt"]),
    spelling=st.sampled_from(SPELLINGS),
    prefixes=st.tuples(*[st.sampled_from(["", "m", "u", "µ", "n"])] * 3),
    order=st.permutations(range(3)),
    above=st.lists(
        st.sampled_from(["Device 7", "Points@12", "Range@5@V", "", "Setup@Gate@1.5@2.5"]), max_size=3
    ),
    counts=st.booleans(),
    repeats=st.sampled_from([1, 1, 2]),
    trailing=st.booleans(),
    doubt=st.sampled_from(DOUBTS),
)
def test_one_table_in_many_layouts(
    tmp_path, separator, tag, spelling, prefixes, order, above, counts, repeats, trailing, doubt
):
    scales = {"": 1, "m": 1e3, "u": 1e6, "µ": 1e6, "n": 1e9}
    names = ["Time x1e-3" if doubt == "a factor" else "Time", "Voltage", "Current"]
    columns = [
        (names[k], prefixes[k] + "sVA"[k], [f"{x * scales[prefixes[k]]:.11e}" for x in (T, V, I)[k]])
        for k in order
    ]
    headed = {"a name too many": [("Frequency", "Hz", []), *columns], "a name too few": columns[1:]}.get(
        doubt, columns
    )

    def line(lead, cells):
        return separator.join([lead] * bool(tag) + list(cells) + [""] * trailing)

    lines = [text.replace("@", separator) for text in above]
    if spelling == "row":
        lines += [line("Name", (c[0] for c in headed)), line("Units", (c[1] for c in headed))]
    else:
        lines += [line("Name", (spelling.format(*c[:2]) for c in headed))]
    lines += [line("Dimension", ["12"] * 3)] * counts
    lines += [line(tag, cells) for cells in zip(*(c[2] for c in columns), strict=True)]
    table = read_table(written(tmp_path, "\n".join(lines * repeats)))

    assert len(table.lines) == 12 * repeats
    known = [column for column in table.columns if column.unit and column.unit.known]
    for column in known:
        np.testing.assert_allclose(column.values, np.tile(TVI[column.role], repeats), rtol=1e-9, atol=1e-18)
    assert len(known) == 3 if doubt is None else len(known) < 3 and says(table, "--columns")
