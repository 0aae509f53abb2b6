"""The sweep in Brian2's C++ standalone mode. It runs in Brian2's own environment: python FILE INPUT.json DT."""

import json
import sys
import tempfile
from pathlib import Path

import brian2 as b2
import numpy as np

case, dt = json.loads(Path(sys.argv[1]).read_text()), float(sys.argv[2])
with tempfile.TemporaryDirectory() as folder:
    b2.set_device("cpp_standalone", directory=folder)
    b2.prefs.devices.cpp_standalone.openmp_threads = 0
    b2.defaultclock.dt = dt * b2.second
    # Each phase is linear, so its exact step is a multiply and an add: the fastest form that we found.
    equations = """
    v : 1
    closed : 1
    keep : 1
    gain : 1
    keep_off : 1 (constant)
    gain_off : 1 (constant)
    keep_on : 1 (constant)
    gain_on : 1 (constant)
    """
    group = b2.NeuronGroup(
        len(case["drive"]),
        equations,
        threshold=f"closed == 0 and v >= {case['V_th']}",
        reset="closed = 1; keep = keep_on; gain = gain_on",
        events={"release": f"closed == 1 and v <= {case['V_hold']}"},
    )
    group.run_on_event("release", "closed = 0; keep = keep_off; gain = gain_off")
    group.run_regularly("v = keep * v + gain")
    drive, load = np.array(case["drive"]), np.array(case["R_s"])
    for phase, names in (("R_on", ["_on"]), ("R_off", ["_off", ""])):
        total = 1 / load + 1 / case[phase]
        share = np.exp(-dt * total / case["C_m"])
        for name in names:
            setattr(group, f"keep{name}", share)
            setattr(group, f"gain{name}", (1 - share) * drive / load / total)
    monitor = b2.SpikeMonitor(group)
    b2.run(case["duration"] * b2.second)
    trains = [np.asarray(train) for train in monitor.spike_trains().values()]
    frequency = [(len(train) - 1) / (train[-1] - train[0]) if len(train) > 1 else 0 for train in trains]
    print(json.dumps({"seconds": b2.device._last_run_time, "frequency": frequency}))
