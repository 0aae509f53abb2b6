import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.signal import sawtooth

import devsim
from devsim.config.field import Field
from devsim.errors import DevsimError
from devsim.export.spice_bench import spice_netlist
from devsim.solver.drive import read_drive

DURATION = 3e-5
SWEEPS = {
    "triangle:-0.2V:700mV:7us": lambda t: 0.25 + 0.45 * sawtooth(2 * np.pi * t / 7e-6, 0.5),
    "triangle:0.5:0:1ms": lambda t: 0.5 - t / 1e-3,
    "double_ramp:0.1V:0.7V": lambda t: np.interp(t, [0, 15e-6, 30e-6], [0.1, 0.7, 0.1]),
    "double_ramp:0V:0.6V:-0.3V": lambda t: np.interp(t, [0, 10e-6, 25e-6, 30e-6], [0, 0.6, -0.3, 0]),
    "double_ramp:0V:0V:-0.3V": lambda t: np.interp(t, [0, 15e-6, 30e-6], [0, -0.3, 0]),
}


def read(text, duration=DURATION):
    return read_drive(Field.of(text, "simulate", "drive"), "V", duration)


@pytest.mark.parametrize("text", SWEEPS)
def test_a_swept_rc_circuit_against_scipy(text):
    traces, drive = devsim.simulate("vo2_rc", text, DURATION).traces, SWEEPS[text]
    truth = solve_ivp(
        lambda t, v: ((drive(t) - v) / 1.5 - v / 5e3) / 3e-6,
        (0, DURATION),
        [0],
        rtol=1e-10,
        atol=1e-12,
        max_step=1e-7,
        dense_output=True,
    )
    np.testing.assert_allclose(read(text).at(traces["time"]), drive(traces["time"]), atol=1e-12)
    np.testing.assert_allclose(traces["v"], truth.sol(traces["time"])[0], atol=2e-7)
    assert read(text).steady_from(DURATION) is None


@pytest.mark.parametrize("seed", range(10))
def test_a_double_ramp_visits_every_turn_at_one_rate_and_returns(seed):
    random = np.random.default_rng(seed)
    levels, duration = random.normal(size=random.integers(2, 7)), 10 ** random.uniform(-9, 2)
    drive = read(":".join(["double_ramp", *map(str, levels)]), duration)
    _, values, slopes = drive.segments[drive.segments[:, 0] < duration].T
    np.testing.assert_allclose(abs(slopes), 2 * abs(levels - levels[0]).sum() / duration, rtol=1e-9)
    assert list(values[1::2]) == list(levels[1:])
    assert drive.at(0) == drive.at(duration) == levels[0]


def test_a_double_ramp_that_goes_nowhere_is_constant():
    assert read("double_ramp:1V:1V").is_constant


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("triangle:0V:1V", "triangle:LOW:HIGH:PERIOD"),
        ("triangle:0V:1V:0s", "PERIOD"),
        ("triangle:0V:1V:1kHz", "Write a time"),
        ("triangle:0V:1V:1fs", "shorter duration"),
        ("double_ramp:1V", "double_ramp:FROM:TO"),
        ("double_ramp:0V:1V:10us", "Write a voltage"),
        ("ramp:0V:1V:0V", "double_ramp:FROM:TO"),
    ],
)
def test_a_wrong_sweep_says_what_to_write(text, message):
    with pytest.raises(DevsimError, match=message):
        read(text)


@pytest.mark.skipif(not shutil.which("ngspice"), reason="ngspice is not installed")
@pytest.mark.parametrize("text", ["triangle:-1V:2V:70us", "double_ramp:0V:4V", "double_ramp:0V:3V:-2V"])
def test_ngspice_follows_the_sweeps(text, tmp_path):
    Path(tmp_path, "bench.cir").write_text(spice_netlist(devsim.load_profile("vo2_switch"), text, "200us"))
    subprocess.run(["ngspice", "-b", "bench.cir"], cwd=tmp_path, capture_output=True, timeout=120, check=True)
    time, voltage = np.loadtxt(tmp_path / "devsim_vo2_switch.dat").T
    ours = devsim.simulate("vo2_switch", text, "200 us").traces
    np.testing.assert_allclose(voltage, np.interp(time, ours["time"], ours["v"]), atol=3e-3)
