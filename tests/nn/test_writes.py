"""Further states, and what pulses cost a cell."""

import copy
import math
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import devsim
from tests.physics.test_roles import renamed
from tests.support import profile

NEW = profile("reram_wearing").replace(fatigue=0, endurance={"value": 0, "spread": 0})
LINEAR = NEW.replace(A_P=1e9, A_D=1e9)
STEP = 9e-6 / 64


def pulsed(cell, size=(1, 1), w_max=1, zero=True):
    layer = devsim.SynapseLinear(*size, cell, update="pulses", w_max=w_max, seed=0)
    return set_to(layer, 0) if zero else layer


def set_to(layer, weight):
    layer.weight.data[:] = weight
    layer.write()
    return layer


def train(layer, steps=60, seed=0):
    torch.manual_seed(seed)
    x, optimizer = torch.randn(64, layer.in_features), torch.optim.SGD(layer.parameters(), 0.5)
    target, losses = x @ torch.randn(layer.out_features, layer.in_features).sign().T * 0.3, []
    for _ in range(steps):
        optimizer.zero_grad()
        losses.append((layer(x) - target).square().mean())
        losses[-1].backward()
        optimizer.step()
    return losses[-1].item() / losses[0].item()


def with_hidden_state(**states):
    """A cell that resists depression the more, the more often it was potentiated."""
    parameters = {
        "lo": {"unit": "S", "role": "lowest_conductance"},
        "hi": {"unit": "S", "role": "highest_conductance"},
        "first": {"unit": 1},
    }
    events = {
        "potentiate": {"crosses": "u > 0", "then": ["g = min(g + (hi - lo) / 10, hi)", "depth = depth + 1"]},
        "depress": {"crosses": "u < 0", "then": ["g = max(g - (hi - lo) / 10 / depth, lo)"]},
    }
    states = {"depth": {"unit": 1, "start": "first"}, **states, "g": {"unit": "S", "start": "lo"}}
    model = {
        "input": {"u": "V"},
        "parameters": parameters,
        "states": states,
        "events": events,
        "equations": [],
    }
    return {"model": model, "parameters": {"lo": 1e-6, "hi": 11e-6, "first": 1}}


@given(st.integers(1, 60), st.integers(1, 60))
def test_writes_and_their_energy_have_their_closed_form(up, down):
    layer = set_to(pulsed(LINEAR), (up + 0.5) / 64)
    down = min(down, up)
    set_to(layer, (up - down - 0.5) / 64)
    means = up * (1e-6 + STEP * up / 2) + down * (1e-6 + STEP * (up - down / 2))
    assert devsim.writes(layer) == {
        "cells": 2,
        "writes": up + down,
        "most_writes": up + down,
        "write_energy": pytest.approx(2**2 * 100e-9 * means, rel=1e-6, abs=0),
        "failed_cells": 0,
    }


def test_the_energy_is_unknown_unless_every_model_declares_its_pulse():
    net = nn.Sequential(set_to(pulsed(LINEAR), 0.1), devsim.SynapseLinear(2, 2), nn.Linear(2, 2))
    assert devsim.writes(net)["write_energy"] > 0 and devsim.writes(net)["cells"] == 2
    net.append(set_to(pulsed("reram_synapse"), 0.1))
    assert (devsim.writes(net)["write_energy"], devsim.writes(net)["writes"]) == (None, 12)
    assert devsim.writes(net[2])["write_energy"] is None


def test_nothing_hangs_on_the_names():
    cell = profile("reram_wearing").replace(endurance={"value": 10, "spread": 0}, fatigue=0.01)
    names = {name: f"q{k}" for k, name in enumerate([*cell.parameters, "G", "wear"])}
    found = []
    for each in cell, renamed(cell, True, **names):
        torch.manual_seed(0)
        train(layer := pulsed(each, (6, 4)))
        found.append((devsim.writes(layer), layer.conductances().tolist()))
    assert found[0] == found[1] and found[0][0]["failed_cells"] > 0


