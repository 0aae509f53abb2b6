"""The Jacobian, and a sparse LU factorisation whose pattern was worked out beforehand."""

from __future__ import annotations

import math

from devsim.compiler.llvm.language import call
from devsim.solver.kernel.point import complete, input_slope, set_input, take_rates
from devsim.solver.kernel.run import Run


def take_jacobian(run: Run) -> None:
    """At the step's start."""
    for i in range(run.moving):
        run.now[i] = run.y[i]
    set_input(run, run.reached)
    complete(run)
    entries = run.row_starts[run.moving] + run.moving
    if run.exact_slopes:
        call(run.jacobian, run.now, run.out)
        for entry in range(entries):
            run.slopes[entry] = run.out[entry]
    # While a switch slides its weights move with the states, which the model's own Jacobian leaves out.
    if run.sliders > 0.0 or run.exact_slopes == 0:
        _take_differences(run)
    for entry in range(entries):
        # An infinite slope, as a root has at 0, would make the step 0 and its error too.
        run.slopes[entry] = run.slopes[entry] if math.isfinite(run.slopes[entry]) else 0.0


def _take_differences(run: Run) -> None:
    n, nudge = run.moving, 0.0
    # A state near 0 is nudged by the size of its kin, or the change would be lost in their rounding.
    for i in range(n):
        run.kin_size[i] = 0.0
    for i in range(n - 1):
        largest = max(-run.ranges[i], run.ranges[n + i])
        run.kin_size[run.kin[i]] = max(run.kin_size[run.kin[i]], 1e-2 * largest)
    for column in range(n):
        place = column
        size = max(abs(run.y[column]), run.kin_size[run.kin[column]])
        if column == n - 1:  # nothing depends on the energy, so the input takes its turn
            place, size = run.input, abs(run.now[run.input])
        kept, nudge = run.now[place], 1e-7 * size if size > 0.0 else 1e-12
        run.now[place] = kept + nudge
        take_rates(run, 1)
        run.now[place] = kept
        for i in range(run.column_starts[column], run.column_starts[column + 1]):
            row = run.column_rows[i]
            run.slopes[run.column_entries[i]] = (
                (run.k[n + row] - run.k[row]) / nudge if column < n - 1 else 0.0
            )
    for row in range(n):
        run.slopes[run.row_starts[n] + row] = (run.k[n + row] - run.k[row]) / nudge


def note_rounding(run: Run) -> None:
    """Work out how far the rounding of the states, the input and the clock may move each state in this step."""
    reach = abs(run.now[run.input]) + abs(input_slope(run, run.reached)) * run.reached
    for row in range(run.moving):
        total = abs(run.slopes[run.row_starts[run.moving] + row]) * reach
        for entry in range(run.row_starts[row], run.row_starts[row + 1]):
            total += abs(run.slopes[entry] * run.y[run.columns[entry]])
        run.spare[row] = min(run.span, 1.0 / abs(run.slopes[run.diagonals[row]]))
        run.noise[row] = 2e-15 / run.tolerance * total * run.spare[row]
    for _ in range(2):  # a state that follows another takes on its errors
        for row in range(run.moving):
            for entry in range(run.row_starts[row], run.row_starts[row + 1]):
                share = min(abs(run.slopes[entry]) * run.spare[row], 1.0)
                run.noise[row] = max(run.noise[row], share * run.noise[run.columns[entry]])


def fastest_rate(run: Run) -> float:
    """Return an estimate of the Jacobian's largest eigenvalue that does not depend on the states' units."""
    largest = 0.0
    for entry in range(run.row_starts[run.moving]):
        if run.mirrors[entry] >= 0:
            largest = max(largest, abs(run.slopes[entry] * run.slopes[run.mirrors[entry]]))
    return math.sqrt(largest)


def factorise(run: Run, shift: float) -> None:
    """Factorise shift - Jacobian. A bad pivot only spoils this step, and a shorter one strengthens the diagonal."""
    starts, columns, work, factors = run.row_starts, run.columns, run.spare, run.factors
    for row in range(run.moving):
        for entry in range(starts[row], starts[row + 1]):
            work[columns[entry]] = -run.slopes[entry]
        work[row] += shift
        for entry in range(starts[row], run.diagonals[row]):
            above = columns[entry]
            multiple = work[above] * factors[run.diagonals[above]]
            work[above] = multiple
            for other in range(run.diagonals[above] + 1, starts[above + 1]):
                work[columns[other]] -= multiple * factors[other]
        work[row] = 1.0 / work[row]
        for entry in range(starts[row], starts[row + 1]):
            factors[entry] = work[columns[entry]]


def back_substitute(run: Run, stage: int) -> None:
    """Divide a stage by the factorised matrix, in place."""
    at = stage * run.moving
    for row in range(run.moving):
        total = run.k[at + row]
        for entry in range(run.row_starts[row], run.diagonals[row]):
            total -= run.factors[entry] * run.k[at + run.columns[entry]]
        run.k[at + row] = total
    for row in range(run.moving - 1, -1, -1):
        total = run.k[at + row]
        for entry in range(run.diagonals[row] + 1, run.row_starts[row + 1]):
            total -= run.factors[entry] * run.k[at + run.columns[entry]]
        run.k[at + row] = total * run.factors[run.diagonals[row]]
