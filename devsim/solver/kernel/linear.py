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
    call(run.jacobian, run.now, run.out)
    for entry in range(run.row_starts[run.moving] + run.moving):
        # An infinite slope, as a root has at 0, would make the step 0 and its error too.
        run.slopes[entry] = run.out[entry] if math.isfinite(run.out[entry]) else 0.0
    if run.sliders > 0.0:
        _take_differences(run)


def _take_differences(run: Run) -> None:
    """While a switch slides its weights move with the states, which the model's own Jacobian leaves out."""
    n = run.moving
    for column in range(n):
        place = column
        size = max(abs(run.y[column]), 1e-4 * max(-run.ranges[column], run.ranges[n + column]))
        if column == n - 1:  # nothing depends on the energy, so the input takes its turn
            place, size = run.input, abs(run.now[run.input])
        kept, nudge = run.now[place], 1e-7 * size if size > 0.0 else 1e-12
        run.now[place] = kept + nudge
        take_rates(run, 1)
        run.now[place] = kept
        for row in range(n):
            slope = (run.k[n + row] - run.k[row]) / nudge
            if column == n - 1:
                run.slopes[run.row_starts[n] + row] = slope
            else:
                for entry in range(run.row_starts[row], run.row_starts[row + 1]):
                    if run.columns[entry] == column:
                        run.slopes[entry] = slope


def rounding_error(run: Run, row: int) -> float:
    """Return how far the rounding of the states, the input and the clock may move a state in this step."""
    reach = abs(run.now[run.input]) + abs(input_slope(run, run.reached)) * run.reached
    total = abs(run.slopes[run.row_starts[run.moving] + row]) * reach
    for entry in range(run.row_starts[row], run.row_starts[row + 1]):
        total += abs(run.slopes[entry] * run.y[run.columns[entry]])
    return 2e-16 * total * min(run.span, 1.0 / abs(run.slopes[run.diagonals[row]]))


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
