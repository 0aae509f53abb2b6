"""One adaptive step, explicit or stiff. This file's text is compiled together with a model's functions.

A step fills `dense` [5, MOVING], which `interpolate` reads, and returns its error over the tolerance.
A drive is (segment start, value there, slope, sine amplitude, angular frequency).
"""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from devsim.solver import stack

if TYPE_CHECKING:
    # Defined by the generated text in front of this one.
    given: Any = None
    MOVING = ENERGY = compiled = inlined = rates = jacobian = given

# Dormand and Prince's 5(4) pair, and its continuous extension.
_NODES = np.array([0, 1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1])
_WEIGHTS = np.array([
    [0, 0, 0, 0, 0, 0],
    [1 / 5, 0, 0, 0, 0, 0],
    [3 / 40, 9 / 40, 0, 0, 0, 0],
    [44 / 45, -56 / 15, 32 / 9, 0, 0, 0],
    [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729, 0, 0],
    [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656, 0],
    [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
])  # fmt: skip
_ERROR = np.array([71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40])
_BULGE = np.array([
    -12715105075 / 11282082432, 0, 87487479700 / 32700410799, -10690763975 / 1880347072,
    701980252875 / 199316789632, -1453857185 / 822651844, 69997945 / 29380423,
])  # fmt: skip
# Shampine and Reichelt's L-stable Rosenbrock 2(3) pair.
_GAMMA, _THIRD = 1 / (2 + math.sqrt(2)), 6 + math.sqrt(2)
WIDER = MOVING + 1  # columns of a matrix with one more beside it


@inlined
def drive_at(drive: Any, t: float) -> float:
    level = drive[1] + drive[2] * (t - drive[0])
    return level + drive[3] * math.sin(drive[4] * t) if drive[3] else level


@inlined
def interpolate(dense: Any, s: float, y: Any) -> None:
    """Set `y` to the solution at the share `s` of the last step."""
    for i in range(MOVING):
        y[i] = dense[0, i] + s * (
            dense[1, i] + (1 - s) * (dense[2, i] + s * (dense[3, i] + (1 - s) * dense[4, i]))
        )


@inlined
def _relative(error: float, value: float, size: float) -> float:
    """`size` is infinite for a state that is not controlled."""
    if not math.isfinite(error + value):
        return math.inf
    return abs(error) / max(size, abs(value), 1e-300)


@inlined
def _stage(stage: int, y: Any, t: float, h: float, drive: Any, c: Any, k: Any, end: Any) -> None:
    for i in range(MOVING):
        total = y[i]
        for j in range(6):
            total = total + h * _WEIGHTS[stage, j] * k[j, i] if _WEIGHTS[stage, j] else total
        end[i] = total
    rates(end, drive_at(drive, t + _NODES[stage] * h), c, k, stage)


@inlined
def explicit_step(
    y: Any, t: float, h: float, drive: Any, c: Any, sizes: Any, k: Any, end: Any, dense: Any
) -> float:
    """`k[0]` holds the rates at `t`; afterwards `k[6]` holds those at the end."""
    # Written out, since the compiler leaves a loop rolled and its arrays in memory.
    _stage(1, y, t, h, drive, c, k, end)
    _stage(2, y, t, h, drive, c, k, end)
    _stage(3, y, t, h, drive, c, k, end)
    _stage(4, y, t, h, drive, c, k, end)
    _stage(5, y, t, h, drive, c, k, end)
    _stage(6, y, t, h, drive, c, k, end)
    worst = 0.0
    for i in range(MOVING):
        error = bulge = 0.0
        for j in range(7):
            error += _ERROR[j] * k[j, i]
            bulge += _BULGE[j] * k[j, i]
        dense[0, i], dense[1, i], dense[4, i] = y[i], end[i] - y[i], h * bulge
        dense[2, i] = h * k[0, i] - dense[1, i]
        dense[3, i] = dense[1, i] - h * k[6, i] - dense[2, i]
        worst = max(worst, _relative(h * error, end[i], sizes[i] if i < ENERGY else math.inf))
    return worst


@compiled
def _eliminate(work: Any) -> None:
    """Make the square part of `work` diagonal. LAPACK's overhead exceeds this whole job."""
    for column in range(MOVING):
        pivot = column
        for row in range(column + 1, ENERGY):
            if abs(work[row, column]) > 1e3 * abs(work[pivot, column]):
                pivot = row
        for j in range(MOVING + 1):
            work[column, j], work[pivot, j] = work[pivot, j], work[column, j]
        for row in range(MOVING):
            factor = work[row, column] / work[column, column]
            for j in range(column, MOVING + 1 if row != column and factor else 0):
                work[row, j] -= factor * work[column, j]


@inlined
def _solve(matrix: Any, scale: float, k: Any, stage: int) -> None:
    """Overwrite `k[stage]` with x, where (1 - scale * matrix) x = k[stage]."""
    work = stack.matrix(MOVING, WIDER)
    for i in range(MOVING):
        for j in range(MOVING):
            work[i, j] = (i == j) - scale * matrix[i, j]
        work[i, MOVING] = k[stage, i]
    _eliminate(work)
    for i in range(MOVING):
        k[stage, i] = work[i, MOVING] / work[i, i]


@inlined
def stiff_step(
    y: Any,
    t: float,
    h: float,
    drive: Any,
    c: Any,
    sizes: Any,
    k: Any,
    end: Any,
    dense: Any,
    slopes: Any,
) -> float:
    """As `explicit_step`. `slopes` [MOVING, MOVING + 1] gets the Jacobian, with the drive's column last."""
    jacobian(y, drive_at(drive, t), c, slopes)
    pace = h * _GAMMA * (drive[2] + drive[3] * drive[4] * math.cos(drive[4] * t))
    for i in range(MOVING):
        k[1, i] = k[0, i] + pace * slopes[i, MOVING]
    _solve(slopes, h * _GAMMA, k, 1)
    for i in range(MOVING):
        end[i] = y[i] + h / 2 * k[1, i]
    rates(end, drive_at(drive, t + h / 2), c, k, 4)
    for i in range(MOVING):
        k[2, i] = k[4, i] - k[1, i]
    _solve(slopes, h * _GAMMA, k, 2)
    for i in range(MOVING):
        k[2, i] += k[1, i]
        end[i] = y[i] + h * k[2, i]
    rates(end, drive_at(drive, t + h), c, k, 6)
    for i in range(MOVING):
        k[3, i] = k[6, i] - _THIRD * (k[2, i] - k[4, i]) - 2 * (k[1, i] - k[0, i]) + pace * slopes[i, MOVING]
    _solve(slopes, h * _GAMMA, k, 3)
    worst = 0.0
    for i in range(MOVING):
        dense[0, i], dense[1, i], dense[3, i], dense[4, i] = y[i], end[i] - y[i], 0.0, 0.0
        dense[2, i] = h * (k[1, i] - k[2, i]) / (1 - 2 * _GAMMA)
        worst = max(
            worst,
            _relative(
                h / 6 * (k[1, i] - 2 * k[2, i] + k[3, i]), end[i], sizes[i] if i < ENERGY else math.inf
            ),
        )
    return worst


@inlined
def fastest_rate(slopes: Any) -> float:
    """Return an estimate of the Jacobian's largest eigenvalue that does not depend on the states' units."""
    fastest = 0.0
    for i in range(MOVING):
        for j in range(i + 1):
            fastest = max(fastest, math.sqrt(abs(slopes[i, j] * slopes[j, i])))
    return fastest
