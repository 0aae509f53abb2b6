"""Nothing is stepped over: windows, kinks, peaks and sliding."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad, solve_ivp
from scipy.special import beta, erf

import devsim
from tests.solver.models import RESET, last, model

pytestmark = pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")

# Each is a function of z = (u - c) / w, as a model writes it and as NumPy does.
FEATURES = {
    "where(z > -1 and z < 1, 1, 0)": lambda z: abs(z) < 1,
    "where(z < -1 or z > 1, 0, 1)": lambda z: abs(z) < 1,
    "where(abs(z) < 1, 1, 0)": lambda z: abs(z) < 1,
    "where(z * z < 1, 1, 0)": lambda z: abs(z) < 1,
    "where(z**4 < 1, sqrt(1 - z**4), 0)": lambda z: np.sqrt(max(1 - z**4, 0)),
    "max(0, 1 - abs(z))": lambda z: max(0, 1 - abs(z)),
    "max(0, 1 - z**2)**1.5": lambda z: max(0, 1 - z * z) ** 1.5,
    "clip(z + 1, 0, 1) - clip(z, 0, 1)": lambda z: max(0, 1 - abs(z)),
    "sign(z + 1) - sign(z - 1)": lambda z: 2 * (abs(z) < 1),
    "exp(-z**2)": lambda z: np.exp(-z * z),
    "exp(-abs(z))": lambda z: np.exp(-abs(z)),
    "1 / (1 + z**2)": lambda z: 1 / (1 + z * z),
    "1 / (1 + z**8)": lambda z: 1 / (1 + z**8),
    "tanh(z + 1) - tanh(z - 1)": lambda z: np.tanh(z + 1) - np.tanh(z - 1),
    "sigmoid(z + 2) * sigmoid(2 - z)": lambda z: (1 + np.tanh(z / 2 + 1)) * (1 + np.tanh(1 - z / 2)) / 4,
}


@pytest.mark.parametrize("feature", FEATURES)
@settings(max_examples=8)
@given(
    centre=st.floats(0.1, 0.9),
    narrowness=st.floats(1.5, 5),
    leak=st.sampled_from([0, 0.5, 0.9]),
    tolerance=st.sampled_from([1e-9, 1e-7]),
)
def test_narrow_features_against_quadrature(feature, centre, narrowness, leak, tolerance):
    width, outputs = 10**-narrowness, {"power": "W * f"}
    equations = ["z = (u - c) / w", f"f = {feature}", "du/dt = x - leak * u", "dq/dt = f"]
    device = model(equations, "u q", RESET, outputs, c=0, w=1, leak=0).replace(c=centre, w=width, leak=leak)
    ends = -centre / width, (1 - centre) / width
    corners = [z for z in (0, *(s * 3.0**k for s in (1, -1) for k in range(11))) if ends[0] < z < ends[1]]
    area = quad(
        lambda z: FEATURES[feature](z) * width / (1 - leak * (centre + width * z)),
        *ends,
        points=corners,
        limit=500,
    )[0]
    period = -np.log1p(-leak) / leak if leak else 1
    # A window's edges are placed to a few hundredths of the tolerance.
    close = pytest.approx(area, rel=300 * tolerance, abs=0.1 * tolerance)
    for cycles in (3, 300):
        result = devsim.simulate(device, 1, (cycles + 0.01) * period, tolerance=tolerance)
        assert result.energy_per_spike == close
        at_spike = np.searchsorted(result.traces["time"], result.spike_times[-1])
        assert result.traces["q"][at_spike] / cycles == pytest.approx(
            area, rel=3e4 * tolerance, abs=0.1 * tolerance
        )


@pytest.mark.parametrize("feature", FEATURES)
def test_a_peak_of_power_alone_is_found(feature):
    """Here no state feels it, so no state's error control helps."""
    device = model(["z = (u - 0.437) / 1e-3", "du/dt = x"], "u", RESET, {"power": f"W * (1e-3 + {feature})"})
    corners = [0, *(s * 3.0**k for s in (1, -1) for k in range(6))]
    area = 1e-3 + 1e-3 * quad(lambda z: float(FEATURES[feature](z)), -437, 563, points=corners, limit=500)[0]
    assert devsim.simulate(device, 1, 1000).energy_per_spike == pytest.approx(area, rel=1e-6)


