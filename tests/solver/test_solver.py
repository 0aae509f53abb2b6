"""Stiffness, size, unknowns, lanes, interruption and the cache."""

import signal
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from scipy.special import gammainc, lambertw

import devsim
from devsim.solver import sparsity
from devsim.solver.drive import UNIT_DRIVE, Drive
from devsim.solver.solve import Solver, solver_of
from tests.solver.models import RESET, last, model

pytestmark = pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")


def test_robertsons_stiff_reactions():
    equations = [
        "da/dt = -0.04 * a + 1e4 * b * c",
        "db/dt = 0.04 * a - 1e4 * b * c - 3e7 * b**2",
        "dc/dt = 3e7 * b**2",
    ]
    traces = devsim.simulate(model(equations, {"a": 1, "b": 0, "c": 0}), 0, 1e5).traces

    def rates(_, y):
        slow, fast = 0.04 * y[0] - 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
        return [-slow, slow - fast, fast]

    truth = solve_ivp(rates, (0, 1e5), [1, 0, 0], "LSODA", rtol=1e-12, atol=1e-18, dense_output=True)
    np.testing.assert_allclose([traces[n] for n in "abc"], truth.sol(traces["time"]), rtol=1e-6, atol=1e-12)
    assert len(traces["time"]) < 20_000


def test_a_state_that_follows_the_drive_at_once_is_right_between_steps():
    traces = devsim.simulate(model(["du/dt = 1e12 * (x**3 - u)"]), "sine:0:1:1Hz", 10).traces
    np.testing.assert_allclose(traces["u"], np.sin(2 * np.pi * traces["time"]) ** 3, atol=1e-7)


def test_a_state_that_symmetry_holds_at_zero_does_not_set_the_step():
    equations = ["da/dt = x - a", "db/dt = -x / 3 - b", "du/dt = a + 3 * b - u"]
    traces = devsim.simulate(model(equations, "a b u"), "sine:0:1:1Hz", 10).traces
    assert np.abs(traces["u"]).max() < 1e-14 and len(traces["time"]) < 50_000


def test_a_chain_of_200_states():
    names = [f"y{i}" for i in range(200)]
    device = model(
        [f"d{b}/dt = {a} - {b}" for a, b in zip(["x", *names], names, strict=False)], " ".join(names)
    )
    result = devsim.simulate(device, 1, 150, tolerance=1e-6)
    np.testing.assert_allclose([last(result, n) for n in names], gammainc(np.arange(1, 201), 150), atol=1e-5)


