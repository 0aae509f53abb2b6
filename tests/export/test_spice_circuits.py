"""Two-terminal devices and whole circuits, run in ngspice."""

import re
from pathlib import Path

import numpy as np
import pytest

import devsim
from devsim.export.spice_bench import spice_netlist
from tests.circuits.parts import SWITCH, circuit, pair, parts, row
from tests.export.test_spice import needs_ngspice, ngspice

pytestmark = needs_ngspice

BY_HAND = """* two oscillators and a coupling capacitor
.include switch.lib
V1 top 0 14
R1 top a 47k
R2 top b 47k
C1 a 0 300p
C2 b 0 300p
Cc a b 100p
X1 a 0 devsim_switch
X2 0 b devsim_switch p_V_th=1.99
.ic v(a)=0 v(b)=0.5
.tran 1n 60u 0 1n
.control
run
wrdata pair.dat v(x1.s0_closed) v(x2.s0_closed)
quit
.endc
.end
"""


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_two_switches_wired_by_hand_lock_in_antiphase():
    Path("switch.lib").write_text(spice_netlist(devsim.load_profile(SWITCH | {"name": "switch"})))
    Path("pair.cir").write_text(BY_HAND)
    ngspice("pair.cir")
    time, first, _, second = np.loadtxt("pair.dat").T
    one, other = (time[1:][np.diff((closed > 0.5) * 1) > 0][-10:] for closed in (first, second))
    for spikes in (one, other):
        assert 1 / np.diff(spikes).mean() == pytest.approx(526.43e3, rel=5e-3)
    assert (other[-1] - one[-1]) * 526.43e3 % 1 == pytest.approx(0.5, abs=0.01)


def agree(profile, drive, duration, names, share=0.01):
    """`names` are our traces for the columns. Means of the gaps forgive a jump that comes a step late."""
    Path("bench.cir").write_text(spice_netlist(profile, drive, duration))
    printed = re.search(r"oscillation_hz = (\S+)", ngspice("bench.cir"))
    ours = devsim.simulate(profile, drive, duration)
    time, *columns = np.loadtxt(f"devsim_{profile.name}.dat").T
    assert time[-1] == pytest.approx(ours.duration)
    grid = np.linspace(0, ours.duration, 2004)[1:-1]
    for name, column in zip(names.split(), columns, strict=False):
        expected = np.interp(grid, ours.traces["time"], ours.traces[name])
        assert np.abs(np.interp(grid, time, column) - expected).mean() < share * np.abs(expected).max(), name
    if ours.frequency and drive and not ours.warnings:
        assert float(printed[1]) == pytest.approx(ours.frequency, rel=5e-3)


def slow(*arguments):
    return pytest.param(*arguments, marks=pytest.mark.long)


@pytest.mark.parametrize(
    ("name", "bench", "drive", "duration"),
    [
        ("ideal_switch", {"R_s": "40k", "C_m": "1n"}, "-5.5V", "200us"),
        ("ideal_switch", {"C_m": "1n", "R_sense": 100, "G_probe": 1e-6, "C_probe": 1e-10}, "110uA", "200us"),
        ("ideal_switch", {}, "sine:0V:2V:1kHz", "3ms"),
        ("yakopcic", {"R_s": 100}, "sine:0V:0.9V:100Hz", "20ms"),
        ("vteam", {}, "sine:0V:1.5V:1Hz", "2s"),
        slow("vo2_film", {"R_s": "12k", "C_m": "145p"}, "11V", "15us"),
        slow("nbo2_poole_frenkel", {"R_s": "10k", "C_m": "100p"}, "3V", "1.5us"),
    ],
)
def test_the_library_on_the_standard_bench(name, bench, drive, duration):
    agree(devsim.load_profile(name).replace(**bench), drive, duration, "voltage current")


def test_a_pair_and_a_ring_with_spread():
    agree(pair("C_c a b 100p"), "14V", "20us", "voltage v(top) v(a) v(b)")
    ring = row(3, "C_c a a 20p", ring=True, device={"V_th": {"spread": "3 %"}})
    agree(ring, "14V", "3us", "voltage v(top) v(a_1) v(a_2) v(a_3)")


@pytest.mark.parametrize("start", ["steady", {"b": 0.3, "i(L)": "0.1 mA"}])
@pytest.mark.parametrize(
    "waveform", ["pulse:1V:2V:3us:7us", "step:1V:-1V:5us", "triangle:1V:2V:7us", "sine:1V:2V:100kHz"]
)
def test_waveforms_starts_and_names_that_differ_only_in_case(waveform, start):
    lower = {"r": {"resistor": "3k", "between": ["B", "0"]}, "c": {"capacitor": "1n", "between": ["B", "a"]}}
    wired = circuit(
        f"V a 0 {waveform}; R a b 1k; C b 0 1n; L b B 1m; I B 0 0.2m; X b 0 diode", lower, start=start
    )
    agree(wired, None, "20us", "voltage v(a) v(b) v(B)", share=1e-3)


def test_heat_links():
    model = {
        "terminals": {"voltage": "v", "current": "i", "temperature": "T", "heat": "q"},
        "parameters": {
            "G": {"unit": "S/K"},
            "S": {"unit": "W/K"},
            "s": {"unit": "J/K"},
            "T_0": {"unit": "K"},
        },
        "states": {"T": {"unit": "K", "start": "T_0"}},
        "equations": ["i = G * T * v", "dT/dt = (v * i + q - S * (T - T_0)) / s"],
    }
    heater = {"model": model, "parameters": {"G": 1e-6, "S": 1e-5, "s": 1e-11, "T_0": 300}}
    wired = parts("V a 0 2; R a b 1k; X1 a 0 heater; X2 b 0 heater; X3 b 0 heater")
    wired["X2"]["parameters"] = {"T_0": 200}
    wired["link"] = {"heat": "20 uW/K", "between": ["X1", "X2"]}
    profile = devsim.load_profile({"circuit": {"devices": {"heater": heater}, "parts": wired}})
    agree(profile, None, "5us", "voltage v(a) v(b) X1.T X2.T", share=1e-4)