def test_the_short_circuit_energy_of_an_inverter():
    outputs = {"power": "W * (x + 1e-9 * exp(-((u - 0.5) / 0.05)**2))"}
    device = model(["du/dt = x / 1e-14"], "u", {"spike": {"when": "u >= 0.7", "then": "u = 0"}}, outputs)
    truth = 7e-15 + 1e-12 * 0.05 * np.sqrt(np.pi) / 2 * (erf(4) + erf(10))
    assert truth == pytest.approx(95.62e-15, rel=1e-4, abs=0)
    assert devsim.simulate(device, 1e-11, 0.1).energy_per_spike == pytest.approx(truth, rel=1e-7, abs=0)


def test_a_high_power_is_a_narrow_peak_too():
    result = devsim.simulate(model(["du/dt = x", "dq/dt = (sin(u)**2)**5000"], "u q"), 1, 100 * np.pi)
    assert last(result, "q") == pytest.approx(100 * beta(5000.5, 0.5), rel=1e-6)


def test_events_are_located_as_well_in_steps_far_longer_than_a_cycle():
    result = devsim.simulate(model(["du/dt = x"], "u", RESET), 1, 2e4, tolerance=1e-4)
    assert result.frequency == pytest.approx(1, rel=1e-5)


def test_a_fast_sine_without_effect_does_not_set_the_step():
    equations = ["du/dt = x", "dq/dt = tanh(u + sin(1e9 * u) * (1 + tanh(-1e9 * u)))"]
    result = devsim.simulate(model(equations, {"u": 1, "q": 0}), 1, 1)
    assert (
        last(result, "q") == pytest.approx(np.log(np.cosh(2) / np.cosh(1))) and len(result.traces["u"]) < 2000
    )


def test_a_window_on_a_ramp():
    device = model(["du/dt = x", "dw/dt = where(u > 0.4 and u < 0.6, 1, 0)"], "u w", RESET)
    assert last(devsim.simulate(device, 1, 100), "w") == pytest.approx(20, rel=1e-9)


def test_an_output_far_faster_than_the_states():
    device = model(["du/dt = 2 * pi * (1e9 + 2.37e11 * x)"], outputs={"voltage": "0.01 * V * sin(u)"})
    result = devsim.simulate(device, 1e-3, 1e-5, tolerance=1e-6)
    assert (result.frequency, result.amplitude) == pytest.approx((1.237e9, 0.02), rel=1e-5)


def test_an_event_whose_condition_holds_only_briefly():
    events = {"spike": {"crosses": "sin(u) > 1 - 1e-8"}}
    result = devsim.simulate(model(["du/dt = x"], "u", events), 1, 2 * np.pi * 500)
    np.testing.assert_allclose(
        result.spike_times, np.arcsin(1 - 1e-8) + 2 * np.pi * np.arange(500), atol=1e-6
    )


def test_a_threshold_passed_only_at_the_crest_of_a_sine():
    result = devsim.simulate(model(["du/dt = where(x > 0.9999, 1, 0)"]), "sine:0:1:1Hz", 200)
    assert last(result, "u") == pytest.approx(200 * np.arccos(0.9999) / np.pi, rel=1e-6)


def test_a_clamp_holds_and_shows_the_current_that_it_takes():
    equations = ["i = where(u > 1, 10, 0)", "du/dt = 1e3 * (x - i)"]
    result = devsim.simulate(model(equations, outputs={"clamp": "i", "power": "W * i"}), 1, 2e-3)
    assert (last(result, "u"), last(result, "clamp")) == pytest.approx((1, 1), rel=1e-9)
    assert result.regime == "silent" and len(result.traces["time"]) < 1000


