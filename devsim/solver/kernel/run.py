"""Everything that the integrator is given, and all that it remembers of one device."""

from __future__ import annotations

import math

from devsim.compiler.llvm.language import Floats, Ints, Table

WHEN, CROSSES, AFTER = range(3)


class Run:
    # The model's functions, by address. `solver.equations` says what each gives.
    rates: int
    live_rates: int
    looks: int
    live_looks: int
    sizes: int
    tests: int
    drifts: int
    jacobian: int
    newton_start: int
    newton: int
    outputs: int
    probes: int
    actions: Ints

    # The model's shape. `now` holds its states, its unknowns, Newton's memory, the input, the input's slope, the
    # level that counts cycles without spikes, two weights for each switch, and the coefficients.
    moving: int  # the states that are integrated; the last is the energy drawn in this step
    size: int  # all states and unknowns
    unknowns: int
    input: int  # its place in `now`
    coefficients: int
    switches: int
    slidable: int  # the first switches
    nested: int  # whether a look depends on the switches' weights
    centres: int  # in a look, the switches' margins are followed by landmarks of two kinds, and the voltage
    divisors: int
    wavy: int  # whether a sine may shape them
    width: int  # of a look
    curved: int  # whether the voltage needs an error control of its own
    shown: int  # outputs
    probed: int  # expressions whose highest values are kept
    events: int  # the last is the voltage's rise through the level
    spike: int
    logged: int  # events whose times are kept
    logs: Ints  # each event's place among those, or -1
    triggers: Ints
    sources: Ints
    target_starts: Ints  # the states that each event assigns, as compressed rows
    targets: Ints
    row_starts: Ints  # the Jacobian's entries and their fill, as compressed rows
    columns: Ints
    diagonals: Ints
    mirrors: Ints  # the entry across the diagonal, or -1
    column_starts: Ints  # the same entries, as compressed columns
    column_entries: Ints
    column_rows: Ints
    kin: Ints  # for each integrated state, the first of its unit
    exact_slopes: int  # whether the model gives its Jacobian

    # The task.
    devices: int
    lanes: int
    duration: float
    tolerance: float
    max_steps: float
    steady_from: float
    counts_rises: int
    sine: float
    angular_frequency: float
    segment_count: int
    segments: Table  # (start, value, slope)
    stairs: int  # whether each device has `levels` in place of the segments' values, and `counts` of spikes
    reads: int  # whether the first probe's value at the end of each segment goes to `readings`
    stop: Table

    # With a row for each device.
    states: Table  # in and out
    constants: Table  # the gain on the drive, and the coefficients
    levels: Table
    counts: Table
    readings: Table
    peaks: Table  # in and out
    summaries: Table
    kept_cycles: int
    latest_cycles: Table
    firing_room: int
    firing_counts: Table
    firing_times: Table

    # For a single device.
    trace_room: int
    trace: Table

    # Work space.
    now: Floats  # what the model's functions read
    out: Floats  # and write
    y: Floats  # the states and unknowns at `reached`
    solved: Floats  # a copy of the unknowns
    k: Floats  # [7, moving] stages; the first is the rates at `reached`
    dense: Floats  # [5, moving] the step's interpolant
    scale: Floats  # [moving] what an error is relative to
    terms: Floats  # [moving] the size of a rate's terms
    noise: Floats  # [moving] its rounding error in a step, over the tolerance
    kin_size: Floats  # [moving] a hundredth of the largest state of each unit
    spare: Floats  # [moving]
    ranges: Floats  # [4, moving] lowest and highest, ever and lately
    slopes: Floats  # the Jacobian's entries, then its column for the input
    factors: Floats
    values: Floats  # of the latest look
    seen: Floats  # [5, width] the looks of a step
    side: Floats  # of each switch: 1, -1, or 0 on a tie
    margin: Floats  # as it was before a change
    band: Floats  # a margin this near to 0 may be rounding
    grace: Floats  # how far it may go past 0 in this step
    offset: Floats
    sliding: Floats
    drift_below: Floats
    drift_above: Floats
    watched: Floats
    tested: Floats  # [3, events] holds, is allowed and delay; then whether each switch matters
    past: Floats  # 1 for an edge that has not yet fallen again
    timers: Floats
    step_after: Floats  # the size that suited after each event
    tallies: Floats  # of the cycle under way

    # Variables. Those of `summary.SUMMARY` come first.
    status: float = 0.0
    reached: float = 0.0
    steps: float = 0.0
    event: float = 0.0
    spikes: float = 0.0
    total_energy: float = 0.0
    unsettled: float = 0.0
    rows: float = 0.0
    stride: float = 1.0
    cycles: float = 0.0
    spikeless: float = 0.0
    begin: float = 0.0
    end: float = 0.0
    energy: float = 0.0
    first_period: float = 0.0
    last_period: float = 0.0
    longest_period: float = 0.0
    squares: float = 0.0
    first_swing: float = 0.0
    last_swing: float = 0.0
    total_swing: float = 0.0
    shrinking: float = 0.0
    unlike: float = 0.0

    device: float = 0.0
    gain: float = 0.0
    segment: float = -1.0
    segment_start: float = 0.0
    segment_end: float = 0.0
    segment_value: float = 0.0
    segment_slope: float = 0.0
    h: float = 0.0  # the step that suits
    span: float = 0.0  # the step under way
    started: bool = False  # the drive is on
    changed: bool = True  # something may jump at `reached`
    stale: bool = False  # the first stage is not yet the rates there
    noted: bool = False  # this point is in the trace
    unsolved: bool = False  # Newton's method failed since this was cleared
    stood_in: bool = False  # a live twin was needed since this was cleared
    may_jump: bool = True  # an unknown may leave its branch, since a shorter step would not keep it there
    stiff: bool = False
    since_jacobian: float = 0.0
    sliders: float = 0.0
    fresh_event: float = -1.0  # no step has been taken since it
    immediate: bool = False  # the switch that ended the step was at its edge from the start
    burst: float = 0.0
    quiet_since: float = -math.inf
    short_steps: float = 0.0  # still to be taken, each within the fastest time constant
    stalled: float = 0.0
    skipped: float = 0.0  # points to leave out before the trace's next row
    turnover: float = 0.0  # the energy of this cycle, counted without signs
    last_turnover: float = 0.0
    peak_voltage: float = 0.0
    milestone: float = 0.0
    spikes_then: float = -1.0
    ripple: float = 0.0  # a smaller swing is no cycle
