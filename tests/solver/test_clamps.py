"""Events that clamp a state, and unknowns under `min` and `max`."""

import numpy as np
import pytest

import devsim


@pytest.mark.parametrize("rate", np.random.default_rng(0).uniform(1, 50, 8))
def test_an_event_that_clamps_a_state_onto_its_own_edge_fires_once(rate):
    model = {
        "input": {"u": "1/s"},
        "states": {"y": {"unit": "1", "start": 0.01}},
        "equations": ["dy/dt = where(y < 1, u * y, 0)"],
        "events": {"spike": {"when": "y > 1", "then": ["y = 1"]}},
    }
    run = devsim.simulate({"model": model}, rate, 10)
    assert len(run.spike_times) <= 1 and run.traces["y"][-1] == 1


def test_an_unknown_under_min_and_max_is_solved():
    model = {
        "input": {"u": "V"},
        "parameters": {"top": {"unit": "V", "default": 0.7}, "tau": {"unit": "s", "default": 1}},
        "states": {"y": {"unit": "V"}},
        "unknowns": {"w": {"unit": "V"}},
        "equations": ["0 = max(w / 3 - top / 3, min(w / 7 - u / 7, w + top))", "dy/dt = (w - y) / tau"],
    }
    traces = devsim.simulate({"model": model}, "ramp:-1.3V:1.3V", 1).traces
    np.testing.assert_allclose(traces["w"], np.clip(traces["u"], -0.7, 0.7), atol=1e-12)