@pytest.mark.parametrize(
    "friction", ["sign(u)", "where(u >= 0, 1, -1)", "where(0 < u, 1, where(u < 0, -1, 0))"]
)
def test_friction_sticks_and_slips(friction):
    """Under a force of 1.5 sin(t) it sticks from rest until the force is 1, and again where it comes to a halt."""
    result = devsim.simulate(model([f"du/dt = x - {friction}"]), f"sine:0:1.5:{1 / (2 * np.pi)}Hz", 8 * np.pi)
    start, time = np.arcsin(1 / 1.5), result.traces["time"]
    phase = (time - start) % np.pi
    slip = np.maximum(1.5 * (np.cos(start) - np.cos(start + phase)) - phase, 0)
    np.testing.assert_allclose(
        result.traces["u"], slip * (-1) ** ((time - start) // np.pi) * (time > start), atol=1e-7
    )


@pytest.mark.parametrize("fast", [1, 1e7])
def test_sliding_along_a_curve_beside_a_fast_state(fast):
    equations = ["du/dt = where(u < a**2, 50, -50)", "da/dt = x", "db/dt = fast * (u - b)"]
    result = devsim.simulate(model(equations, {"u": -1, "a": 0, "b": 0}, fast=1).replace(fast=fast), 1, 30)
    time, u = result.traces["time"], result.traces["u"]
    # It keeps up until the parabola rises faster than 50.
    np.testing.assert_allclose(
        u[time > 0.1], np.where(time < 25, time**2, 50 * time - 625)[time > 0.1], rtol=1e-6
    )
    assert len(time) < 100_000 and (fast == 1 or last(result, "b") == pytest.approx(875, rel=1e-7))


def test_two_clamps_that_lean_on_each_other():
    equations = [
        "i = where(u > 1, 9, 0)",
        "j = where(w > 2, 9, 0)",
        "du/dt = x - i + j / 2",
        "dw/dt = x - j + i / 2",
    ]
    result = devsim.simulate(model(equations, "u w", outputs={"first": "i", "second": "j"}), 1, 10)
    assert [last(result, name) for name in ("u", "w", "first", "second")] == pytest.approx(
        [1, 2, 2, 2], rel=1e-8
    )


def test_an_event_lifts_a_state_off_its_slide():
    events = {"spike": {"when": "clock >= 3", "then": ["clock = 0", "u = 0"]}}
    device = model(["du/dt = x - where(u > 1, 5, 0)", "dclock/dt = 1", "dq/dt = u"], "u clock q", events)
    assert last(devsim.simulate(device, 1, 30), "q") == pytest.approx(25, rel=1e-8)


def test_a_tie_keeps_the_meaning_of_each_comparison():
    tests = ["x > 0", "x >= 0", "x < 0", "x <= 0", "x == 0", "x != 0"]
    device = model([f"du{i}/dt = where({test}, 1, 0)" for i, test in enumerate(tests)], "u0 u1 u2 u3 u4 u5")
    result = devsim.simulate(device, ([0, 1, 2, 3, 7], [0, 0, 1, -1, -1]), 7)
    assert [last(result, f"u{i}") for i in range(6)] == pytest.approx([1.5, 2.5, 4.5, 5.5, 1, 6], rel=1e-9)


def test_what_is_undefined_under_a_kink_is_an_error():
    with pytest.raises(devsim.DevsimError, match="at 1 s.*undefined"):
        devsim.simulate(model(["du/dt = x", "dw/dt = max(sqrt(1 - u), 0.5)"], "u w"), 1, 2)


@settings(max_examples=10)
@given(seed=st.integers(0, 10**6))
def test_random_kinked_systems_against_scipy(seed):
    rng = np.random.default_rng(seed)
    terms = [
        "abs({} - {})",
        "max({}, {})",
        "min({}, {})",
        "clip({}, -0.2, 0.2 + {}**2)",
        "tanh(30 * ({} - {}))",
    ]
    rates = [
        f"x - 2 * {name}"
        + "".join(
            f" + {rng.uniform(-0.9, 0.9):.3f} * "
            + str(rng.choice(terms)).format(*rng.permutation(["a", "b", "c"]))
            for _ in range(2)
        )
        for name in "abc"
    ]
    device = model(
        [f"d{n}/dt = {rate}" for n, rate in zip("abc", rates, strict=True)], {"a": 1, "b": -1, "c": 0.3}
    )
    code = compile(f"[{', '.join(rates)}]", "", "eval")
    known = {"clip": lambda v, low, high: min(max(v, low), high), "tanh": np.tanh}
    truth = solve_ivp(
        lambda t, y: eval(code, known | dict(zip("abcx", [*y, np.sin(2 * np.pi * t)], strict=True))),
        (0, 3), [1, -1, 0.3], rtol=1e-11, atol=1e-12, max_step=0.005,
    )  # fmt: skip
    result = devsim.simulate(device, "sine:0:1:1Hz", 3)
    np.testing.assert_allclose([last(result, name) for name in "abc"], truth.y[:, -1], atol=2e-7)


@settings(max_examples=20)
@given(power=st.floats(0.3, 3), drive=st.floats(1.1, 9))
def test_an_event_that_clamps_a_state_to_its_own_level_fires_once(power, drive):
    clamp = {"full": {"when": "u > 1", "then": "u = 1"}}
    device = model(["du/dt = where(u < 1, (1 + x)**p, 0)"], "u", clamp, p=1).replace(p=power)
    assert last(devsim.simulate(device, f"sine:{drive}:1:3", 2), "u") == 1
