"""Binary files, on small synthetic ones that are written here."""

import pickle
import shutil
import struct
import subprocess
import sys
import zlib

import h5py
import nptdms
import numpy as np
import pytest
from scipy.io import savemat

import devsim
from devsim import DevsimError, DevsimWarning
from devsim.instruments.binary import contents
from devsim.instruments.reader import read_table

ROWS = 40
TIME = 1e-3 + 2e-6 * np.arange(ROWS)
COUNTS = np.round(100 * np.sin(np.arange(ROWS) / 3)).astype(int)
VOLTS = COUNTS / 64 + 0.5  # exact in single precision
AMPS = VOLTS / 1024


def mat(path, **options):
    savemat(path, {"time": TIME, "voltage": VOLTS[:, None], "operator": "nobody"}, appendmat=False, **options)


def mat_73(path, fill=None):
    with h5py.File(path, "w", userblock_size=512) as file:
        if fill:
            fill(file)
        else:
            file["time"], file["voltage"] = TIME[None], VOLTS[:, None]
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def npy(path):
    with path.open("wb") as file:
        np.save(file, np.rec.fromarrays([TIME * 1e3, VOLTS], names="time_ms,voltage"))


def npz(path):
    with path.open("wb") as file:
        np.savez_compressed(file, voltage=VOLTS, t=TIME)


def hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("run/a", data=VOLTS * 1e3, compression="gzip").attrs["units"] = "mV"
        file.create_dataset("run/b", data=TIME * 1e6).attrs["Unit"] = np.bytes_("us")


def tdms(path, **properties):
    about = {"unit_string": "Volts", "wf_increment": 2e-6, "wf_start_offset": 1e-3} | properties
    with nptdms.TdmsWriter(str(path)) as writer:
        for half in np.split(VOLTS, 2):
            writer.write_segment([nptdms.ChannelObject("run", "probe", half, about)])


def raw_header(rows, flags="real", mark="Binary", extra="", plot="Transient Analysis"):
    return (
        f"Title: synthetic\nDate: today\nPlotname: {plot}\nFlags: {flags}\nNo. Variables: 2\nNo. Points: {rows}\n"
        f"{extra}Variables:\n\t0\ttime\ttime\n\t1\tV(m)\tvoltage\n{mark}:\n"
    )


def ngspice(path):
    path.write_bytes(raw_header(ROWS).encode() + np.column_stack([TIME, VOLTS]).tobytes())


def ascii_raw(path, codec="utf_8", newline="\n"):
    points = "".join(f"{k}\t{t:.15e}\n\t{v:.15e}\n" for k, (t, v) in enumerate(zip(TIME, VOLTS, strict=True)))
    path.write_bytes((raw_header(ROWS, mark="Values") + points).replace("\n", newline).encode(codec))


def ltspice(path, flags="real forward", steps=1):
    time = np.tile((TIME - 1e-3) * np.where(np.arange(ROWS) % 3, 1, -1), steps)
    volts = np.concatenate([VOLTS * (k + 1) for k in range(steps)]).astype(
        "f8" if "double" in flags else "f4"
    )
    data = (
        time.tobytes() + volts.tobytes()
        if "fastaccess" in flags
        else np.rec.fromarrays([time, volts]).tobytes()
    )
    extra = "Offset: 1.0e-003\nCommand: Linear Technology Corporation LTspice XVII\n"
    path.write_bytes(raw_header(len(time), flags, extra=extra).encode("utf_16_le") + data)


def trc(path, order="<", kind="i2", starts=()):
    counts = np.tile(COUNTS, len(starts) or 1).astype(order + kind)
    triggers = np.array([[k, start] for k, start in enumerate(starts)], order + "f8").tobytes()
    descriptor = bytearray(346)
    for offset, code, *values in [
        (0, "16s16shh", b"WAVEDESC", b"LECROY_2_3", kind == "i2", order == "<"),
        (36, "7i", 346, 4, 0, len(triggers), 0, 0, counts.nbytes),
        (116, "8i", len(counts), len(counts), 0, len(counts) - 1, 0, 1, 0, len(starts) or 1),
        (156, "ff", 1 / 64, -0.5),
        (176, "fdd48s48s", 2e-6, 1e-3, 0, b"V", b"S"),
    ]:
        struct.pack_into(order + code, descriptor, offset, *values)
    body = descriptor + b"note" + triggers + counts.tobytes()
    path.write_bytes(b"#9%09d" % len(body) + body)


