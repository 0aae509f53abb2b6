"""The solver's loop: adaptive steps, cut short at switches."""

from __future__ import annotations

import math

from devsim.compiler.llvm.language import lane, reset
from devsim.solver.kernel.events import settle
from devsim.solver.kernel.linear import fastest_rate, note_rounding, take_jacobian
from devsim.solver.kernel.looks import (
    LOOKS,
    first_due,
    is_too_coarse,
    keep_first_look,
    locate,
    look_through,
    voltage_error,
)
from devsim.solver.kernel.point import (
    WEIGHTS,
    complete,
    move_to,
    recall_unknowns,
    set_weights,
    take_look,
    take_rates,
)
from devsim.solver.kernel.records import is_unsettled, note_point, note_probes, note_step, start_records
from devsim.solver.kernel.run import Run
from devsim.solver.kernel.steps import explicit_step, stiff_step
from devsim.solver.summary import FINISHED, NO_SOLUTION, RUNAWAY, SUMMARY, TOO_LONG

_FLOOR = 1e-4  # a state is controlled relative to itself, down to this share of the largest it has been
_NOTHING = 1e-80  # in SI; below it, the far end of a chain that starts at 0 would set the step
_TINY = 1e-12  # share of the duration: a step this short is spared the tests that have no scale
_STEPS_PER_JACOBIAN = 32  # of explicit steps, which need it only to know their stiffness and their rounding
_SUMMARY_NAMES = SUMMARY.names or ()
_SUMMARY_WIDTH = len(_SUMMARY_NAMES)


def integrate(run: Run) -> None:
    """Take each device from its starting states to the end. A lane that finishes one goes on to its next."""
    device, idle = lane(), True
    while device < run.devices and run.stop[0] == 0.0:
        if idle:
            _start(run, device)
        if run.changed:
            settle(run)
        if run.status == FINISHED and run.reached < run.duration and run.steps >= run.max_steps:
            run.status = TOO_LONG
        idle = run.status != FINISHED or run.reached >= run.duration
        if idle:
            _finish(run)
            device += run.lanes
        else:
            _advance(run)


def _start(run: Run, device: float) -> None:
    reset(run)
    run.device, run.h, first = device, 1e-9 * run.duration, device * (run.coefficients + 1)
    run.gain = run.constants[first]
    for i in range(run.coefficients):
        run.now[run.input + WEIGHTS + 2 * run.switches + i] = run.constants[first + 1.0 + i]
    for i in range(run.size):
        run.now[i] = run.y[i] = run.states[device * run.size + i]
    for i in range(run.moving):
        run.noise[i] = 0.0
    for switch in range(run.switches):
        run.side[switch] = run.sliding[switch] = run.offset[switch] = run.band[switch] = 0.0
        run.tested[3 * run.events + switch] = 0.0
        set_weights(run, switch, 0.0, 0.0)
    for event in range(run.events):
        run.past[event], run.timers[event], run.step_after[event] = 0.0, math.inf, 0.0
    start_records(run)


def _finish(run: Run) -> None:
    if run.stride > 1.0 and run.status == FINISHED:
        run.skipped = 0.0
        note_point(run, run.reached)
    run.unsettled = 1.0 if is_unsettled(run) else 0.0
    for i in range(run.size):
        run.states[run.device * run.size + i] = run.y[i]
    at = run.device * _SUMMARY_WIDTH
    for name in _SUMMARY_NAMES:
        run.summaries[at] = getattr(run, name)
        at += 1.0


def _advance(run: Run) -> None:
    """Try one step."""
    if run.changed or run.stale:
        take_rates(run, 0)
    stop = min(run.duration, run.segment_end, run.milestone)
    for event in range(run.events):
        if run.sources[event] >= 0:
            stop = min(stop, run.timers[event])
    # Long steps could stride over a sine's crests, and would leave the trace too thin to draw.
    run.h = min(run.h, 0.01 * run.duration, 0.5 / run.angular_frequency if run.sine != 0.0 else math.inf)
    run.span, run.steps = min(run.h, stop - run.reached), run.steps + 1.0
    run.changed = run.stale = run.stood_in = run.unsolved = run.noted = run.immediate = False
    error = _attempt(run)
    # A fourth root suits both methods well enough, and costs far less than a power.
    suited = run.span * min(max(0.85 / math.sqrt(math.sqrt(error)), 0.1), 5.0)
    run.h = max(suited, run.h) if error <= 1.0 and run.span < run.h else suited
    if error <= 1.0:
        _accept(run, stop)
    else:
        recall_unknowns(run)
        for i in range(run.moving):
            run.noise[i] *= suited / run.span
    # A step too short for the clock still moves the states, as a switching far faster than the run needs.
    run.stalled = run.stalled + (1e3 if run.unsolved else 1.0) if run.span < 1e-13 * run.reached else 0.0
    if run.h < 1e-30 * run.duration or run.stalled > 1e5:
        run.status = NO_SOLUTION if run.unsolved or run.stalled > run.steps else RUNAWAY


