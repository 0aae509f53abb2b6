"""What a network asks of its drivers and devices: power, peak current and reverse bias."""

import math

import pytest
import torch
from torch import nn

import devsim
from devsim.nn.energy import metered

R_D, C_M, R_S, V_TH, DT = 9e4, 1e-9, 1e4, 0.9, 1e-6
TAU, SHARE = C_M * R_D * R_S / (R_D + R_S), R_D / (R_D + R_S)
RC = devsim.load_profile(
    {
        "model": "rc_lif",
        "parameters": {"R_d": R_D, "C_m": C_M, "R_s": R_S, "V_th": V_TH},
        "dt": DT,
        "input_scale": 1,
    }
)


def row(profile, x, **options):
    return devsim.energy(devsim.Neurons(profile, **options), torch.as_tensor(x, dtype=torch.float64)).iloc[0]


def held(*samples, steps=10):
    return torch.tensor(samples, dtype=torch.float64).expand(steps, -1, -1)


def rewritten(condition=None, power=None):
    document = RC.to_dict()
    model = document["model"]
    model["events"]["spike"]["when"] = condition or model["events"]["spike"]["when"]
    model["outputs"]["power"] = power or model["outputs"]["power"]
    return document


def test_power_and_peak_current_of_a_charging_capacitor():
    found, duration = row(RC, held([0.5, -0.8], [0.5, -0.8])), 10 * DT
    charge = (duration - SHARE * (duration + TAU * math.expm1(-duration / TAU))) / R_S  # for each volt
    assert found.mean_power == pytest.approx((0.5**2 + 0.8**2) * charge / duration, rel=1e-5)
    assert found.peak_current == pytest.approx(0.8 / R_S, rel=1e-9)
    assert (found.lowest_drive, found.highest_drive) == (-0.8, 0.5)


@pytest.mark.parametrize("profile", [RC, rewritten(power="v_in * (v_in - v) / R_s + V_th**2 / R_d")])
def test_a_driver_at_zero_volts_takes_current_and_a_supply_is_not_the_driver(profile):
    ramp = torch.cat([torch.linspace(0, 0.9, 100), torch.full((200,), 0.9), torch.zeros(1)])
    assert row(profile, ramp[:, None, None]).peak_current == pytest.approx(0.9 * SHARE / R_S, rel=1e-5)


def test_a_current_source_delivers_its_drive():
    profile = devsim.load_profile("ideal_lif").replace(input_scale="1 mA", drive_range=["-2 mA", "1 mA"])
    found = row(profile, held([-5.0, 3.0]))
    assert (found.peak_current, found.lowest_drive, found.highest_drive) == (2e-3, -2e-3, 1e-3)


def test_reverse_bias_begins_where_the_voltage_passes_the_negative_threshold():
    edge = V_TH / SHARE / math.expm1(-10 * DT / TAU)
    x = held([1.001 * edge, 0.999 * edge, 5.0, 0.0], [1.001 * edge, 0.0, 0.0, 2 * edge])
    assert row(RC, x).reverse_biased == 0.5
    assert row(RC, x, parameters={"V_th": [V_TH, V_TH / 2, V_TH, V_TH]}).reverse_biased == 0.75
    assert row(RC.replace(drive_range=[0, 5]), x).reverse_biased == 0
    assert row(rewritten("abs(v) > V_th"), x).reverse_biased == 0
    assert row(rewritten("V_th < v"), x).reverse_biased == 0.5


def test_a_brief_reversal_counts_in_any_batch_and_pieces_change_nothing():
    layer, x = devsim.Neurons(RC), torch.zeros(30, 1, 4).double()
    x[3, 0, 0] = -20
    with metered(layer) as meter:
        layer(x)
        with devsim.carry(layer):
            for piece in x.roll(1, 2).split(7):
                layer(piece)
    found = meter.to_frame(2).iloc[0]
    assert found.reverse_biased == 0.5 and found.mean_power == pytest.approx(row(RC, x).mean_power)


def test_a_layer_that_is_used_twice_counts_as_two():
    layer, x = devsim.Neurons(RC), held([-5.0, 0.5])

    class Twice(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = layer

        def forward(self, x):
            return self.layer(x) + self.layer(x.abs())

    found = devsim.energy(Twice(), x).iloc[0]
    assert found.reverse_biased == 0.25
    assert found.mean_power == pytest.approx(row(RC, x).mean_power + row(RC, x.abs()).mean_power)


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "changes", "share"),
    [
        ("vo2_switch", {}, 0.5),  # its condition reads a named quantity
        ("ideal_switch", {"R_s": "40 kohm", "C_m": "1 nF", "R_sense": "50 ohm"}, 0),  # symmetric
        ("izhikevich", {}, math.nan),  # it rests beyond the negative of its threshold
        ("lagged_switch", {"R_s": "40 kohm", "C_m": "1 nF"}, math.nan),  # it fires on heat
    ],
)
def test_reverse_bias_of_other_models(name, changes, share):
    profile = devsim.load_profile(name)
    profile = profile.replace(**changes, dt=profile.dt or 1e-6, input_scale=1, input_offset=0)
    assert row(profile, held([-20.0, 1.0], steps=20)).reverse_biased == pytest.approx(share, nan_ok=True)


@pytest.mark.long
def test_a_circuit_gives_the_current_of_its_driven_source():
    circuit = {
        "input": {"v_in": "V"},
        "parts": {
            "Vin": {"voltage": "v_in", "between": ["in", "ground"]},
            "Vdd": {"voltage": "3 V", "between": ["supply", "ground"]},
            "R1": {"resistor": "10 kohm", "between": ["in", "a"]},
            "R2": {"resistor": "100 ohm", "between": ["supply", "ground"]},
            "C": {"capacitor": "1 nF", "between": ["a", "ground"]},
        },
        "spike": {"node": "a", "above": "1 V"},
    }
    found = row({"circuit": circuit, "dt": DT, "input_scale": 1}, held([-4.0, 0.5]))
    assert found.peak_current == pytest.approx(4e-4) and found.reverse_biased == 0.5
