"""A user's own devices, and their synthetic I-V loops by closed forms and SciPy."""

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp


def device(units, equations, start, **more):
    parameters = {name: {"unit": unit, "above": 0} for name, unit in units.items()}
    model = {"terminals": {"voltage": "u", "current": "j"}, "parameters": parameters, "equations": equations}
    return {"model": model | more, "parameters": dict.fromkeys(units, 1.0) | start}


def there_and_back(*turns, step):
    legs = [
        np.linspace(a, b, round(abs(b - a) / step) + 1)[1:]
        for a, b in zip([0, *turns], [*turns, 0], strict=True)
    ]
    return np.concatenate([[0.0], *legs])


def table(voltage, current, rng, noise=0.005, time=None, noisy="I (A)"):
    frame = pd.DataFrame({"V (V)": voltage, "I (A)": current} | ({} if time is None else {"t (s)": time}))
    frame[noisy] *= rng.normal(1, noise, len(frame))
    return frame


# A film whose conductance rises with its own power, until it runs away.
FILM = {"g_cold": 1e-4, "g_hot": 2e-3, "p_mid": 4e-3, "sharp": 3.0}


def film(**start):
    return device(
        {"g_cold": "S", "g_hot": "S", "p_mid": "W", "sharp": "1", "lag": "s"},
        [
            "j = u * (g_cold + g_hot * sigmoid(sharp * log(warm / p_mid + 1e-9)))",
            "dwarm/dt = (u * j - warm) / lag",
        ],
        {"lag": 1e-6} | start,
        states={"warm": {"unit": "W"}},
    )


def film_curve(p):
    """Return voltage and current along the whole S, which the power runs through in one direction."""
    power = p["p_mid"] * np.geomspace(1e-9, 1e3, 40_000)
    conductance = p["g_cold"] + p["g_hot"] / (1 + (p["p_mid"] / power) ** p["sharp"])
    return np.append(0, np.sqrt(power / conductance)), np.append(0, np.sqrt(power * conductance))


def film_loop(p, levels, limit=np.inf, load=0.0):
    """Return the voltage that the film and its load get, and the current, under a swept voltage."""
    voltage, current = film_curve(p)
    voltage = voltage + load * current
    lower, upper = np.maximum.accumulate(voltage), np.minimum.accumulate(voltage[::-1])[::-1]
    size = np.abs(levels)
    rising = np.append(True, np.diff(size) > 0)
    found = np.where(rising, np.interp(size, lower, current), np.interp(size, upper, current))
    got = np.where(found > limit, np.interp(limit, current, voltage), size)
    return np.sign(levels) * got, np.sign(levels) * np.minimum(found, limit)


# A bipolar memristor with a state that drifts.
CELL = {"i_low": 2e-7, "i_high": 3e-5, "bend": 0.3, "speed": 2e-3, "field": 0.15}


def cell(**start):
    return device(
        {"i_low": "A", "i_high": "A", "bend": "V", "speed": "1/s", "field": "V"},
        [
            "j = (i_low + i_high * s) * sinh(u / bend)",
            "ds/dt = speed * sinh(u / field) * where(u > 0, 1 - s, s)",
        ],
        start,
        states={"s": {"unit": "1"}},
    )


def cell_loop(p, levels, time, limit=np.inf):
    """The `limit` holds at positive voltages alone."""

    def across(t, state):
        most = p["bend"] * np.arcsinh(limit / (p["i_low"] + p["i_high"] * state))
        return np.minimum(np.interp(t, time, levels), most)

    def rate(t, state):
        u = across(t, state)
        return p["speed"] * np.sinh(u / p["field"]) * np.where(u > 0, 1 - state, state)

    state = solve_ivp(rate, time[[0, -1]], [0.0], "LSODA", time, rtol=1e-7, atol=1e-11, max_step=time[1]).y[0]
    return (p["i_low"] + p["i_high"] * state) * np.sinh(across(time, state) / p["bend"])
