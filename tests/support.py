"""Profiles and plain loops that many tests share."""

from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

import devsim

MODELS = Path(__file__).parent / "models"


def long_but(quick, cases):
    """The cases, for `parametrize`. All but the quick ones are left to `make test-long`, since each compiles."""
    return [case if case in quick else pytest.param(case, marks=pytest.mark.long) for case in cases]


def profile(name):
    path = MODELS / f"{name}.yaml"
    return devsim.load_profile(path if path.exists() else name)


def edited(name, old, new):
    """A test model with one piece of its text replaced."""
    text = (MODELS / f"{name}.yaml").read_text()
    assert old in text
    return devsim.load_profile(yaml.load(text.replace(old, new), yaml.BaseLoader))


def straight_through_loop(x, reset="smooth", r_d=5e3, c_m=3e-6, r_s=1.5, v_th=0.8, dt=1e-6):
    """vo2_rc as people write it by hand."""
    v, spikes = torch.zeros_like(x[0]), []
    for x_t in x:
        v = v + dt * ((x_t - v) / r_s - v / r_d) / c_m
        soft, hard = torch.sigmoid(2 * (v - v_th)), (v > v_th).to(v.dtype)
        spike = hard + (soft - soft.detach())
        kept = v * (1 - {"smooth": soft, "surrogate": spike, "detach": hard}[reset])
        v = (v * (1 - hard)).detach() + (kept - kept.detach())
        spikes.append(spike)
    return torch.stack(spikes)


def results(layer, x, state=None, seed=1):
    """Spikes, last states, and the gradients of a random mix of them for x, `state` and the parameters."""
    x = x.detach().requires_grad_()
    state = state and {name: value.detach().requires_grad_() for name, value in state.items()}
    spikes, last = layer.run(x, state)
    outputs, generator = [spikes, *last.values()], torch.Generator().manual_seed(seed)
    mix = sum((out * torch.randn(out.shape, generator=generator).to(out)).sum() for out in outputs)
    inputs = [x, *(state or {}).values(), *layer.parameters()]
    return [*outputs, *torch.autograd.grad(mix, inputs, materialize_grads=True)]


def assert_close(found, expected, tolerance):
    """Compare lists of tensors, each relative to its own size: SI values may be tiny."""
    for ours, truth in zip(found, expected, strict=True):
        assert truth.isfinite().all()
        scale = max(truth.abs().max().item(), 1e-30)
        torch.testing.assert_close(ours.cpu(), truth.cpu(), rtol=tolerance, atol=tolerance * scale)


def small_network(name="vo2_rc", steps=8, sizes=(6, 12, 4), **options):
    net = torch.nn.Sequential(
        torch.nn.Linear(*sizes[:2]),
        devsim.Repeat(steps),
        devsim.Neurons(profile(name), **options),
        torch.nn.Linear(*sizes[1:]),
        devsim.Neurons(profile(name), **options),
        devsim.Rate(),
    )
    devsim.initialize(net, torch.rand(32, sizes[0]), rate=0.2)
    return net


LAYOUTS = {
    "dense": lambda x: x,
    "batch first": lambda x: x.transpose(0, 1).contiguous().transpose(0, 1),
    "every other step": lambda x: x.repeat_interleave(2, 0)[::2],
    "every other neuron": lambda x: x.repeat_interleave(2, -1)[..., ::2],
    "repeated": lambda x: x[0].expand_as(x),
    "shared by the batch": lambda x: x[:, :1].expand_as(x),
}


TRAINABLE = ["ideal_if", "ideal_lif", "vo2_alif", "vo2_lif", "vo2_rc", "vo2_switch", "vo2_switch_current"]

SWITCH = {"R_off": 13.5e3, "R_on": 2.8e3, "V_th": 1.2, "V_hold": 0.4, "C_m": 1e-9, "R_s": 40e3}


def switch_window(**changes):
    """The drives between which vo2_switch oscillates, in closed form."""
    p = SWITCH | changes
    return p["V_th"] * (1 + p["R_s"] / p["R_off"]), p["V_hold"] * (1 + p["R_s"] / p["R_on"])


def switch_frequency(drive, **changes):
    p, period = SWITCH | changes, 0
    for device, start, end in ((p["R_off"], p["V_hold"], p["V_th"]), (p["R_on"], p["V_th"], p["V_hold"])):
        total = 1 / p["R_s"] + 1 / device
        rest = drive / p["R_s"] / total
        period += p["C_m"] / total * np.log((rest - start) / (rest - end))
    return np.asarray(1 / period)


def behind_electrodes(linear):
    """The switch with 300 ohm in series, as an unknown. Unless `linear`, a `max` calls for Newton's method."""
    units = {
        "R_off": "ohm",
        "R_on": "ohm",
        "R_s": "ohm",
        "R_e": "ohm",
        "C_m": "F",
        "V_th": "V",
        "V_hold": "V",
    }
    model = {
        "input": {"v_in": "V"},
        "parameters": {name: {"unit": unit, "above": 0} for name, unit in units.items()},
        "states": {"v": {"unit": "V"}, "closed": {"values": [0, 1]}},
        "unknowns": {"w": {"unit": "V"}},
        "equations": [
            f"i = {'w' if linear else 'max(w, -V_th)'} / where(closed == 1, R_on, R_off)",
            "0 = v - w - R_e * i",
            "dv/dt = ((v_in - v) / R_s - i) / C_m",
        ],
        "events": {
            "spike": {"when": "w >= V_th", "while": "closed == 0", "then": ["closed = 1"]},
            "release": {"when": "w <= V_hold", "while": "closed == 1", "then": ["closed = 0"]},
        },
        "outputs": {"voltage": "v", "current": "i", "power": "v_in * (v_in - v) / R_s"},
    }
    return devsim.load_profile({"model": model, "parameters": SWITCH | {"R_e": 300}})


# As seen from outside, R_e adds to both resistances, and raises each threshold by its own divider.
WITH_ELECTRODES = {"R_off": 13.8e3, "R_on": 3.1e3, "V_th": 1.2 * 13.8 / 13.5, "V_hold": 0.4 * 3.1 / 2.8}
