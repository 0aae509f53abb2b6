"""The devices that are shaped after measured loops, against closed forms, SciPy and ngspice."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

import devsim

pytestmark = pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")
BENCHES = {
    "heated_film": (2.2e3, 2.2e-9, 3.5, 6e-5),
    "selector": (18e3, 47e-12, 3.6, 4e-6),
}  # R, C, V, seconds


def share(p, power, branch):
    return 1 / (1 + (p[f"P_{branch}"] / (power + p["P_bath"])) ** p[f"n_{branch}"])


def conductance(p, power, x):
    return (1 - x) * np.exp(np.minimum(power / p["P_0"], 2)) / p["R_0"] + x / p["R_on"]


def leak(p, v):
    cold, at_threshold = (p["I_0"] * np.sinh(u / p["V_0"]) for u in (v, p["V_th"]))
    return cold * np.exp(p["warming"] * (v * cold / (p["V_th"] * at_threshold)) ** 3)


def film_rates(p, v, power, x):
    gap = np.clip(x, share(p, power, "up"), share(p, power, "down")) - x
    current = v * conductance(p, power, x)
    return current, [(v * current - power) / p["tau"], gap * abs(gap) / (abs(gap) + 1e-3) / (0.1 * p["tau"])]


def selector_rates(p, v, x):
    sustaining = (1 - x) * p["V_th"] + x * p["V_hold"]
    current = leak(p, min(v, p["V_th"])) * max(v / p["V_th"], 1)
    current += x * max(p["I_hold"] + (v - sustaining) / p["R_on"], 0)
    return current, [(np.clip(x + 20 * (v - sustaining) / p["V_th"], 0, 1) - x) / p["tau"]]


@settings(max_examples=4)
@given(up=st.floats(3, 6), down=st.floats(2.5, 3), sign=st.sampled_from([1, -1]))
def test_the_film_jumps_at_the_folds_of_its_two_branches(up, down, sign):
    film = devsim.load_profile("heated_film").replace(n_up=up, n_down=down, P_down=5e-4, P_bath=1e-5)
    p, power = film.parameters, np.geomspace(1e-5, 1e-2, 20_000)
    rising, falling = (np.sqrt(power / conductance(p, power, share(p, power, b))) for b in ("up", "down"))
    threshold = rising[np.argmax(np.diff(rising) < 0)]
    hold = falling[np.flatnonzero(np.diff(falling) < 0)[-1]]
    found = devsim.iv(film, voltage=sign * np.linspace(0, 3, 4), loop=True).attrs
    assert [found["threshold"], found["hold"]] == pytest.approx([sign * threshold, sign * hold], rel=1e-3)


def test_a_slow_ramp_gives_the_film_s_settled_loop():
    levels = np.append(up := np.linspace(0.1, 3, 30), up[::-1] - 0.05)
    slow = devsim.iv("heated_film", voltage=levels, time=np.arange(60.0))
    np.testing.assert_allclose(slow.current, devsim.iv("heated_film", voltage=levels).current, rtol=1e-3)


@settings(max_examples=8)
@given(hold=st.floats(0.6, 1.95), slope=st.floats(0, 3), sign=st.sampled_from([1, -1]))
def test_the_selector_switches_at_its_threshold_and_hold_however_steep_its_on_branch(hold, slope, sign):
    device = devsim.load_profile("selector").replace(V_hold=hold, R_on=10**slope)
    curve = devsim.iv(device, voltage=sign * np.linspace(0, 2.9, 11), loop=True)
    assert [curve.attrs["threshold"], curve.attrs["hold"]] == pytest.approx([sign * 2, sign * hold], rel=1e-4)
    np.testing.assert_allclose(curve.current[:7], leak(device.parameters, curve.voltage[:7]), rtol=1e-6)


@pytest.mark.parametrize("tau", [1e-8, 1e-11])
def test_a_selector_turns_off_in_a_sweep_ten_decades_slower_than_itself(tau):
    device = devsim.load_profile("selector").replace(I_0=2e-3, V_0=12, V_th=17.39, V_hold=8.72, tau=tau)
    curve = devsim.iv(device, range="0V:21V:211", loop=True, time="145 s")
    on = curve.voltage > np.where(curve.index <= 210, 17.39, 8.72)
    assert curve.x.to_numpy() == pytest.approx(on.to_numpy(float), abs=1e-6)


def test_a_selector_whose_hold_is_above_its_threshold_has_no_hysteresis():
    device = devsim.load_profile("selector").replace(V_hold=2.1)
    current = devsim.iv(device, range="0V:4V:81", loop=True, compliance="1 mA").current.to_numpy()
    np.testing.assert_allclose(current, current[::-1], rtol=1e-5, atol=1e-15)
    assert current[39] < 3e-5 and current[46] == pytest.approx(1e-3)


def test_the_memristor_follows_scipy():
    p, time = devsim.load_profile("interface_memristor").parameters, np.linspace(0, 4, 81)
    voltage = np.interp(time, [0, 1, 2, 3, 4], [0, 0.8, 0, -1.6, 0])

    def rate(t, x):
        v = np.interp(t, time, voltage)
        return p["k_p"] * np.sinh(v / p["U_p"]) * (1 - x) if v > 0 else p["k_n"] * np.sinh(v / p["U_n"]) * x

    def current(v, x):
        size, a, volts = (p[f"{name}_{'p' if v > 0 else 'n'}"] for name in "IaV")
        return brentq(
            lambda i: size * np.exp(a * x) * np.sinh((v - p["R_e"] * i) / volts) - i, -0.02, 0.02, xtol=1e-22
        )

    states = solve_ivp(rate, (0, 4), [p["x_0"]], t_eval=time, rtol=1e-9, atol=1e-12, max_step=0.05).y[0]
    found = devsim.iv("interface_memristor", voltage=voltage, time=time)
    assert np.ptp(states) > 0.1
    np.testing.assert_allclose(found.current, list(map(current, voltage, states)), rtol=1e-5, atol=1e-18)


@pytest.mark.parametrize("name", BENCHES)
def test_the_volatile_ones_oscillate_as_in_scipy_at_either_polarity(name):
    load, capacitor, drive, duration = BENCHES[name]
    device = devsim.load_profile(name).replace(R_s=load, C_m=capacitor)
    p, film = device.parameters, name == "heated_film"

    def rates(_, y):
        current, own = (film_rates if film else selector_rates)(p, *y)
        return [((drive - y[0]) / load - current) / capacitor, *own]

    def passing(_, y):
        return y[0] - 1.7

    start = [0, 0, share(p, 0, "up")] if film else [0, 0]
    run = solve_ivp(rates, (0, duration / 2), start, "LSODA", events=passing, rtol=1e-7, atol=1e-11)
    period = run.t_events[0][-1] - run.t_events[0][-3]
    for sign in (1, -1):
        assert devsim.simulate(device, sign * drive, duration).frequency == pytest.approx(
            1 / period, rel=2e-3
        )


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("ngspice"), reason="needs ngspice")
@pytest.mark.parametrize("name", BENCHES)
def test_the_volatile_ones_oscillate_in_ngspice(cli, name):
    load, capacitor, drive, duration = BENCHES[name]
    device = devsim.load_profile(name).replace(R_s=load, C_m=capacitor)
    device.save("device.yaml")
    options = ["--to", "spice", "--drive", f"{drive}V", "--duration", f"{duration}s", "--out", "bench.cir"]
    assert cli("export", "device.yaml", *options)[0] == 0
    printed = subprocess.run(["ngspice", "-b", "bench.cir"], capture_output=True, text=True).stdout
    frequency = float(re.search(r"oscillation_hz\s*=\s*(\S+)", printed)[1])
    assert frequency == pytest.approx(devsim.simulate(device, drive, duration).frequency, rel=0.02)
