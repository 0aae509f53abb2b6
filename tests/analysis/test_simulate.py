import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp

import devsim
from tests.fitting.synthetic import DEVICE, iv_loop

TAU = 3e-6 / (1 / 1.5 + 1 / 5e3)


def custom(equations, events=None):
    parameters = {"tau": {"unit": "s", "default": 1}, "k": {"unit": 1, "default": 0}}
    states = {"u": {"unit": 1}, "w": {"unit": 1}}
    model = {
        "input": {"x": 1},
        "parameters": parameters,
        "states": states,
        "equations": equations,
        "events": events,
    }
    return devsim.load_profile({"model": model})


@pytest.mark.parametrize(
    ("drive", "function"),
    [
        ("step:0.1V:0.6V:10us", lambda t: 0.6 if t >= 1e-5 else 0.1),
        ("ramp:0V:700mV", lambda t: 0.7 * t / 3e-5),
        ("pulse:0V:0.7V:2us:7us", lambda t: 0.7 * (t % 7e-6 < 2e-6)),
        ("sine:0.2V:0.5V:200kHz", lambda t: 0.2 + 0.5 * np.sin(2 * np.pi * 2e5 * t)),
        (([1, 1 + 1e-5, 1 + 2e-5], [0, 0.7, 0.2]), lambda t: np.interp(t, [0, 1e-5, 2e-5], [0, 0.7, 0.2])),
    ],
)
def test_drives_against_scipy(drive, function):
    traces = devsim.simulate("vo2_rc", drive, "30 us").traces
    truth = solve_ivp(
        lambda t, v: ((function(t) - v) / 1.5 - v / 5e3) / 3e-6,
        (0, 3e-5),
        [0],
        rtol=1e-10,
        atol=1e-12,
        max_step=1e-7,
        dense_output=True,
    )
    np.testing.assert_allclose(traces["v"], truth.sol(traces["time"])[0], atol=2e-7)


def test_a_waveform_file_with_units(tmp_path):
    (path := tmp_path / "wave.csv").write_text("t (us),v [mV]\n0,0\n10,0\n10,1000\n")
    assert devsim.simulate("vo2_rc", path, "1 ms").spike_times[0] == pytest.approx(
        1e-5 + 7.2457001e-06, rel=1e-7
    )
    for text in ("t (V),v\n0,0\n1,1\n", "0,0,0\n1,1,1\n", "1,0\n0,1\n"):
        path.write_text(text)
        with pytest.raises(devsim.DevsimError, match="wave.csv|never fall"):
            devsim.simulate("vo2_rc", path, "1 ms")


def test_noise_is_seeded_and_has_its_stated_size():
    first, again, other = (
        devsim.simulate("vo2_rc", 0, 0.02, noise="10 mV", noise_interval="1 us", seed=s) for s in (1, 1, 2)
    )
    assert (
        np.array_equal(first.traces["v"], again.traces["v"])
        and first.traces["v"][-1] != other.traces["v"][-1]
    )
    sampled = np.interp(np.arange(20_000) * 1e-6, first.traces["time"], first.traces["v"])
    assert sampled.std() == pytest.approx(0.01 * np.sqrt(np.tanh(1e-6 / TAU / 2)), rel=0.05)


def test_too_short_a_run_is_said_to_be():
    for duration in ("10 us", "70 us"):
        with pytest.warns(devsim.DevsimWarning, match="longer duration"):
            assert devsim.simulate("vo2_switch", 5, duration).warnings


def test_a_warning_points_at_the_users_own_line():
    with pytest.warns(devsim.DevsimWarning) as caught:
        devsim.simulate("vo2_switch", 5, "10 us")
        devsim.sweep("vo2_switch", {"drive": [5, 5.5]}, duration="10 us")
        devsim.fit("ideal_switch", iv_loop(DEVICE, np.random.default_rng(0), cold=0.15))
    assert len(caught) > 2 and {warning.filename for warning in caught} == {__file__}


def test_cycles_before_a_step_do_not_count_after_it():
    with pytest.warns(devsim.DevsimWarning, match="not settled"):
        assert devsim.simulate("vo2_switch", "step:5V:0V:0.98ms", "1 ms").regime == "silent"
    assert devsim.simulate("vo2_switch", "step:5.8V:5V:0.8ms", "1 ms").frequency == pytest.approx(
        30200.253, rel=1e-6
    )


@pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")
def test_dying_ripples_are_no_oscillation():
    ringing = custom(["du/dt = w / tau", "dw/dt = (x - u - k * w) / tau"])
    assert devsim.simulate(ringing, 1, 200).frequency == pytest.approx(1 / (2 * np.pi), rel=1e-5)
    assert [devsim.simulate(ringing.replace(k=k), 1, 200).regime for k in (0.01, 0.1, 1)] == ["silent"] * 3


@pytest.mark.parametrize(
    ("k", "message"),
    [(0, "the event 'spike' fires again and again"), (1, "at 1.57.* s, with u = .*runs away")],
)
def test_chatter_and_runaway_end_in_an_error(k, message):
    device = custom(
        ["du/dt = (x + k * u**2) / tau"], {"spike": {"when": "u > 1", "while": "k == 0", "then": "u = 1"}}
    )
    with pytest.raises(devsim.DevsimError, match=message):
        devsim.simulate(device.replace(k=k), 1, 10)


def test_a_long_run_thins_its_trace_but_keeps_every_spike():
    with pytest.warns(devsim.DevsimWarning, match="thinned"):
        result = devsim.simulate("vo2_rc", 5, 0.1)
    assert len(result.spike_times) == int(0.1 / 7.8461201e-07) and len(result.to_frame()) <= 2**19


def test_the_command_answers_without_torch_and_leaves_a_report(python, tmp_path):
    arguments = [
        "-X",
        "importtime",
        "-m",
        "devsim",
        "simulate",
        "vo2_switch",
        "--drive",
        "5V",
        "--duration",
        "1ms",
        "--set",
        "C_m=2nF",
        "--json",
    ]
    done = python(*arguments, cwd=tmp_path)
    result = json.loads(done.stdout)
    assert "torch" not in {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert (result["regime"], result["spike_count"]) == ("oscillating", 15)
    assert result["frequency"] == pytest.approx(30200.253 / 2, rel=1e-6)
    assert len(pd.read_csv(tmp_path / result["folder"] / "spikes.csv")) == 15
    assert "oscillates at 15.1 kHz" in (tmp_path / result["report"]).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--drive 5mA --duration 1ms", "drive: got '5mA': that is a current"),
        ("--drive pulse:0:5 --duration 1ms", "pulse:LOW:HIGH:WIDTH:PERIOD"),
        ("--drive pulse:0:5:1fs:2fs --duration 1s", "would change over"),
        ("--drive gone.csv --duration 1ms", "an existing file"),
        ("--drive 5V --duration 0", "duration: got '0'"),
        ("--drive 5V --duration 1ms --noise 1mV", "both noise and noise_interval"),
        ("--drive 5V --duration 1ms --set V_hold=2V", "V_hold < V_th"),
    ],
)
def test_bad_arguments(cli, arguments, message):
    code, _, err = cli("simulate", "vo2_switch", *arguments.split())
    assert code == 2 and message in err and not Path("runs").exists()