@pytest.mark.long
@given(st.lists(st.integers(-5, 5), min_size=1, max_size=6))
def test_wear_follows_the_accurate_solver(bursts):
    cell, signs = (
        NEW.replace(fatigue=0.05),
        [math.copysign(1, n) for n in [1, *bursts] for _ in range(abs(n))],
    )
    cells = pulsed(cell).cells
    for count in [1, *bursts]:
        cells.pulse(torch.tensor(count))
    volts = np.array([[0, 2 * sign, 0] for sign in signs]).ravel()
    times = np.arange(len(volts)) * 1e-6
    last = devsim.simulate(cell, (times, volts), times[-1]).to_frame().iloc[-1]
    assert cells.state_wear[0].item() == pytest.approx(1 - 0.95 ** len(signs))
    assert [cells.conductance[0].item(), cells.state_wear[0].item()] == pytest.approx(
        [last.G, last.wear], rel=1e-6, abs=0
    )


def test_a_hidden_state_is_kept_for_each_cell_and_may_be_read():
    written = with_hidden_state()
    written["model"]["outputs"] = {"conductance": "g / depth"}
    layer = pulsed(written, (2, 1))
    layer.cells.pulse(torch.tensor([[3, 1]]))
    layer.cells.pulse(torch.tensor(-1))
    assert layer.cells.state_depth[0].tolist() == [[4, 2]]
    assert layer.conductances()[0, 0].tolist() == pytest.approx([3.75e-6 / 4, 1.5e-6 / 2], rel=1e-6, abs=0)
    written["parameters"]["first"] = {"value": 2, "spread": "10 %"}
    cells = pulsed(written, (20, 20)).cells
    assert torch.equal(cells.state_depth, cells.value_first) and cells.state_depth.std() > 0.1


def test_the_write_voltage_is_the_pulse_that_the_equations_see():
    written = with_hidden_state()
    written["model"]["parameters"] |= {
        "height": {"unit": "V", "role": "write_voltage", "default": 3},
        "slope": {"unit": "S/V", "default": 1e-6},
    }
    written["model"]["events"]["potentiate"]["then"] = ["g = g + slope * u"]
    (cells := pulsed(written).cells).pulse(torch.tensor(1))
    assert cells.conductance[0].item() == pytest.approx(4e-6, rel=1e-6, abs=0)


@pytest.mark.filterwarnings("ignore:The fit rests on inherited")
@pytest.mark.long
def test_a_fit_follows_further_states():
    truth = NEW.replace(fatigue=0.005)
    cells, curve = pulsed(truth).cells, [1e-6]
    for sign in ([1] * 64 + [-1] * 64) * 2:
        cells.pulse(torch.tensor(sign))
        curve.append(cells.conductance[0].item())
    data = pd.DataFrame({"G (S)": curve + np.random.default_rng(0).normal(0, 5e-9, len(curve))})
    fit = devsim.fit(NEW.replace(fatigue=0.002), data, free=["fatigue"])
    assert fit["fatigue"].value == pytest.approx(0.005, rel=0.1)


def test_a_cell_fails_at_its_own_endurance_and_keeps_its_conductance():
    layer = pulsed(LINEAR.replace(endurance={"value": 20, "spread": "20 %"}), (40, 40))
    cells = layer.cells
    cells.pulse(torch.tensor(20))
    limits = cells.value_endurance
    assert [limits.mean(), limits.std()] == pytest.approx([20, 4], rel=0.05)
    assert devsim.writes(layer)["failed_cells"] == (limits <= 20).sum()
    cells.pulse(torch.tensor(30))
    before = cells.conductance.clone()
    torch.testing.assert_close(before, 1e-6 + STEP * limits.ceil(), rtol=1e-6, atol=0)
    cells.pulse(torch.tensor(-5))
    assert torch.equal(cells.conductance, before) and cells.failed().all() and (cells.writes == 55).all()


