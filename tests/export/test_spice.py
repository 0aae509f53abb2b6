import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy import special

import devsim
from devsim.export.spice_bench import spice_netlist
from tests.support import WITH_ELECTRODES, behind_electrodes, switch_frequency

needs_ngspice = pytest.mark.skipif(not shutil.which("ngspice"), reason="ngspice is not installed")


def ngspice(path):
    return subprocess.run(
        ["ngspice", "-b", str(path)], capture_output=True, text=True, timeout=120, check=True
    ).stdout


@needs_ngspice
@pytest.mark.parametrize(
    ("arguments", "frequency"),
    [
        ("vo2_rc --drive 1V --duration 100us", 1 / 7.2457001e-06),
        ("vo2_rc --drive 1V --duration 100us --set reset=soft", 1 / 7.2457001e-06),
        ("vo2_rc --drive 5V --duration 10us", 1 / 7.8461201e-07),
        ("vo2_switch --drive 5V --duration 400us", 30200.253),
        ("vo2_switch --drive 6.1V --duration 400us", 33445.27),
        (
            "vo2_switch --drive 5.3V --duration 400us --set R_sense=100 --set V_offset=0.1 --set V_hold=0.45",
            32859.287,
        ),
        ("vo2_switch_current --drive 110uA --duration 400us", 40969.973),
    ],
)
def test_ngspice_finds_our_frequency(cli, arguments, frequency):
    code, out, _ = cli("export", "--to", "spice", "--json", "--out", "bench.cir", *arguments.split())
    assert code == 0
    printed = re.search(r"oscillation_hz = (\S+)", ngspice(json.loads(out)["path"]))
    assert float(printed[1]) == pytest.approx(frequency, rel=5e-3)


@needs_ngspice
@pytest.mark.parametrize("drive", ["pulse:0V:4V:20us:50us", "sine:1V:2V:20kHz", "ramp:0V:4V"])
def test_ngspice_follows_our_drives(cli, drive):
    Path("bench.cir").write_text(
        cli("export", "vo2_switch", "--to", "spice", "--drive", drive, "--duration", "200us")[1]
    )
    ngspice("bench.cir")
    time, voltage = np.loadtxt("devsim_vo2_switch.dat").T
    ours = devsim.simulate("vo2_switch", drive, "200 us").traces
    np.testing.assert_allclose(voltage, np.interp(time, ours["time"], ours["v"]), atol=3e-3)


@needs_ngspice
def test_the_subcircuit_loads_its_source_and_takes_new_values(cli):
    assert cli("export", "vo2_switch", "--to", "spice", "--out", "device.lib")[0] == 0
    lines = [
        "*",
        ".include device.lib",
        "V1 a 0 2",
        "X1 a b 0 devsim_vo2_switch p_R_s=6.5k",
        ".tran 1u 200u uic",
    ]
    Path("own.cir").write_text(
        "\n".join([*lines, ".meas tran drawn find i(V1) at=199u", ".print tran v(b)", ".end\n"])
    )
    assert float(re.search(r"drawn\s+=\s+(\S+)", ngspice("own.cir"))[1]) == pytest.approx(
        -2 / 9.3e3, rel=1e-3
    )
    assert "exists" in cli("export", "vo2_switch", "--to", "spice", "--out", "device.lib")[2]


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("vo2_alif", "triggered by 'after'"),
        ("vo2_rc --drive 1V", "both"),
    ],
)
def test_what_cannot_be_exported_says_why(cli, arguments, reason):
    code, out, err = cli("export", "--to", "spice", *arguments.split())
    assert (code, out) == (2, "") and reason in err


def test_users_text_stays_in_comments():
    written = devsim.load_profile("vo2_rc").to_dict() | {
        "name": "a\n.control",
        "source": "b\r.control\u2028shell echo",
    }
    lines = spice_netlist(devsim.load_profile(written)).splitlines()
    assert [line for line in lines if ".control" in line] == ["* Source: b .control shell echo"]


