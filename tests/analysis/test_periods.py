import numpy as np
import pytest

import devsim
from tests.solver.models import model

IZHIKEVICH = (
    ["dv/dt = 1e3 * (0.04 * v**2 + 5 * v + 140 - u + x)", "du/dt = 20 * (0.2 * v - u)"],
    {"v": -65, "u": -13},
    {"spike": {"when": "v >= 30", "then": ["v = -50", "u = u + 2"]}},
)


def logistic(r):
    """Each interval is the logistic map of the one before."""
    events = {"spike": {"when": "u >= z", "then": ["u = 0", "z = r * z * (1 - z)"]}}
    return model(["du/dt = x"], {"u": 0, "z": 0.3}, events, {"power": "W * z"}, r=1).replace(r=r)


def orbit(r, count=4000):
    values = [0.3]
    for _ in range(count):
        values.append(r * values[-1] * (1 - values[-1]))
    return np.array(values)


@pytest.mark.parametrize("duration", [0.5, 1, 1.03, 10])
def test_a_burst_is_periodic_whatever_the_duration(duration):
    result = devsim.simulate(model(*IZHIKEVICH), 10, duration)
    assert (result.regime, result.spikes_per_period, result.warnings) == ("oscillating", 5, ())
    assert result.frequency == pytest.approx(84.3, rel=1e-4) and result.interval_scatter is None
    assert result.period == pytest.approx(result.spike_times[-1] - result.spike_times[-6], rel=1e-6)


@pytest.mark.parametrize(("r", "length"), [(2.5, 1), (3.2, 2), (3.5, 4), (3.55, 8), (3.83, 3)])
def test_doubled_periods(r, length):
    result, cycle = devsim.simulate(logistic(r), 1, 300), orbit(r)[-length:]
    assert result.spikes_per_period == length and not result.warnings
    found = result.period, result.frequency, result.amplitude, result.energy_per_spike
    assert found == pytest.approx((cycle.sum(), 1 / cycle.mean(), cycle.max(), np.mean(cycle**2)), rel=1e-6)


def test_chaos_has_a_scatter_and_no_period():
    with pytest.warns(devsim.DevsimWarning, match="do not repeat"):
        result = devsim.simulate(logistic(3.9), 1, 1000)
    intervals = np.diff(result.spike_times[result.spike_times >= 500])
    assert result.regime == "oscillating" and result.period is None and result.spikes_per_period is None
    assert result.interval_scatter == pytest.approx(intervals.std(ddof=1) / intervals.mean(), rel=1e-9)


def test_a_slow_drift_is_not_irregular():
    events = {"spike": {"when": "u >= z", "then": ["u = 0", "z = 1.01 * z"]}}
    with pytest.warns(devsim.DevsimWarning, match="still changing"):
        assert (
            devsim.simulate(model(["du/dt = x"], {"u": 0, "z": 1}, events), 1, 100).interval_scatter is None
        )


@pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")
def test_a_sweep_has_the_same_figures():
    table = devsim.sweep(logistic(3), {"r": [2.5, 3.2, 3.5, 3.9]}, drive=1, duration=300)
    np.testing.assert_array_equal(table.spikes_per_period, [1, 2, 4, np.nan])
    assert list(table.interval_scatter.isna()) == [True, True, True, False]
    assert table.period[1] == pytest.approx(orbit(3.2)[-2:].sum(), rel=1e-6)


def test_a_parameter_called_period_keeps_its_column():
    device = model(["du/dt = x / period"], "u", {"spike": {"when": "u >= 2", "then": "u = 0"}}, period=1)
    table = devsim.sweep(device, {"period": [1, 2]}, drive=1, duration=50)
    assert list(table.period) == [1, 2] and list(table["result.period"]) == pytest.approx([2, 4])


def test_a_device_that_oscillates_without_its_spike_is_not_silent():
    forward = devsim.simulate("vo2_thermal", 12, 1e-4)
    with pytest.warns(devsim.DevsimWarning, match="No spike fires"):
        reverse = devsim.simulate("vo2_thermal", -12, 1e-4)
    assert reverse.regime == "oscillating"
    for name in ("frequency", "amplitude", "energy_per_spike"):
        assert getattr(reverse, name) == pytest.approx(getattr(forward, name), rel=1e-6)


def test_the_command_shows_a_burst(cli, tmp_path):
    import yaml

    (tmp_path / "burst.yaml").write_text(yaml.safe_dump({"model": dict(model(*IZHIKEVICH).model.written)}))
    code, out, _ = cli("simulate", "burst.yaml", "--drive", 10, "--duration", "1s")
    assert code == 0 and "59.3113 ms, 5 spikes" in out
    assert "Period, of 5 spikes" in next(tmp_path.rglob("report.html")).read_text(encoding="utf-8")
