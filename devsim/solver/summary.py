"""What the solver keeps of a run. Its size does not grow with the steps or the spikes."""

from __future__ import annotations

import numpy as np

FINISHED, CHATTER, RUNAWAY, TOO_LONG, DIVERGING, NO_SOLUTION, SWITCHING, RESTLESS = range(8)

SUMMARY = np.dtype(
    [
        ("status", np.int64),
        ("reached", np.float64),  # the time at which it ended
        ("steps", np.int64),
        ("event", np.int64),  # the last one
        ("spikes", np.int64),
        ("total_energy", np.float64),
        ("unsettled", np.int64),  # a state still moved in the last tenth of the run
        # The trace: rows filled, and points for each row.
        ("rows", np.int64),
        ("stride", np.int64),
        # The whole cycles of the second half of the run, or else the last one.
        ("cycles", np.int64),
        ("spikeless", np.int64),  # they are rises of the voltage, since no spike fired
        ("begin", np.float64),
        ("end", np.float64),
        ("energy", np.float64),
        ("first_period", np.float64),
        ("last_period", np.float64),
        ("longest_period", np.float64),
        ("squares", np.float64),  # the sum of (period - first_period)²
        ("first_swing", np.float64),  # of the voltage, from peak to peak
        ("last_swing", np.float64),
        ("total_swing", np.float64),
        ("shrinking", np.int64),  # each swing was smaller than the one before
        ("unlike", np.float64),  # the largest relative change of period or swing from one cycle to the next
    ]
)

# Of each of the latest cycles. Cycle number n stands in place n % KEPT_CYCLES.
CYCLE = ("interval", "lowest", "highest", "energy")
KEPT_CYCLES = 512
