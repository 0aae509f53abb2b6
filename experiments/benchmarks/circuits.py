"""A coupled pair and a ring of switches: devsim beside ngspice, each within 0.1 % of the exact solution."""

from __future__ import annotations

import re
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import brentq

import devsim
from experiments.benchmarks.measure import Target, interleaved, print_table

SWITCH = {"R_off": 100.2e3, "R_on": 990.0, "V_hold": 1.0}
SUPPLY, LOAD, CAPACITOR, ACCURACY = 14.0, 47e3, 300e-12, 1e-3
TOLERANCES = (1e-4, 1e-5, 1e-6, 1e-7)
SPICE_TOLERANCES = (1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 3e-6, 1e-6, 3e-7, 1e-7)


class Ring:
    """Switches with thresholds 1 % apart, started apart, and joined to their neighbours by capacitors."""

    def __init__(self, size, coupling, duration):
        rng = np.random.default_rng(0)
        self.size, self.coupling, self.duration = size, coupling, duration
        self.thresholds, self.starts = (
            rng.normal(1.99, 0.02, size).tolist(),
            rng.uniform(0, 1.5, size).tolist(),
        )
        self.links = [(k, (k + 1) % size) for k in range(size if size > 2 else 1)]

    def profile(self):
        parts = {"supply": {"voltage": "v_in", "between": ["top", "ground"]}}
        for k, threshold in enumerate(self.thresholds):
            own, values = [f"n{k}", "ground"], SWITCH | {"V_th": threshold}
            parts[f"R{k}"] = {"resistor": LOAD, "between": ["top", f"n{k}"]}
            parts[f"C{k}"] = {"capacitor": CAPACITOR, "between": own}
            parts[f"X{k}"] = {"device": "ideal_switch", "between": own, "parameters": values}
        parts |= {
            f"Cc{a}": {"capacitor": self.coupling, "between": [f"n{a}", f"n{b}"]} for a, b in self.links
        }
        start = {f"n{k}": value for k, value in enumerate(self.starts)}
        return devsim.load_profile({"circuit": {"input": {"v_in": "V"}, "parts": parts, "start": start}})

    def exact(self):
        """Return each switch's spike times. Between events the circuit is linear, and its modes decay exactly."""
        matrix = CAPACITOR * np.eye(self.size)
        for a, b in self.links:
            matrix[np.ix_([a, b], [a, b])] += self.coupling * np.array([[1, -1], [-1, 1]])
        t, v, closed = 0.0, np.array(self.starts), np.zeros(self.size, bool)
        spikes, looks = [[] for _ in v], np.linspace(0, 2e-6, 1001)
        while t < self.duration:
            conductance = 1 / LOAD + 1 / np.where(closed, SWITCH["R_on"], SWITCH["R_off"])
            (rates, modes), rest = eigh(np.diag(conductance), matrix), SUPPLY / LOAD / conductance
            weights = modes * (modes.T @ matrix @ (v - rest))
            levels, signs = np.where(closed, SWITCH["V_hold"], self.thresholds), np.where(closed, -1, 1)
            margins = signs * (rest - levels + np.exp(-np.outer(looks, rates)) @ weights.T)
            look = int(np.argmax(margins.max(1) > 0)) or len(looks) - 1

            def margin(span, k, weights=weights, rates=rates, offsets=rest - levels):
                return offsets[k] + weights[k] @ np.exp(-span * rates)

            due = np.flatnonzero(margins[look] > 0)
            found = [(brentq(margin, *looks[look - 1 : look + 1], (k,), 1e-22), k) for k in due]
            span, k = min(found, default=(looks[-1], None))
            t, v = t + span, rest + weights @ np.exp(-span * rates)
            if k is not None:
                closed[k] = not closed[k]
                spikes[k] += [t] * bool(closed[k])
        return spikes

    def with_ngspice(self, tolerance):
        """Return its own count of seconds, and the spike times. Its controls are amplified to locate switchings."""
        lines = ["ring", f"V top 0 {SUPPLY}"]
        for k, (threshold, start) in enumerate(zip(self.thresholds, self.starts, strict=True)):
            middle, half = (threshold + SWITCH["V_hold"]) / 2, (threshold - SWITCH["V_hold"]) / 2
            lines += [f"R{k} top n{k} {LOAD}", f"C{k} n{k} 0 {CAPACITOR}", f".ic v(n{k})={start}"]
            lines += [f"E{k} c{k} 0 n{k} 0 1000", f"S{k} n{k} 0 c{k} 0 m{k} OFF"]
            lines += [
                f".model m{k} sw vt={1e3 * middle} vh={1e3 * half} ron={SWITCH['R_on']} roff={SWITCH['R_off']}"
            ]
        lines += [f"Cc{a} n{a} n{b} {self.coupling}" for a, b in self.links]
        nodes = " ".join(f"v(n{k})" for k in range(self.size))
        lines += [
            f".options reltol={tolerance}",
            f".save {nodes}",
            ".control",
            "set wr_singlescale",
            "set numdgt=12",
        ]
        lines += [
            f"tran {self.duration / 100} {self.duration} uic",
            "rusage trantime",
            f"wrdata out.dat {nodes}",
        ]
        with tempfile.TemporaryDirectory() as folder:
            (Path(folder) / "ring.cir").write_text("\n".join([*lines, "quit", ".endc", ".end"]))
            done = subprocess.run(
                ["ngspice", "-b", "ring.cir"], cwd=folder, capture_output=True, text=True, check=True
            )
            times, *voltages = np.loadtxt(Path(folder) / "out.dat").T
        spikes = []
        for v, threshold in zip(voltages, self.thresholds, strict=True):
            # A spike is the highest point before the voltage falls through the middle.
            falls = np.flatnonzero((v[:-1] > (middle := (threshold + 1) / 2)) & (v[1:] <= middle))
            spikes.append(
                [times[a + np.argmax(v[a : b + 1])] for a, b in zip([0, *falls + 1], falls, strict=False)]
            )
        return float(re.search(r"Transient (?:analysis )?time\s*=\s*(\S+)", done.stdout)[1]), spikes


