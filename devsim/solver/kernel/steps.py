"""One step, explicit or stiff. Each fills the interpolant, and returns its largest relative error."""

from __future__ import annotations

import math

from devsim.solver.kernel.linear import back_substitute, factorise
from devsim.solver.kernel.point import input_slope, move_to, set_input, take_rates
from devsim.solver.kernel.run import Run

# fmt: off
# Dormand and Prince's 5(4) pair, and its continuous extension. Matrices are flat, with six to a row.
_NODES = (0.0, 1 / 5, 3 / 10, 4 / 5, 8 / 9, 1.0, 1.0)
_WEIGHTS = (
    0.0, 0.0, 0.0, 0.0, 0.0, 0.0,
    1 / 5, 0.0, 0.0, 0.0, 0.0, 0.0,
    3 / 40, 9 / 40, 0.0, 0.0, 0.0, 0.0,
    44 / 45, -56 / 15, 32 / 9, 0.0, 0.0, 0.0,
    19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729, 0.0, 0.0,
    9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656, 0.0,
    35 / 384, 0.0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84,
)
_ERROR = (71 / 57600, 0.0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40)
_BULGE = (
    -12715105075 / 11282082432, 0.0, 87487479700 / 32700410799, -10690763975 / 1880347072,
    701980252875 / 199316789632, -1453857185 / 822651844, 69997945 / 29380423,
)
# Hairer and Wanner's RODAS, an L-stable Rosenbrock 4(3) pair, and its continuous extension.
_GAMMA = 0.25
_STIFF_NODES = (0.0, 0.386, 0.21, 0.63, 1.0, 1.0)
_TIME_SHARES = (0.25, -0.1043, 0.1035, -0.0362, 0.0, 0.0)
_STIFF_WEIGHTS = (
    0.0, 0.0, 0.0, 0.0, 0.0, 0.0,
    1.544, 0.0, 0.0, 0.0, 0.0, 0.0,
    0.9466785280815826, 0.2557011698983284, 0.0, 0.0, 0.0, 0.0,
    3.314825187068521, 2.896124015972201, 0.9986419139977817, 0.0, 0.0, 0.0,
    1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895, 0.0, 0.0,
    1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895, 1.0, 0.0,
)
_COUPLINGS = (
    0.0, 0.0, 0.0, 0.0, 0.0, 0.0,
    -5.6688, 0.0, 0.0, 0.0, 0.0, 0.0,
    -2.430093356833875, -0.2063599157091915, 0.0, 0.0, 0.0, 0.0,
    -0.1073529058151375, -9.594562251023355, -20.47028614809616, 0.0, 0.0, 0.0,
    7.496443313967647, -10.24680431464352, -33.99990352819905, 11.7089089320616, 0.0, 0.0,
    8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136, -6.058818238834054, 0.0,
)
_BEND = (10.12623508344586, -7.487995877610167, -34.80091861555747, -7.992771707568823, 1.025137723295662)
_TWIST = (-0.6762803392801253, 6.087714651678606, 16.43084320892478, 24.76722511418386, -6.594389125716872)
# fmt: on


def _relative(error: float, value: float, scale: float) -> float:
    return abs(error) / max(scale, abs(value)) if math.isfinite(error + value) else math.inf


def _combined(run: Run, matrix: tuple[float, ...], stage: int, i: int) -> float:
    total = 0.0
    for j in range(stage):
        total = total + matrix[6 * stage + j] * run.k[j * run.moving + i]
    return total


def explicit_step(run: Run) -> float:
    """Afterwards the last stage is the rates at the end."""
    n, h, k, dense = run.moving, run.span, run.k, run.dense
    for stage in range(1, 7):
        for i in range(n):
            run.now[i] = run.y[i] + h * _combined(run, _WEIGHTS, stage, i)
        set_input(run, run.reached + _NODES[stage] * h)
        take_rates(run, stage)
    worst = 0.0
    for i in range(n):
        error, bulge, end = 0.0, 0.0, run.now[i]
        for j in (0, 2, 3, 4, 5, 6):
            error = error + _ERROR[j] * k[j * n + i]
            bulge = bulge + _BULGE[j] * k[j * n + i]
        rise = end - run.y[i]
        bend = h * k[i] - rise
        dense[i], dense[n + i], dense[2 * n + i] = run.y[i], rise, bend
        dense[3 * n + i], dense[4 * n + i] = rise - h * k[6 * n + i] - bend, h * bulge
        worst = max(worst, _relative(h * error, end, run.scale[i]))
    return worst


def stiff_step(run: Run) -> float:
    """It needs the Jacobian. It keeps the first stage, and has its own six after it."""
    n, h, k, dense = run.moving, run.span, run.k, run.dense
    factorise(run, 1.0 / (_GAMMA * h))
    pace = h * input_slope(run, run.reached)
    for stage in range(6):
        at = (stage + 1) * n
        if stage:
            for i in range(n):
                run.now[i] = run.y[i] + _combined(run, _STIFF_WEIGHTS, stage, n + i)
            set_input(run, run.reached + _STIFF_NODES[stage] * h)
            take_rates(run, stage + 1)
        for i in range(n):
            driven = _TIME_SHARES[stage] * pace * run.slopes[run.row_starts[n] + i]
            k[at + i] = (k[at + i] if stage else k[i]) + _combined(run, _COUPLINGS, stage, n + i) / h + driven
        back_substitute(run, stage + 1)
    worst = 0.0
    for i in range(n):
        bend, twist, end = 0.0, 0.0, run.now[i] + k[6 * n + i]
        for j in (0, 1, 2, 3, 4):
            bend = bend + _BEND[j] * k[(j + 1) * n + i]
            twist = twist + _TWIST[j] * k[(j + 1) * n + i]
        dense[i], dense[n + i], dense[2 * n + i] = run.y[i], end - run.y[i], bend
        dense[3 * n + i], dense[4 * n + i] = twist, 0.0
        worst = max(worst, _relative(k[6 * n + i], end, run.scale[i]))
    if worst <= run.tolerance:
        for quarter in range(1, 4, 2):
            worst = max(worst, 0.1 * _error_within(run, 0.25 * quarter))
    return worst


def _error_within(run: Run, s: float) -> float:
    """A state that follows another at once is right at a step's end however long the step, but not within it."""
    n, worst = run.moving, 0.0
    move_to(run, s)
    take_rates(run, 1)
    for i in range(n):
        bend = (1.0 - 2.0 * s) * run.dense[2 * n + i] + s * (2.0 - 3.0 * s) * run.dense[3 * n + i]
        run.k[n + i] -= (run.dense[n + i] + bend) / run.span
    back_substitute(run, 1)
    for i in range(n):
        worst = max(worst, _relative(run.k[n + i], run.y[i] + run.dense[n + i], run.scale[i]))
    return worst