WRITERS = {
    "v4.mat": lambda path: mat(path, format="4"),
    "v5.mat": mat,
    "v7.mat": lambda path: mat(path, do_compression=True),
    "v73.mat": mat_73,
    "a.npy": npy,
    "a.npz": npz,
    "a.h5": hdf5,
    "a.tdms": tdms,
    "ngspice.raw": ngspice,
    "ascii.raw": ascii_raw,
    "windows_ascii.raw": lambda path: ascii_raw(path, "utf_16_le", "\r\n"),
    "edited_ascii.raw": lambda path: ascii_raw(path, "utf_8_sig", "\r"),
    "ltspice.raw": ltspice,
    "double.raw": lambda path: ltspice(path, "real forward double"),
    "fast.raw": lambda path: ltspice(path, "real forward fastaccess"),
    "a.trc": trc,
    "big_endian.trc": lambda path: trc(path, ">"),
    "bytes.trc": lambda path: trc(path, kind="i1"),
}


@pytest.fixture(params=WRITERS)
def capture(request, tmp_path):
    WRITERS[request.param](path := tmp_path / request.param)
    return path


def by_role(path, **options):
    return {column.role: column.values for column in read_table(path, **options).columns}


def described(path, **options):
    return [(column.name, column.role, column.unit_name) for column in read_table(path, **options).columns]


def test_every_format_reads_to_the_same_values_and_roles(capture):
    # Version 4 has no signature, and goes by its ending.
    found = by_role(capture if capture.name == "v4.mat" else capture.rename(capture.with_suffix(".dat")))
    assert set(found) == {"time", "voltage"}
    np.testing.assert_allclose(found["time"], TIME, rtol=1e-8)
    np.testing.assert_allclose(found["voltage"], VOLTS, rtol=1e-12)


def test_every_format_is_a_drive(capture):
    from devsim.config.field import Field
    from devsim.solver.drive import read_drive, waveform

    drive = read_drive(Field(str(capture), "drive"), "V", 1e-4)
    np.testing.assert_allclose(drive.segments, waveform(TIME, VOLTS).segments, rtol=1e-6)


def test_a_truncated_file_is_refused(capture):
    whole = capture.read_bytes()
    for length in [*np.random.default_rng(0).integers(1, len(whole), 25), len(whole) - 1, len(whole) - 8]:
        capture.write_bytes(whole[:length])
        try:
            read_table(capture)
        except DevsimError as error:
            assert length < 600 or "damaged" in str(error), length
        else:  # between two variables or segments, what is left is a whole file
            is_between = (
                capture.suffix == ".mat" and length % 8 == 0 and len(read_table(capture).lines) == ROWS
            )
            assert is_between or whole[length:].startswith(b"TDSm"), length


def test_a_damaged_file_is_refused_or_keeps_its_rows(capture):
    whole, rng, refused = capture.read_bytes(), np.random.default_rng(1), 0
    for _ in range(60):
        damaged, at = bytearray(whole), int(len(whole) * rng.random() ** 2)
        damaged[at : at + 4] = rng.bytes(len(whole[at : at + 4]))
        capture.write_bytes(damaged)
        try:
            table = read_table(capture)
        except DevsimError:
            refused += 1
        else:
            assert len(table.lines) == ROWS or table.notes, at
    assert refused


def test_the_limit_is_on_what_a_file_unpacks_to(capture, monkeypatch):
    monkeypatch.setattr(contents, "MAX_BYTES", 8 * ROWS - 1)
    with pytest.raises(DevsimError, match="it unpacks to"):
        read_table(capture)