def error(spikes, truth):
    """Return the largest relative error of a switch's mean frequency, over the spikes that both have."""
    errors = []
    for ours, theirs in zip(spikes, truth, strict=True):
        last = min(len(ours), len(theirs)) - 1
        errors.append(abs((theirs[last] - theirs[0]) / (ours[last] - ours[0]) - 1) if last > 0 else np.inf)
    return max(errors)


def compare(ring):
    began, profile = time.perf_counter(), ring.profile()
    devsim.simulate(profile, SUPPLY, 1e-9)
    compiling, truth = time.perf_counter() - began, ring.exact()
    for tolerance in TOLERANCES:
        result = devsim.simulate(profile, SUPPLY, ring.duration, tolerance=tolerance)
        if (ours := error(result.device_spike_times.values(), truth)) <= ACCURACY:
            break
    for spice_tolerance in SPICE_TOLERANCES:
        seconds, spikes = ring.with_ngspice(spice_tolerance)
        if (theirs := error(spikes, truth)) <= ACCURACY:
            break
    timed = interleaved(
        {"": lambda: devsim.simulate(profile, SUPPLY, ring.duration, tolerance=tolerance)}, 3
    )[""]
    row = (
        f"{timed:.3g}",
        f"{tolerance:g}",
        f"{ours:.0e}",
        f"{seconds:.3g}",
        f"{spice_tolerance:g}",
        f"{theirs:.0e}",
    )
    return row, seconds / timed, compiling, timed / sum(map(len, truth)) / ring.size, ours


def run():
    devsim.simulate("vo2_switch", 5, 1e-3)
    rings = {"pair": Ring(2, 100e-12, 2e-3), "ring of 50": Ring(50, 20e-12, 1e-4)}
    found = {name: compare(ring) for name, ring in rings.items()}
    header = ("", "devsim, seconds", "tolerance", "error", "ngspice, seconds", "reltol", "error")
    print_table(header, [(name, *each[0]) for name, each in found.items()])
    large, tolerance = Ring(200, 20e-12, 1e-4), float(found["ring of 50"][0][1])
    began = time.perf_counter()
    devsim.simulate(profile := large.profile(), SUPPLY, 1e-9)
    compiled = time.perf_counter()
    spikes = devsim.simulate(profile, SUPPLY, large.duration, tolerance=tolerance).devices
    seconds = time.perf_counter() - compiled
    print(f"\nA ring of 200 compiles in {compiled - began:.1f} s, and runs in {seconds:.2g} s")
    cost = seconds / sum(each["spike_count"] for each in spikes.values()) / large.size
    return [
        *(Target(f"{name}: times ngspice", each[1], 10) for name, each in found.items()),
        Target("circuits: largest error", max(each[4] for each in found.values()), ACCURACY, at_most=True),
        Target("ring of 50: seconds to compile", found["ring of 50"][2], 5, at_most=True),
        Target(
            "ring of 200 over ring of 50: time for each spike and switch",
            cost / found["ring of 50"][3],
            1.5,
            at_most=True,
        ),
    ]
