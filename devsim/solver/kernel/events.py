"""At a point where something may jump: set the switches, and fire events, until nothing more is due."""

from __future__ import annotations

import math

from devsim.compiler.llvm.language import call
from devsim.solver.kernel.looks import distance, keep_first_look, matters, slack
from devsim.solver.kernel.point import enter_segment, set_input, set_weights, take_look
from devsim.solver.kernel.records import (
    note_firing,
    note_point,
    note_probes,
    note_rise,
    note_spike,
    note_voltage,
    pass_milestone,
)
from devsim.solver.kernel.run import AFTER, CROSSES, Run
from devsim.solver.summary import CHATTER, NO_SOLUTION, SWITCHING

_MAX_CHANGES_AT_ONCE = 1000
_SHORT_STEPS = 200.0  # enough for a rounding to grow to full size


def _set_switches(run: Run) -> bool:
    """Bring the switches into line with the latest look. Return whether any changed."""
    changed, run.sliders = False, 0.0
    for switch in range(run.switches):
        margin, side, sliding = run.values[switch], run.side[switch], run.sliding[switch]
        clamped = margin == 0.0 and run.margin[switch] != 0.0 and sliding == 0.0
        if clamped or not (matters(run, switch) and abs(margin - run.margin[switch]) <= run.band[switch]):
            # It was set to the very level, it jumped, or nobody followed it.
            side, sliding = 1.0 if margin > 0.0 else -1.0 if margin < 0.0 else 0.0, 0.0
            run.offset[switch] = 0.0
        elif sliding > 0.0:
            if not slack(run, switch) > 0.0:
                rises, falls = run.drift_above[switch] >= 0.0, run.drift_below[switch] <= 0.0
                side, sliding = 1.0 if rises and not falls else -1.0 if falls and not rises else side, 0.0
                # It may have crept a rounding to the wrong side.
                run.offset[switch] = margin if side * margin < 0.0 else 0.0
        elif distance(run, switch) < 0.0:
            # The next look shows whether it goes through or slides.
            side, sliding = (
                1.0 if margin > run.offset[switch] else -1.0,
                1.0 if switch < run.slidable else 0.0,
            )
        changed = changed or side != run.side[switch] or sliding != run.sliding[switch]
        run.side[switch], run.sliding[switch], run.margin[switch] = side, sliding, margin
        run.sliders += sliding
        if sliding == 0.0:
            set_weights(run, switch, 1.0 if side > 0.0 else 0.0, 1.0 if side < 0.0 else 0.0)
    return changed


def _next_event(run: Run) -> float:
    """Return the first event that is due, or -1."""
    call(run.tests, run.now, run.out)
    for i in range(3 * run.events + run.switches):
        run.tested[i] = run.out[i]
    found = -1.0
    for event in range(run.events):
        allowed = run.tested[run.events + event]
        if run.triggers[event] == AFTER:
            if run.timers[event] <= run.reached and found < 0.0:
                found = event if allowed > 0.0 else found
                run.timers[event] = math.inf
        else:
            found = event if found < 0.0 and run.tested[event] * allowed > run.past[event] else found
    return found if run.started else -1.0


def _fire(run: Run, fired: float) -> None:
    for event in range(run.events):
        if run.sources[event] >= 0:
            due = run.reached + run.tested[2 * run.events + event]
            run.timers[event] = due if run.sources[event] == fired else run.timers[event]
        if event == fired:
            run.past[event] = 1.0 if run.triggers[event] == CROSSES else 0.0
            if event == run.events - 1:
                note_rise(run)
            else:
                note_firing(run, event)
                if event == run.spike:
                    note_spike(run)
                run.event, run.fresh_event = fired, fired
                run.h = run.step_after[event] if run.step_after[event] > 0.0 else run.h
                call(run.actions[event], run.now, run.out)
                for i in range(run.target_starts[event], run.target_starts[event + 1]):
                    run.now[run.targets[i]] = run.out[i - run.target_starts[event]]


def settle(run: Run) -> None:
    enter_segment(run)
    run.may_jump = True
    if run.reached >= run.milestone:
        pass_milestone(run)
    for switch in range(run.switches):
        run.margin[switch] = run.values[switch]
    limit = _MAX_CHANGES_AT_ONCE + 10.0 * (run.events + run.switches)
    busy, rounds, fired, flipped = True, 0.0, False, False
    while busy and rounds <= limit:
        # An edge counts as past if its condition held before the drive came on.
        set_input(run, run.reached)
        run.now[run.input] = run.now[run.input] if run.started else 0.0
        run.unsolved, rounds = False, rounds + 1.0
        take_look(run)
        changed = _set_switches(run)
        flipped, busy = flipped or changed, changed and run.nested > 0
        if not busy:
            event = _next_event(run)
            if run.started and run.unsolved:
                run.status = NO_SOLUTION
            elif run.started:
                note_voltage(run, run.values[run.width - 1], run.values[run.width - 1])
                if run.probed:
                    note_probes(run)
                if run.trace_room and not (run.noted and event >= 0.0):
                    note_point(run, run.reached)
                if event >= 0.0:
                    _fire(run, event)
                    busy, fired, run.noted = True, True, False
            if event < 0.0:
                for edge in range(run.events):
                    if run.triggers[edge] == CROSSES:
                        run.past[edge] = run.tested[edge]
                busy, run.started = not run.started, True
    for i in range(run.size):
        run.y[i] = run.now[i] if i < run.size - run.unknowns or not run.unsolved else run.y[i]
    keep_first_look(run)
    if fired or flipped:
        # Right at a switch, slopes may be infinite.
        run.since_jacobian = min(run.since_jacobian, 0.0)
        for i in range(run.moving):
            run.noise[i] = 0.0
        if run.immediate or run.reached - run.quiet_since <= 1e-9 * run.duration:
            run.burst += 1.0
        else:
            run.burst, run.quiet_since = 0.0, run.reached
        # Past a fold, a long implicit step follows the unstable branch, back over the switch. Short ones escape.
        run.short_steps = _SHORT_STEPS if run.burst > 0.5 * limit and not fired else run.short_steps
    if busy or run.burst > limit:
        run.status = CHATTER if fired else SWITCHING