def driven(device, source, duration):
    """Return the time, the drive and the output of ngspice's run of the subcircuit."""
    bench = [f"V1 in 0 {source}", f"X1 in out 0 devsim_{device.name}", ".options method=gear reltol=1e-5"]
    bench += [f".tran {duration / 2e4} {duration} 0 {duration / 2e4} uic", ".control", "run"]
    bench += ["wrdata own.dat v(in) v(out)", "quit", ".endc", ".end\n"]
    Path("own.cir").write_text(spice_netlist(device) + "\n".join(bench))
    ngspice("own.cir")
    return np.loadtxt("own.dat")[:, [0, 1, 3]].T


@needs_ngspice
@pytest.mark.parametrize("linear", [True, False])
def test_ngspice_switches_on_an_unknown(cli, linear):
    time, _, voltage = driven(behind_electrodes(linear), "5.5", 2e-4)
    rises = time[1:][(voltage[:-1] < 1) & (voltage[1:] >= 1)]
    assert 1 / np.diff(rises).mean() == pytest.approx(switch_frequency(5.5, **WITH_ELECTRODES), rel=5e-3)


@needs_ngspice
@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("sinh(z)", np.sinh),
        ("cosh(z)", np.cosh),
        ("expm1(z)", np.expm1),
        ("log1p(z / 6)", lambda z: np.log1p(z / 6)),
        ("exprel(z)", special.exprel),
        ("sigmoid(z)", special.expit),
        ("sign(z)", np.sign),
        ("z ** three / 100", lambda z: z**3 / 100),
        ("(z ** (three + 1) / 100 + z ** 11 / 1e7)", lambda z: z**4 / 100 + z**11 / 1e7),
        ("tiny * z / tiny", lambda z: z),
        ("tiny / (tiny * (z - 6))", lambda z: 1 / (z - 6)),
        ("clip(z, -1, 2)", lambda z: np.clip(z, -1, 2)),
        ("w", lambda z: z - 0.026 * special.wrightomega(np.log(1e-11 / 0.026) + z / 0.026)),
    ],
)
def test_ngspice_computes_our_functions_and_unknowns(cli, text, truth):
    model = {
        "input": {"x": "V"},
        "parameters": {"volt": {"unit": "V", "default": 1}, "tau": {"unit": "s", "default": 1e-6}}
        | {"three": {"unit": "1", "default": 3}, "tiny": {"unit": "1", "default": 1e-34}},
        "states": {"v": {"unit": "V"}},
        "unknowns": {"w": {"unit": "1"}},
        "equations": ["z = x / volt", "0 = z - w - 1e-11 * exp(w / 0.026)", "dv/dt = (x - v) / tau"],
        "outputs": {"voltage": f"volt * {text}"},
    }
    _, drive, voltage = driven(devsim.load_profile({"model": model}), "SIN(0 5 200k)", 5e-6)
    np.testing.assert_allclose(voltage, truth(drive), rtol=1e-4, atol=1e-5)


@needs_ngspice
@pytest.mark.parametrize("farads", [1e-9, 1e-17, 1e3])
def test_a_state_of_any_size(cli, farads):
    model = {
        "input": {"v_in": "V"},
        "parameters": {"R": {"unit": "ohm"}, "C": {"unit": "F"}, "V_th": {"unit": "V"}},
        "states": {"q": {"unit": "C"}},
        "equations": ["v = q / C", "dq/dt = (v_in - v) / R"],
        "events": {"spike": {"when": "v >= V_th", "then": ["q = 0"]}},
        "outputs": {"voltage": "v"},
    }
    profile = devsim.load_profile(
        {"model": model, "parameters": {"R": 1e-5 / farads, "C": farads, "V_th": 1}}
    )
    Path("bench.cir").write_text(spice_netlist(profile, "2V", "100us"))
    printed = re.search(r"oscillation_hz = (\S+)", ngspice("bench.cir"))
    assert float(printed[1]) == pytest.approx(1e5 / np.log(2), rel=1e-3)
