"""The sweep in diffrax. It runs in diffrax's own environment: python FILE INPUT.json TOLERANCE."""

# ruff: noqa: E402
import json
import os
import sys
import time
from pathlib import Path

os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # XLA sizes its pool of threads by this

import diffrax
import jax
import jax.numpy as jnp
import optimistix

jax.config.update("jax_enable_x64", True)
case, tolerance = json.loads(Path(sys.argv[1]).read_text()), float(sys.argv[2])
# The fastest that we found, among four methods and batches of 100 to 10,000. The first step is in time constants.
SOLVER, BATCH, FIRST_STEP = diffrax.Dopri5(), 1000, 0.7
MICROSECOND = 1e-6  # the unit of time, so that the root finder's tolerance means the same on both axes
END = case["duration"] / MICROSECOND


def rate(t, v, args):
    slope, offset, _ = args
    return offset - slope * v


def switches(t, y, args, **_):
    return y - args[2]


def frequency(drive, load, tolerance):
    """An event ends a solve in diffrax, so each phase is a solve of its own."""

    def phase(state):
        t, v, closed, count, first, last = state
        conductance = 1 / load + jnp.where(closed, 1 / case["R_on"], 1 / case["R_off"])
        slope, offset = (MICROSECOND / case["C_m"] * x for x in (conductance, drive / load))
        found = diffrax.diffeqsolve(
            diffrax.ODETerm(rate),
            SOLVER,
            t,
            END,
            FIRST_STEP / slope,
            v,
            (slope, offset, jnp.where(closed, case["V_hold"], case["V_th"])),
            stepsize_controller=diffrax.PIDController(rtol=tolerance, atol=tolerance * 1e-3),
            event=diffrax.Event(switches, optimistix.Newton(tolerance, tolerance)),
            adjoint=diffrax.ForwardMode(),  # a plain loop, with no checkpoints
            throw=False,
        )
        t, spikes = found.ts[-1], found.event_mask & ~closed
        first, last = jnp.where(spikes & (count == 0), t, first), jnp.where(spikes, t, last)
        return t, found.ys[-1], ~closed, count + spikes, first, last

    *_, count, first, last = jax.lax.while_loop(
        lambda state: state[0] < END, phase, (0.0, 0.0, False, 0, 0.0, 0.0)
    )
    return (count - 1) / (last - first) / MICROSECOND


def sweep(drive, load, tolerance):
    return jax.lax.map(lambda point: frequency(*point, tolerance), (drive, load), batch_size=BATCH)


arguments = jnp.array(case["drive"]), jnp.array(case["R_s"]), tolerance
compiled, seconds = jax.jit(sweep).lower(*arguments).compile(), []
for _ in range(3):
    began = time.perf_counter()
    found = compiled(*arguments).block_until_ready()
    seconds.append(time.perf_counter() - began)
print(json.dumps({"seconds": sorted(seconds)[1], "frequency": found.tolist()}))