def _attempt(run: Run) -> float:
    """Take a step and look through it. Return its error over what is allowed."""
    n, tiny = run.moving, run.span <= _TINY * run.duration
    run.may_jump = tiny
    run.y[n - 1], run.since_jacobian = 0.0, run.since_jacobian + 1.0
    short, run.short_steps = run.short_steps > 0.0, max(run.short_steps - 1.0, 0.0)
    due = short or run.since_jacobian > _STEPS_PER_JACOBIAN
    if run.stiff or run.span <= 100.0 * _TINY * run.duration or due:
        take_jacobian(run)
        if short:
            run.span /= min(max(2.0 * run.span * fastest_rate(run), 1.0), 1e18)
        note_rounding(run)
        run.stiff = run.span * fastest_rate(run) > (0.7 if run.stiff else 2.0)
        run.since_jacobian = (
            0.0 if run.exact_slopes else -1.0 * n
        )  # differences cost a step for every few states
    for i in range(n):
        size = max(run.turnover, run.last_turnover, run.span * run.terms[i])
        if i < n - 1:
            size = max(_FLOOR * max(-run.ranges[i], run.ranges[n + i]), abs(run.y[i]))
            if run.exact_slopes == 0 and run.stiff:  # differences leak the errors of its kin into it
                size = max(size, run.kin_size[run.kin[i]])
            if run.sliders > 0.0:  # what is left of a rate that is balanced to 0 is rounding
                size = max(size, 1e-14 / run.tolerance * run.span * run.terms[i])
        size = math.inf if size == 0.0 and tiny else size
        # A state that has only just left 0, or that symmetry holds there, cannot be had to a share of itself.
        run.scale[i] = max(size, run.noise[i], _NOTHING)
    error = 0.0
    if run.stiff:
        error = stiff_step(run) / run.tolerance
    else:
        error = explicit_step(run) / run.tolerance
    if error <= 1.0:
        look_through(run)
        if not tiny:
            if run.curved:
                error = max(error, voltage_error(run))
            error = max(error, 16.0) if is_too_coarse(run) else error
    return math.inf if run.unsolved else error


def _accept(run: Run, stop: float) -> None:
    if run.fresh_event >= 0.0:
        for event in range(run.events):
            run.step_after[event] = run.h if event == run.fresh_event else run.step_after[event]
        run.fresh_event = -1.0
    share, before, there = first_due(run)
    run.changed = share <= 1.0
    if run.changed:
        share = locate(run, share, before, there)
    share = min(share, 1.0)
    if run.trace_room:
        _trace_step(run, share)
    arrived = share == 1.0 and run.span == stop - run.reached
    run.reached = stop if arrived else min(run.reached + share * run.span, stop)
    if run.trace_room:
        note_point(run, run.reached)
    run.noted, run.changed = run.changed and not arrived, run.changed or run.reached == stop
    if run.probed:
        note_probes(run)
    note_step(run, share)
    for i in range(run.size):
        run.y[i] = run.now[i]
    if not run.changed:
        keep_first_look(run)
        run.stale = run.stiff
        if not run.stiff:
            for i in range(run.moving):
                run.k[i] = run.k[6 * run.moving + i]


def _trace_step(run: Run, share: float) -> None:
    """Note the looks before `share`, and come back to the very point from which the run goes on."""
    for i in range(run.size - run.unknowns, run.size):
        run.solved[i] = run.now[i]
    recall_unknowns(run)
    for look in range(1, LOOKS):
        if look < share * LOOKS:
            move_to(run, look * (1.0 / LOOKS))
            complete(run)
            note_point(run, run.reached + look * (1.0 / LOOKS) * run.span)
    move_to(run, share)
    for i in range(run.size - run.unknowns, run.size):
        run.now[i] = run.solved[i]
    if run.sliders > 0.0:
        take_look(run)