@pytest.mark.parametrize("fault", ["failed", "stuck", "floor"])
def test_a_cell_that_cannot_be_emptied_does_not_block_its_pair(fault):
    layer = pulsed(LINEAR.replace(endurance=100, G_min={"spread": "1e-6 %"}))
    set_to(layer, -0.25)
    cells = layer.cells
    {"failed": cells.writes, "stuck": cells.stuck, "floor": cells.value_G_min}[fault][1] = {
        "failed": 100,
        "stuck": 1,
        "floor": cells.conductance[1].item(),
    }[fault]
    assert set_to(layer, 0.25).effective_weight().item() == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("levels", [2, 3, 16, 200])
@pytest.mark.parametrize("noise", [0, 0.2])
def test_pulsed_cells_keep_to_their_levels_and_learn(levels, noise):
    cell = profile("reram_synapse").replace(levels=levels, write_noise=noise)
    layer = pulsed(cell, (8, 8), w_max=0.3, zero=False)
    assert train(layer) < 0.2
    places = (layer.conductances().double() - 1e-6) / 9e-6 * (levels - 1)
    torch.testing.assert_close(places, places.round(), atol=1e-3, rtol=0)
    assert 2 <= len(layer.conductances().unique()) <= levels and devsim.writes(layer)["writes"] > 0


def test_two_levels_hold_the_first_weights_without_a_given_w_max():
    layer = pulsed(profile("reram_synapse").replace(levels=2), (30, 30), w_max=None, zero=False)
    first = layer.weight.detach().clone()
    layer.write()
    assert (layer.effective_weight() - first).square().mean() < 0.2 * first.square().mean()
    assert layer.conductances().unique().tolist() == pytest.approx([1e-6, 1e-5], rel=1e-6, abs=0)


def test_a_level_costs_the_pulses_that_reach_it():
    layer = set_to(pulsed(LINEAR.replace(levels=4)), 0.7)
    assert layer.effective_weight().item() == pytest.approx(2 / 3)
    assert devsim.writes(layer)["writes"] == pytest.approx(
        64 * 1.5 / 3, abs=1
    )  # nearer to it than to the last


def test_a_stored_layer_goes_on_exactly(tmp_path):
    cell = profile("reram_wearing").replace(endurance=40, fatigue=0.01, write_noise=0.1)
    train(layer := pulsed(cell, (6, 4)), 20)
    devsim.save_network(layer, tmp_path / "chip")
    twins = [layer, devsim.load_network(tmp_path / "chip"), pickle.loads(pickle.dumps(layer))]
    for twin in twins:
        train(twin, 20, seed=1)
        torch.testing.assert_close(twin.state_dict(), layer.state_dict(), rtol=0, atol=0)
    assert layer.cells.state_wear.max() > 0.1


def test_a_layer_stored_without_counts_starts_them_at_zero():
    layer = set_to(pulsed("reram_synapse"), 0.1)
    old = copy.deepcopy(layer)
    del old.cells.writes, old.cells.write_energy, old.cells.further_states
    layer.load_state_dict(old.state_dict())
    for each in layer, pickle.loads(pickle.dumps(old)):
        each.cells.pulse(torch.tensor(1))
        assert devsim.writes(each)["writes"] == 2


def test_what_a_layer_cannot_follow_is_said():
    written = with_hidden_state(other={"unit": "S"})
    with pytest.raises(devsim.DevsimError, match="other or g could be the cell's conductance"):
        pulsed(written)
    written["model"] |= {"outputs": {"conductance": "g"}, "equations": ["dother/dt = -other / tau"]}
    written["model"]["parameters"]["tau"] = {"unit": "s", "default": 1}
    with pytest.warns(devsim.DevsimWarning, match="dother/dt has no effect"):
        assert set_to(pulsed(written), 0.31).effective_weight().item() == pytest.approx(0.3)
    written["model"]["parameters"]["life"] = {"unit": 1, "role": "endurance", "default": -1}
    with pytest.raises(devsim.DevsimError, match="life: got -1"):
        pulsed(written)
