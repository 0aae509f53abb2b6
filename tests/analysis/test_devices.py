"""The built-in devices against closed forms and independent integrations (SciPy with events, RK4, ngspice)."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import devsim
from devsim.physics.expression import evaluate, symbol
from tests.support import profile

SENSED = {"R_sense": 100, "V_offset": 0.1, "V_hold": 0.45}


def run(name, drive, duration, **changes):
    return devsim.simulate(profile(name).replace(**changes), drive, duration)


def late(result):
    return result.to_frame().query(f"time > {result.duration / 2}")


@pytest.mark.parametrize(
    ("name", "changes", "drive", "frequency"),
    [
        ("vo2_rc", {}, 0.81, 1 / 1.9878375e-05),
        ("vo2_rc", {}, 1, 1 / 7.2457001e-06),
        ("vo2_rc", {}, 1.5, 1 / 3.4301443e-06),
        ("vo2_rc", {}, 2, 1 / 2.2989257e-06),
        ("vo2_rc", {}, 5, 1 / 7.8461201e-07),
        ("vo2_switch", {}, 4.8, 20277.032),
        ("vo2_switch", {}, 5, 30200.253),
        ("vo2_switch", {}, 5.5, 40470.531),
        ("vo2_switch", {}, 5.8, 42142.919),
        ("vo2_switch", {}, 6.1, 33445.27),
        ("vo2_switch", SENSED, 5.3, 32859.287),
        ("vo2_switch", {"G_probe": 1e-6, "C_probe": 1e-10}, 5, 26019.307),
        ("vo2_switch", {"R_off": 50e3, "R_on": 800, "V_th": 1.65, "V_hold": 0.5}, 5, 59949.586),
        ("vo2_switch_current", {}, 110e-6, 40969.973),
        ("vo2_lif", {}, 0.3e-3, 1 / 0.012206022),
        ("vo2_lif", {}, 0.5e-3, 1 / 0.0045494103),
        ("vo2_lif", {}, 1e-3, 1 / 0.0018056503),
        ("vo2_lif", {"t_hold": 1e-3}, 1e-3, 1 / 0.0028056503),
    ],
)
def test_frequencies(name, changes, drive, frequency):
    result = run(name, drive, 20 / frequency, **changes)
    assert (result.regime, result.warnings) == ("oscillating", ())
    assert result.frequency == pytest.approx(frequency, rel=1e-6)


def test_a_switchs_cycle():
    result, sensed = run("vo2_switch", 5, 1e-3), late(run("vo2_switch", 5.3, 1e-3, **SENSED))
    trace = late(result)
    released = trace.time[trace.closed.diff() == -1].iloc[-1]
    on = released - result.spike_times[result.spike_times < released][-1]
    found = [
        result.spike_times[0],
        on,
        result.energy_per_spike,
        trace.v.min(),
        trace.v.max(),
        trace.current.max(),
    ]
    assert found == pytest.approx(
        [3.0464127e-05, 6.496962e-06, 1.6979694e-08, 0.4, 1.2, 0.00042857143], rel=1e-6
    )
    assert [result.amplitude, sensed.v.min(), sensed.v.max()] == pytest.approx(
        [0.8, 0.4625, 1.2088889], rel=1e-6
    )


@pytest.mark.parametrize(
    ("name", "changes", "window", "margin", "duration"),
    [
        ("vo2_rc", {}, (0.80024, None), 1e-6, 2e-3),
        ("vo2_lif", {}, (0.00023225806, None), 1e-6, 5),
        ("vo2_switch", {}, (4.7555556, 6.1142857), 1e-4, 3e-3),
        ("vo2_switch", SENSED, (4.7644444, 5.4625), 1e-4, 3e-3),
        ("vo2_switch_current", {}, (8.8888889e-05, 0.00014285714), 1e-4, 3e-3),
        ("vo2_thermal", {}, (10.0, 15.5), 0.015, 3e-4),
    ],
)
def test_windows(name, changes, window, margin, duration):
    drives = [edge * (1 + side * margin) for edge in window if edge for side in (-1, 1)]
    regimes = [run(name, drive, duration, **changes).regime for drive in drives]
    assert regimes == ["silent", "oscillating", "oscillating", "latched"][: len(drives)]


@pytest.mark.parametrize(
    ("name", "drive", "regime", "v"),
    [
        ("vo2_switch", 4.7, "silent", 1.1859813),
        ("vo2_switch", 6.2, "latched", 0.40560748),
        ("vo2_thermal", 9, "silent", 6.7764181),
    ],
)
def test_resting_points(name, drive, regime, v):
    result = run(name, drive, 1.0)
    assert (result.regime, result.frequency, result.warnings) == (regime, 0, ())
    assert result.traces["v"][-1] == pytest.approx(v, rel=1e-3 if name == "vo2_thermal" else 1e-6)


@given(st.floats(-6, 6), st.floats(-3, 3), st.floats(-3, 3), st.floats(0.02, 0.98))
def test_a_switch_of_any_scale_follows_its_closed_form(log_c, log_r, log_v, place):
    c, r, volt = 1e-9 * 10**log_c, 10**log_r, 10**log_v
    drive = 4.7555556 + place * (6.1142857 - 4.7555556)
    period = 0
    for device, start, end in ((13.5e3, 0.4, 1.2), (2.8e3, 1.2, 0.4)):
        total = 1 / 40e3 + 1 / device
        period += c * r / total * math.log((drive / 40e3 / total - start) / (drive / 40e3 / total - end))
    values = {
        "C_m": c,
        "R_off": 13.5e3 * r,
        "R_on": 2.8e3 * r,
        "R_s": 40e3 * r,
        "V_th": 1.2 * volt,
        "V_hold": 0.4 * volt,
    }
    assert run("vo2_switch", drive * volt, 12 * period, **values).frequency * period == pytest.approx(
        1, rel=1e-6
    )


@pytest.mark.parametrize(
    ("drive", "bath", "frequency"),
    [(10.5, 325, 243841.44), (11, 325, 277177.89), (12.5, 325, 350647.25), (14, 325, 414188.61), (15, 325, 488381.53),
     (12.5, 326, 412671.44), (17, 325, 0)],
)  # fmt: skip
def test_thermal_frequencies(drive, bath, frequency):
    assert run("vo2_thermal", drive, 1e-4, T_0=bath).frequency == pytest.approx(frequency, rel=2e-3)


def test_thermal_cycle():
    trace = late(run("vo2_thermal", 12.5, 1e-4))
    assert [trace.v.min(), trace.v.max(), trace.current.max()] == pytest.approx(
        [1.332449, 6.8953959, 0.0047719583], rel=5e-3
    )
    assert [trace["T"].min(), trace["T"].max()] == pytest.approx([327.8641, 373.54995], rel=5e-4)


@pytest.mark.parametrize(
    ("path", "resistance"),
    [
        ([325], 51843.356),
        ([335], 22329.633),
        ([360, 335], 2881.1225),
        ([336, 330], 27265.726),
        ([340, 330, 335], 12424.886),
    ],
)
def test_the_reversal_memory_along_a_temperature_path(path, resistance):
    written = profile("vo2_thermal").replace(T_0=320).to_dict()
    written["model"]["parameters"]["per_volt"] = {"unit": "K/V", "default": 1}
    lines = written["model"]["equations"]
    lines[:] = [
        "heating = S_th * (v_in * per_volt - T)" if line.startswith("heating") else line for line in lines
    ]
    result = devsim.simulate(written, (np.arange(len(path) + 1), [320, *path]), len(path) + 1)
    assert result.traces["resistance"][-1] == pytest.approx(resistance, rel=1e-3)


def test_the_stiff_mott_channel():
    result = run("mott", 1.2, 150e-9)
    found = [result.frequency, late(result).v.min(), late(result).v.max()]
    assert found == pytest.approx([82857128.0, 0.022790706, 1.0437414], rel=5e-3)


def test_the_mott_channels_dc_curve():
    model, values = profile("mott").model, dict(profile("mott").parameters)
    ln_u = np.linspace(-12, -1e-3, 400_000)
    at_zero, at_one = (
        evaluate(model.inline(model.derivatives["ln_u"]), values | {"ln_u": ln_u, "v": v}) for v in (0, 1)
    )
    v = np.sqrt(at_zero / (at_zero - at_one))  # the rate is linear in v^2
    current = v / evaluate(model.inline(symbol("R")), values | {"ln_u": ln_u})
    falling = np.flatnonzero(np.diff(v) < 0)
    assert v[falling[0]] == pytest.approx(1.0069276, rel=1e-4)
    assert current[falling[[0, -1]]] == pytest.approx([9.076699e-06, 0.00097118132], rel=1e-3)


def test_the_major_loop_alone_is_another_model():
    written = profile("vo2_thermal").replace(T_band=0.01).to_dict()
    written["model"]["events"]["reversal"]["then"].pop()
    assert devsim.simulate(written, 12.5, 1e-4).frequency == pytest.approx(295e3, rel=0.01)


def test_the_thermal_model_in_euler_steps():
    spikes = stepped("vo2_thermal", 12.5, 10_000, dt=1e-8, integrator="euler", T_band=0.01)
    assert 1e8 / np.diff(spikes)[-15:].mean() == pytest.approx(348.3e3, rel=5e-3)


@pytest.mark.parametrize(
    ("name", "drive", "tau"), [("vo2_rc", 0.5, 4.4986504e-06), ("vo2_lif", 1e-4, 0.0111104)]
)
def test_time_constants(name, drive, tau):
    early, end = (run(name, drive, tau * n).traces["v"][-1] for n in (1, 40))
    assert early / end == pytest.approx(1 - 1 / math.e, rel=1e-6)


def stepped(name, drive, steps, **changes):
    layer = devsim.Neurons(profile(name).replace(input_scale=1, **changes))
    return (
        layer(torch.full((steps, 1, 1), drive, dtype=torch.float64)).flatten().nonzero().flatten().numpy() + 1
    )


@pytest.mark.parametrize("hold", [0, 1])
@pytest.mark.parametrize(("drive", "period"), [(0.3e-3, 22), (0.5e-3, 9), (1e-3, 4)])
def test_vo2_lif_step_for_step(drive, period, hold):
    assert set(np.diff(stepped("vo2_lif", drive, 200, t_hold=hold * 555.6e-6))) == {period + hold}


def test_vo2_alif_step_for_step():
    assert [len(stepped("vo2_alif", drive, 1800)) for drive in (0.3e-3, 0.5e-3, 1e-3)] == [30, 43, 67]
    spikes = stepped("vo2_alif", 0.5e-3, 18_000)
    assert spikes[8:24].tolist() == [
        93,
        103,
        114,
        125,
        137,
        151,
        167,
        186,
        209,
        240,
        282,
        336,
        395,
        456,
        517,
        578,
    ]
    assert np.diff(spikes)[-100:].mean() * 555.6e-6 == pytest.approx(0.034069392, rel=0.01)


def test_fine_steps_converge_on_the_accurate_solver():
    accurate = run("vo2_alif", 0.5e-3, 0.3).spike_times
    assert stepped("vo2_alif", 0.5e-3, 540_000, dt=555.6e-9)[:20] * 555.6e-9 == pytest.approx(
        accurate[:20], rel=2e-3
    )


@pytest.mark.long
@pytest.mark.parametrize("name", ["vo2_switch", "vo2_switch_current", "vo2_lif", "vo2_alif"])
def test_it_trains_as_neurons(name):
    task = devsim.data.load("digits")
    net = nn.Sequential(
        nn.Flatten(),
        nn.Linear(64, 64),
        devsim.Repeat(16),
        devsim.Neurons(name),
        devsim.Rate(),
        nn.Linear(64, 10),
    )
    devsim.initialize(net, task.train.x[:64])
    trainer = devsim.Trainer(net, optimizer=lambda p: torch.optim.Adam(p, 2e-2))
    trainer.fit(task, epochs=10)
    assert trainer.evaluate(task) > 0.85
