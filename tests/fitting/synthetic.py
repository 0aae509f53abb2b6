"""Synthetic measurements, made by closed forms or ngspice and never by devsim's solver."""

import subprocess

import numpy as np
import pandas as pd

DEVICE = {"R_off": 50e3, "R_on": 1e3, "V_th": 2.0, "V_hold": 0.8, "C_m": 1e-9, "R_s": 15e3}


def phases(device, drive):
    """Return (the voltage it tends to, its time constant, its resistance) while off and while on."""
    load = 1 / device["R_s"]
    totals = [(load + 1 / r + device.get("G_probe", 0), r) for r in (device["R_off"], device["R_on"])]
    return [(drive * load / g, (device["C_m"] + device.get("C_probe", 0)) / g, r) for g, r in totals]


def phase_times(device, drive):
    ends = (device["V_hold"], device["V_th"])
    return [
        tau * np.log((goal - start) / (goal - end))
        for (goal, tau, _), (start, end) in zip(phases(device, drive), (ends, ends[::-1]), strict=True)
    ]


def random_device(rng):
    """Return a device and a drive well inside its window."""
    r_on, v_th = 10 ** rng.uniform(2, 4), 10 ** rng.uniform(-0.3, 1)
    device = {
        "R_on": r_on,
        "R_off": r_on * rng.uniform(20, 100),
        "R_s": r_on * rng.uniform(8, 25),
        "V_th": v_th,
    }
    device |= {"V_hold": v_th * rng.uniform(0.3, 0.7), "C_m": 10 ** rng.uniform(-11, -7)}
    low, high = (
        device[v] * (1 + device["R_s"] / device[r]) for v, r in (("V_th", "R_off"), ("V_hold", "R_on"))
    )
    return device, low * (high / low) ** rng.uniform(0.25, 0.75)


def digitised(values, rng, noise=0.01, bits=8):
    span = np.ptp(values)
    step = 1.25 * span / 2**bits
    return np.round((values + rng.normal(0, noise * span, len(values))) / step) * step


def exact_trace(device, drive, rng, cycles=12, samples=3000, jitter=0.01, noise=0.01):
    time = np.linspace(0, cycles * sum(phase_times(device, drive)), samples)
    voltage, current, now, v, k = np.zeros(samples), np.zeros(samples), 0.0, 0.0, 0
    while now <= time[-1]:
        goal, tau, resistance = phases(device, drive)[k % 2]
        end = device["V_hold"] if k % 2 else device["V_th"] * (1 + jitter * rng.normal())
        length = tau * np.log((goal - v) / (goal - end))
        rows = (time >= now) & (time < now + length)
        voltage[rows] = goal + (v - goal) * np.exp((now - time[rows]) / tau)
        current[rows] = voltage[rows] / resistance
        now, v, k = now + length, end, k + 1
    columns = {"voltage (V)": voltage, "current (A)": current}
    return pd.DataFrame(
        {"time (s)": time} | {n: digitised(x, rng, noise) if noise else x for n, x in columns.items()}
    )


def spice_trace(device, drive, rng, folder, cycles=25, samples=5000):
    """ngspice's own hysteretic switch, whose thresholds wander by 1 % from one cycle to the next."""
    period = sum(times := phase_times(device, drive))
    wander = "\n+ ".join(
        f"{(k + edge) * period:g} {z:g}"
        for k, z in enumerate(rng.normal(0, 0.01, cycles + 1))
        for edge in (0, 0.9)
    )
    middle, half = (device["V_th"] + device["V_hold"]) / 2, (device["V_th"] - device["V_hold"]) / 2
    (folder / "bench.cir").write_text(
        f"""oscillator
V1 in 0 {drive:g}
R1 in v {device["R_s"]:g}
C1 v 0 {device["C_m"]:g} ic=0
V2 wander 0 PWL({wander})
B1 control 0 V=v(v)*(1+v(wander))
S1 v 0 control 0 device OFF
.model device SW(VT={middle:g} VH={half:g} RON={device["R_on"]:g} ROFF={device["R_off"]:g})
.control
tran {period / 1000:g} {cycles * period:g} 0 {min(times) / 300:g} uic
wrdata out.txt v(v)
quit
.endc
.end
"""
    )
    subprocess.run(["ngspice", "-b", "bench.cir"], cwd=folder, capture_output=True, check=True, timeout=100)
    t, v = pd.read_csv(folder / "out.txt", sep=r"\s+", header=None).to_numpy().T
    time = np.linspace(0, t[-1], samples)
    return pd.DataFrame({"time (s)": time, "CH1 (V)": digitised(np.interp(time, t, v), rng)})


def iv_loop(device, rng, top=3.0, points=150, limit=np.inf, noise=1e-3, measured=True, cold=0.0):
    """A voltage sweep up and down. `cold` bends the off-branch; at the `limit`, a `measured` voltage falls back."""
    voltage = np.concatenate([np.linspace(0, top, points + 1), np.linspace(top, 0, points + 1)[1:]])
    rising = np.arange(len(voltage)) <= points
    on = voltage >= np.where(rising, device["V_th"], device["V_hold"])
    current = np.where(on, voltage / device["R_on"], voltage / device["R_off"] * np.exp(cold * voltage**2))
    if measured:
        voltage = np.where(current > limit, limit * device["R_on"], voltage)
    current = np.minimum(current, limit) + rng.normal(
        0, noise * device["V_th"] / device["R_off"], len(current)
    )
    return pd.DataFrame({"V (V)": voltage, "I (A)": current})
