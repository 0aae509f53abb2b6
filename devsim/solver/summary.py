"""What the solver keeps of a run. Its size does not grow with the steps or the spikes."""

from __future__ import annotations

import numpy as np

FINISHED, CHATTER, RUNAWAY, TOO_LONG, DIVERGING = range(5)

SUMMARY = np.dtype(
    [
        ("status", np.int64),
        ("reached", np.float64),  # the time at which it ended
        ("event", np.int64),  # the last one
        ("spikes", np.int64),
        ("unsettled", np.int64),  # a state still moved in the last tenth of the run
        # The trace: rows filled, points seen, and points for each row.
        ("rows", np.int64),
        ("points", np.int64),
        ("stride", np.int64),
        # The whole cycles of the second half of the run, or else the last one.
        ("cycles", np.int64),
        ("begin", np.float64),
        ("end", np.float64),
        ("energy", np.float64),
        ("first_period", np.float64),
        ("last_period", np.float64),
        ("longest_period", np.float64),
        ("first_swing", np.float64),  # of the voltage, from peak to peak
        ("last_swing", np.float64),
        ("total_swing", np.float64),
        ("shrinking", np.int64),  # each swing was smaller than the one before
    ]
)