def test_a_huge_array_is_refused_before_it_is_unpacked(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("v", (10**12,), "i1", chunks=(1000,))
    packed = zlib.compress(struct.pack("<II", 14, 4_000_000_000))
    header = b"MATLAB 5.0 MAT-file".ljust(124) + b"\x00\x01IM"
    (tmp_path / "a.mat").write_bytes(header + struct.pack("<II", 15, len(packed)) + packed)
    for name in ("a.h5", "a.mat"):
        with pytest.raises(DevsimError, match="over the limit of 2 GB"):
            read_table(tmp_path / name)


def test_objects_are_never_unpickled(tmp_path, monkeypatch):
    objects = np.array([{"v": 1}, None])
    np.save(tmp_path / "a.npy", objects)
    np.savez(tmp_path / "a.npz", about=objects, v=VOLTS)
    monkeypatch.setattr(pickle, "load", lambda *_, **__: pytest.fail("unpickled"))
    with pytest.raises(DevsimError, match="Python objects"):
        devsim.read(tmp_path / "a.npy")
    with pytest.warns(DevsimWarning, match="Left out.*'about'"):
        assert list(devsim.read(tmp_path / "a.npz")) == ["v"]


def test_a_changed_value_fails_the_archives_checksum(tmp_path):
    np.savez(path := tmp_path / "a.npz", v=VOLTS)
    path.write_bytes(path.read_bytes().replace(VOLTS[5].tobytes(), bytes(8)))
    with pytest.raises(DevsimError, match="damaged.*CRC"):
        read_table(path)


def test_a_matrix_runs_down_its_longer_side_and_says_nothing_by_its_name(tmp_path):
    savemat(path := tmp_path / "a.mat", {"IV": np.array([VOLTS, AMPS])})
    assert described(path) == [("IV 1", "", ""), ("IV 2", "", "")]
    assert "2 rows of 'IV'" in read_table(path).notes[0]
    np.testing.assert_allclose(by_role(path, columns="voltage,current:mA")["current"], AMPS / 1e3)


def test_cycles_in_a_matrix_run_along_their_vector(tmp_path):
    np.savez(path := tmp_path / "a.npz", V=VOLTS, I_mA=np.outer(np.arange(50), AMPS))
    table = read_table(path)
    assert [column.role for column in table.columns] == ["voltage"] + ["current"] * 50
    np.testing.assert_allclose(table.columns[3].values, 2e-3 * AMPS)


def test_tables_of_like_length_are_listed_and_chosen(tmp_path):
    stored = {
        "set": {"V": VOLTS, "I": AMPS},
        "reset": {"V": -VOLTS[:30], "I": AMPS[:30]},
        "gains": [1.0, 2.0],
    }
    savemat(path := tmp_path / "a.mat", stored)
    with pytest.raises(DevsimError, match=r"'set' \(40 rows\), 'reset' \(30 rows\).*--sheet"):
        read_table(path)
    np.testing.assert_array_equal(by_role(path, sheet="reset")["voltage"], -VOLTS[:30])
    assert described(path, sheet="set.I, set/V") == [("I", "current", "A"), ("V", "voltage", "V")]
    with pytest.raises(DevsimError, match="differ in length"):
        read_table(path, sheet="set/V,reset/I")
    with pytest.raises(DevsimError, match="got 'sett'. Write one of 'set'"):
        read_table(path, sheet="sett")


def test_settings_give_the_time_and_the_units(tmp_path):
    channel = {"Data": AMPS * 1e3, "XInc": 2e-6, "XOrg": 1e-3, "YUnits": "mA"}
    savemat(path := tmp_path / "a.mat", {"one": channel, "two": channel | {"XInc": 1.0, "YUnits": "V"}})
    found = by_role(path, sheet="one")
    np.testing.assert_allclose([found["time"], found["current"]], [TIME, AMPS])
    assert described(path, sheet="one,two") == [("one/Data", "current", "A"), ("two/Data", "voltage", "V")]
    np.savez(path := tmp_path / "a.npz", v=VOLTS * 1e3, i=AMPS * 1e6, voltage_unit="mV", i_unit="uA", fs=5e5)
    found = by_role(path)
    np.testing.assert_allclose(
        [found["time"], found["voltage"], found["current"]], [TIME - 1e-3, VOLTS, AMPS]
    )


def test_a_bare_step_is_in_the_stated_unit_of_time_or_else_is_said_to_be_assumed(tmp_path):
    np.savez(path := tmp_path / "a.npz", v=VOLTS, dt=2e-3, t0=1, time_unit="ms")
    time, _ = read_table(path).columns
    np.testing.assert_allclose(time.values, TIME)
    assert "assumed" not in time.basis
    np.savez(path, v=VOLTS, dt=2e-3)
    assert "s assumed" in read_table(path).columns[0].basis


def test_arrays_of_structs(tmp_path):
    rows = np.array(list(zip(VOLTS, AMPS, strict=True)), [("V", object), ("I", object)])
    cycles = np.array([(VOLTS,), (-VOLTS,)], [("V", object)])
    savemat(path := tmp_path / "a.mat", {"rows": rows, "cycles": cycles})
    np.testing.assert_array_equal(by_role(path, sheet="rows")["current"], AMPS)
    np.testing.assert_array_equal(by_role(path, sheet="cycles/2")["voltage"], -VOLTS)


def test_structs_cells_and_text_of_version_7_3(tmp_path):
    def fill(file):
        file["#refs#/a"], file["#refs#/b"] = VOLTS[None], -VOLTS[None]
        file["cycles/V"] = np.array([[file["#refs#/a"].ref], [file["#refs#/b"].ref]], h5py.ref_dtype)
        file["run/current"], file["run/dt"] = AMPS[None] * 1e6, [[2e-6]]
        file["run/unit"] = np.array([[ord(letter)] for letter in "µA"], "u2")
        file["run/unit"].attrs["MATLAB_class"] = np.bytes_("char")

    mat_73(path := tmp_path / "a.mat", fill)
    np.testing.assert_array_equal(by_role(path, sheet="cycles/2")["voltage"], -VOLTS)
    found = by_role(path, sheet="run")
    np.testing.assert_allclose([found["time"], found["current"]], [TIME - 1e-3, AMPS])


def test_hdf5_attributes(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["scope/Channel 1Data"] = COUNTS.astype("i2")
        file["scope"].attrs.update(
            XInc=2e-6, XOrg=1e-3, XUnits="Second", YInc=1 / 64, YOrg=0.5, YUnits="Volt"
        )
        file["matrix"] = np.column_stack([TIME * 1e3, VOLTS])
        file["matrix"].attrs.update(columns=["t", "probe"], units=["ms", "V"])
        file["records"] = np.rec.fromarrays([TIME, VOLTS * 1e3], names="Time (s),U (mV)")
        file["elsewhere"] = h5py.ExternalLink("other.h5", "/")
    for sheet in ("scope", "matrix", "records"):
        found = by_role(path, sheet=sheet)
        np.testing.assert_allclose([found["time"], found["voltage"]], [TIME, VOLTS])


def test_hdf5_values_that_are_not_in_the_file_are_refused(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("begun", (100,), "f8", chunks=(10,))[:50] = 1
        file.create_dataset("outside", (100,), "f8", external=[(str(tmp_path / "b"), 0, 800)])
    with pytest.raises(DevsimError, match="never written"):
        read_table(path, sheet="begun")
    with pytest.raises(DevsimError, match="in other files"):
        read_table(path, sheet="outside")


def test_a_tdms_axis_need_not_be_time(tmp_path):
    tdms(path := tmp_path / "a.tdms", wf_xname="Frequency", wf_xunit_string="kHz")
    np.testing.assert_allclose(by_role(path)["frequency"], TIME * 1e3)


def test_tdms_time_stamps_and_overflows(tmp_path):
    stamps = np.datetime64("2020-01-01T00:00:00", "us") + np.arange(4) * np.timedelta64(500, "ms")
    columns = {"stamp": stamps, "I (mA)": np.array([1, 9.9e37, 3, 4])}
    with nptdms.TdmsWriter(str(path := tmp_path / "a.tdms")) as writer:
        writer.write_segment([nptdms.ChannelObject("log", *item) for item in columns.items()])
    found = by_role(path)
    np.testing.assert_allclose(
        [found["time"], found["current"]], [[0, 0.5, 1, 1.5], [1e-3, np.nan, 3e-3, 4e-3]]
    )


def test_steps_and_segments_are_tables_of_their_own(tmp_path):
    ltspice(stepped := tmp_path / "a.raw", "real forward stepped", steps=3)
    with pytest.raises(DevsimError, match="'Transient Analysis/step 3'"):
        read_table(stepped)
    np.testing.assert_array_equal(by_role(stepped, sheet="Transient Analysis/step 2")["voltage"], 2 * VOLTS)
    trc(sequence := tmp_path / "a.trc", starts=(0, 1e-3))
    found = by_role(sequence, sheet="segment 2")
    np.testing.assert_allclose([found["time"], found["voltage"]], [TIME, VOLTS])


@pytest.mark.skipif(not shutil.which("ngspice"), reason="needs ngspice")
@pytest.mark.parametrize("kind", ["binary", "ascii"])
def test_ngspices_own_plots_match_the_closed_forms(tmp_path, kind):
    circuit = "V1 a 0 dc 1 ac 1\nR1 a b 1k\nC1 b 0 100n ic=0\n.ac dec 10 1 1meg\n.tran 5u 1m uic"
    (tmp_path / "rc.cir").write_text(f"rc\n{circuit}\n.options filetype={kind}\n.end\n")
    subprocess.run(["ngspice", "-b", "-r", "rc.raw", "rc.cir"], cwd=tmp_path, check=True, capture_output=True)
    ac = devsim.read(tmp_path / "rc.raw", sheet="AC Analysis")
    gain = ac["v(b) real"] + 1j * ac["v(b) imaginary"]
    np.testing.assert_allclose(gain, 1 / (1 + 2e-4j * np.pi * ac["frequency"]), rtol=1e-9)
    with pytest.warns(DevsimWarning, match="not 'AC Analysis'"):
        step = devsim.read(tmp_path / "rc.raw")
    np.testing.assert_allclose(step["i(v1)"], -1e-3 * np.exp(-step["time"] / 1e-4), atol=1e-6)
    assert list(devsim.read(tmp_path / "rc.raw", sheet="time,v(b)")) == ["time", "v(b)"]
    assert step.attrs["roles"] == {"time": "time", "v(a)": "voltage", "v(b)": "voltage", "i(v1)": "current"}


@pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")
def test_a_fit_takes_a_binary_file(tmp_path):
    volts = np.r_[np.linspace(0, 3, 151), np.linspace(3, 0, 151)]
    is_on = np.r_[volts[:151] > 2.01, volts[151:] > 0.99]
    loop = {"V": volts, "I_mA": 1e3 * volts / np.where(is_on, 500, 2e4)}
    savemat(path := tmp_path / "a.mat", {"loop": loop, "spare": {"V": volts}})
    fit = devsim.fit("vo2_switch", path, sheet="loop")
    assert [fit["V_th"].value, fit["R_off"].value] == pytest.approx([2.01, 2e4], rel=0.02)


@pytest.mark.parametrize(
    ("name", "package", "extra"), [("a.h5", "h5py", "hdf5"), ("a.tdms", "nptdms", "tdms")]
)
def test_a_missing_library_names_its_extra(tmp_path, monkeypatch, name, package, extra):
    WRITERS[name](tmp_path / name)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(DevsimError, match=f"Install devsim's '{extra}' extra"):
        read_table(tmp_path / name)


def test_a_text_file_imports_none_of_the_libraries(tmp_path):
    (path := tmp_path / "a.csv").write_text("t,v\n0,1\n1,2\n2,3\n")
    code = "import sys, devsim; devsim.read(sys.argv[1]); assert not {'h5py', 'nptdms', 'scipy.io'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code, path], check=True)
