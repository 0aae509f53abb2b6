"""The sweep's threshold switch in closed form, and in each peer.

A peer takes arrays of drives and loads and its one setting of accuracy, and returns seconds and frequencies.
"""

from __future__ import annotations

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.integrate import solve_ivp

SWITCH = {"C_m": 1e-9, "R_off": 50e3, "R_on": 500.0, "V_th": 2.0, "V_hold": 0.8}
DURATION = 400e-6
# ngspice shortens its steps as a switch's control nears the threshold, to a margin in volts. Amplifying the control
# locates the switching, which is over ten times as fast as a short step throughout.
_GAIN, _LONGEST_STEP = 1000, 2e-6
_MIDDLE = (SWITCH["V_th"] + SWITCH["V_hold"]) / 2
_NETLIST = """* a threshold switch
Vdrive in 0 {drive}
Rload in v {load}
Cm v 0 {C_m} ic=0
Econtrol control 0 v 0 {gain}
Sdevice v 0 control 0 device off
.model device sw vt={middle} vh={hysteresis} ron={R_on} roff={R_off}
.options method=trap reltol={tolerance}
.control
save v(v)
tran {step} {duration} 0 {step} uic
rusage trantime
write switch.raw v(v)
quit
.endc
.end
"""


def error(frequency, drive, load):
    """Return the largest relative error against the closed form."""
    period, ends = 0, (SWITCH["V_hold"], SWITCH["V_th"])
    for resistance, (start, end) in ((SWITCH["R_off"], ends), (SWITCH["R_on"], ends[::-1])):
        total = 1 / load + 1 / resistance
        period += (
            SWITCH["C_m"] / total * np.log((drive / load / total - start) / (drive / load / total - end))
        )
    return np.abs(np.asarray(frequency) * period - 1).max()


def with_scipy(drive, load, tolerance):
    began = time.perf_counter()
    found = [_one_with_scipy(*point, tolerance) for point in zip(drive, load, strict=True)]
    return time.perf_counter() - began, found


def _one_with_scipy(drive, load, tolerance):
    t, v, closed, spikes = 0.0, 0.0, False, []
    while t < DURATION:
        resistance, level = (
            (SWITCH["R_on"], SWITCH["V_hold"]) if closed else (SWITCH["R_off"], SWITCH["V_th"])
        )

        def rate(_, y, resistance=resistance):
            return [((drive - y[0]) / load - y[0] / resistance) / SWITCH["C_m"]]

        def switches(_, y, level=level):
            return y[0] - level

        switches.terminal = True
        found = solve_ivp(rate, (t, DURATION), [v], events=switches, rtol=tolerance, atol=tolerance * 1e-3)
        t, v, closed = found.t[-1], found.y[0, -1], not closed
        spikes += [t] * (closed and found.status == 1)
    return (len(spikes) - 1) / (spikes[-1] - spikes[0])


def with_ngspice(drive, load, tolerance):
    """The seconds are ngspice's own count for its transient analyses, without starting, parsing and writing."""
    fixed = SWITCH | {"gain": _GAIN, "step": _LONGEST_STEP, "duration": DURATION, "tolerance": tolerance}
    fixed |= {"middle": _GAIN * _MIDDLE, "hysteresis": _GAIN * (SWITCH["V_th"] - _MIDDLE)}
    seconds, found = 0.0, []
    with tempfile.TemporaryDirectory() as folder:
        for volts, ohms in zip(drive, load, strict=True):
            Path(folder, "switch.cir").write_text(_NETLIST.format(drive=volts, load=ohms, **fixed))
            said = subprocess.check_output(["ngspice", "-b", "switch.cir"], cwd=folder, text=True)
            seconds += float(re.search(r"Transient (?:analysis )?time\s*=\s*(\S+)", said)[1])
            rows = Path(folder, "switch.raw").read_bytes().partition(b"Binary:\n")[2]
            t, v = np.frombuffer(rows).reshape(-1, 2).T
            falls = np.flatnonzero((v[:-1] > _MIDDLE) & (v[1:] <= _MIDDLE))
            spikes = [np.interp(_MIDDLE, v[[i + 1, i]], t[[i + 1, i]]) for i in falls]
            found.append((len(spikes) - 1) / (spikes[-1] - spikes[0]))
    return seconds, found


def with_brian2(drive, load, step):
    return _in_own_environment("brian2", drive, load, step)


def with_diffrax(drive, load, tolerance):
    return _in_own_environment("diffrax", drive, load, tolerance)


def _in_own_environment(peer, drive, load, setting):
    python, script = Path(sys.prefix, peer, "bin/python"), Path(__file__).with_name(f"{peer}_sweep.py")
    with tempfile.TemporaryDirectory() as folder:
        case = Path(folder) / "case.json"
        case.write_text(json.dumps(SWITCH | {"drive": list(drive), "R_s": list(load), "duration": DURATION}))
        said = subprocess.check_output([python, "-P", script, case, str(setting)])
    answer = json.loads(said.splitlines()[-1])
    return answer["seconds"], answer["frequency"]