def test_a_stiff_grid_against_the_matrix_exponential():
    side, rng = 8, np.random.default_rng(0)
    matrix, speeds = np.zeros((side**2, side**2)), np.round(10 ** rng.uniform(0, 7, side**2))
    for i in range(side**2):
        near = [j for j in range(side**2) if abs(i // side - j // side) + abs(i % side - j % side) == 1]
        matrix[i, near], matrix[i, i] = speeds[i], -speeds[i] * (len(near) + 0.01)
    rates = [" + ".join(f"{row[j]:.17g} * y{j}" for j in np.flatnonzero(row)) for row in matrix]
    equations = [f"dy{i}/dt = {rate}" for i, rate in enumerate(rates)]
    start = np.round(rng.uniform(0, 1, side**2), 3)
    result = devsim.simulate(
        model(equations, {f"y{i}": value for i, value in enumerate(start.tolist())}), 0, 3
    )
    np.testing.assert_allclose(
        [last(result, f"y{i}") for i in range(side**2)], expm(3 * matrix) @ start, rtol=1e-6
    )
    assert len(result.traces["time"]) < 30_000


@given(seed=st.integers(0, 1000), size=st.integers(1, 12))
def test_the_fill_is_that_of_a_dense_elimination(seed, size):
    pattern = np.random.default_rng(seed).random((size, size)) < 0.2
    found = sparsity.filled([np.flatnonzero(row).tolist() for row in pattern])
    pattern |= np.eye(size, dtype=bool)
    for k in range(size):
        pattern[k + 1 :, k + 1 :] |= np.outer(pattern[k + 1 :, k], pattern[k, k + 1 :])
    assert found == [np.flatnonzero(row).tolist() for row in pattern]


@pytest.mark.parametrize("speed", [1, 1e8])
def test_a_diode_behind_a_resistor(speed):
    equations = ["i = 1e-12 * expm1(w / 0.025)", "0 = u - w - 100 * i", "du/dt = speed * (x - u - 300 * i)"]
    device = model(equations, unknowns={"w": 0}, outputs={"through": "i"}, speed=1).replace(speed=speed)
    traces = devsim.simulate(device, "sine:0:5:0.2Hz", 10).traces

    def current(u):
        return 0.025 / 100 * lambertw(1e-10 / 0.025 * np.exp((u + 1e-10) / 0.025)).real - 1e-12

    np.testing.assert_allclose(traces["through"], current(traces["u"]), rtol=1e-8, atol=1e-20)
    truth = solve_ivp(
        lambda t, u: speed * (5 * np.sin(0.4 * np.pi * t) - u - 300 * current(u)),
        (0, 10), [0], "LSODA", rtol=1e-11, atol=1e-11, dense_output=True,
    )  # fmt: skip
    np.testing.assert_allclose(traces["u"], truth.sol(traces["time"])[0], atol=1e-6)


def test_an_event_on_an_unknown_in_a_sweep():
    events = {"spike": {"when": "w >= 1", "then": "u = 0"}}
    device = model(["0 = w + w**3 - u", "du/dt = x"], "u", events, unknowns={"w": 0})
    table = devsim.sweep(device, {"drive": np.linspace(1, 3, 500)}, duration=20)
    np.testing.assert_allclose(table.frequency, table.drive / 2, rtol=1e-7)


def test_an_unknown_jumps_where_its_branch_ends():
    """This is van der Pol's oscillator in its relaxation limit."""
    device = model(["0 = w**3 - 3 * w - u", "du/dt = -w"], {"u": -5}, unknowns={"w": -2.3})
    assert devsim.simulate(device, 0, 40).period == pytest.approx(9 - 6 * np.log(2), rel=1e-6)


def test_an_unknown_stays_on_its_branch():
    for start in (-1, 1):
        device = model(["0 = w**2 - 1 - u", "du/dt = x"], unknowns={"w": start})
        assert last(devsim.simulate(device, 1, 8), "w") == pytest.approx(3 * start, rel=1e-9)


@pytest.mark.parametrize(
    ("drive", "when"), [("ramp:0:2", "500 ms"), (3, "0 s"), ("step:0:3:0.25s", "250 ms")]
)
def test_no_solution_is_an_error(drive, when):
    device = model(["0 = w**2 - 1 + x", "du/dt = w"], unknowns={"w": 1})
    with pytest.raises(devsim.DevsimError, match=rf"at {when}, with x = .*no value of the unknowns \(w\)"):
        devsim.simulate(device, drive, 1)


@pytest.mark.long
@pytest.mark.parametrize("drive", [UNIT_DRIVE, Drive(np.array([[0, 1, 0], [4, 0.5, 0.1]]), (0.5, 3))])
def test_every_build_gives_the_same_bits(drive, monkeypatch):
    """The lanes are at odds: some are stiff, some slide, some fire, and some fail."""
    equations = [
        "0 = w + w**3 - b",
        "du/dt = x - u - where(u > top, 9, 0) + blow * u**3",
        "db/dt = fast * (u - b)",
        "dq/dt = abs(w - 0.3)",
    ]
    events = RESET | {"echo": {"after": "spike", "delay": "0.1 * s", "then": "q = 0"}}
    outputs = {"power": "W * u * w", "voltage": "V * sin(u)"}
    device = model(equations, "u b q", events, outputs, {"w": 0}, top=1, fast=1, blow=0)
    rng = np.random.default_rng(0)
    drawn = {
        "top": rng.uniform(0.5, 2, 40),
        "fast": 10 ** rng.uniform(0, 7, 40),
        "blow": rng.choice([0, 0, 9], 40),
    }
    gains = rng.uniform(-3, 3, 40)

    def solved(solver, rows):
        values = dict(device.parameters) | {name: each[rows] for name, each in drawn.items()}
        outcome = solver.many(values, drive, gains[rows], 10, 1e-6, max_steps=20_000)
        return np.column_stack(
            [*(outcome.summaries[n] for n in outcome.summaries.dtype.names), *outcome.last.values()]
        )

    monkeypatch.setattr("devsim.solver.machine._MAX_NODES", 0)
    general = solved(Solver(device.model), slice(None))
    assert len(set(general[:, 0])) > 1 and len(set(general[:, 4])) > 3  # statuses, and numbers of spikes
    monkeypatch.setattr("devsim.solver.machine._MAX_NODES", 10**6)
    monkeypatch.setattr("devsim.solver.machine._STEPS_BEFORE_OWN_BUILD", 0)
    solver = Solver(device.model)
    np.testing.assert_array_equal(solved(solver, slice(None)), general)
    np.testing.assert_array_equal(solved(solver, slice(3)), general[:3])
    assert len(solver._machine._own) == 2 and all(solver._machine._own.values())


def test_ctrl_c_ends_a_run_and_its_thread(request):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    device = model(["du/dt = 1e6 * w", "dw/dt = 1e6 * (x - u)"], "u w")
    solver, before = solver_of(device.model), set(threading.enumerate())
    solver.one(device.parameters, UNIT_DRIVE, 1e-6, 1e-6)
    threading.Timer(0.2, signal.pthread_kill, (threading.main_thread().ident, signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        solver.one(device.parameters, UNIT_DRIVE, 1e6, 1e-6, max_steps=10**9)
    for thread in set(threading.enumerate()) - before:
        thread.join(30)
        assert not thread.is_alive()


def test_a_damaged_cache_is_built_again(tmp_path, monkeypatch):
    from devsim.compiler.llvm.jit import cached

    monkeypatch.setenv("DEVSIM_CACHE", str(tmp_path))
    assert cached(b"name", lambda: b"the code") == cached(b"name", lambda: b"not built") == b"the code"
    [path] = tmp_path.rglob("*.o")
    for damaged in (b"", path.read_bytes()[:-1], bytes(40)):
        path.write_bytes(damaged)
        assert cached(b"name", lambda: b"the code") == b"the code" and path.read_bytes() != damaged


def test_a_cache_that_cannot_be_written_is_no_error(tmp_path, monkeypatch):
    from devsim.compiler.llvm.jit import cached

    (tmp_path / "file").touch()
    monkeypatch.setenv("DEVSIM_CACHE", str(tmp_path / "file"))
    assert cached(b"name", lambda: b"the code") == b"the code"
