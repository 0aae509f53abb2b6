import copy
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import devsim
from tests.support import profile


def stepped(layer, hook, updates):
    """Have plain gradient descent ask for each of these changes to every parameter."""
    hook.attach(optimizer := torch.optim.SGD(layer.parameters(), 1))
    for update in updates:
        optimizer.zero_grad()
        (-update * layer(torch.ones(layer.in_features, dtype=layer.weight.dtype))).sum().backward()
        optimizer.step()


@given(st.lists(st.floats(-1, 1), max_size=12), st.floats(0, 3))
def test_it_follows_its_formula(updates, strength):
    layer = nn.Linear(2, 1).double()
    layer.weight.data[:], bias = torch.tensor([[0.1, -0.7]], dtype=torch.float64), layer.bias.item()
    stepped(layer, devsim.Metaplasticity(layer, strength, bound=2), updates)
    for found, hidden in zip(layer.weight[0].tolist(), (0.1, -0.7), strict=True):
        for update in updates:
            hidden += update / (math.cosh(strength * hidden / 0.5) ** 2 if update * hidden < 0 else 1)
        assert found == pytest.approx(min(max(hidden, -1), 1), abs=1e-9)
    assert layer.bias.item() == pytest.approx(bias + sum(updates))


def test_cells_get_only_the_attenuated_update():
    cell, counts = profile("reram_synapse").replace(A_P=1e9, A_D=1e9), []
    for strength in (0, 1):
        layer = devsim.SynapseLinear(1, 1, cell, update="pulses", w_max=64)
        layer.weight.data.fill_(20)
        layer.write()
        stepped(layer, devsim.Metaplasticity(layer, strength), [-10.5])
        counts.append(devsim.writes(layer)["writes"])
    assert counts == [10, int(10.5 / math.cosh(1) ** 2)]


def test_its_state_goes_with_a_copy_and_follows_a_layer_that_grows():
    layer = nn.Linear(3, 2)
    stepped(layer, hook := devsim.Metaplasticity(layer, 0.2), [2.0])
    twin, rebuilt = copy.deepcopy(hook), devsim.Metaplasticity(copy.deepcopy(layer), 0.2)
    rebuilt.load_state_dict(hook.state_dict())
    for each in hook, twin, rebuilt:
        stepped(each.net, each, [-1.0] * 4)
        assert torch.equal(each.net.weight, layer.weight)
    before = hook.hidden["weight"].clone()
    layer.weight, layer.bias = nn.Parameter(torch.cat([layer.weight.data, torch.zeros(1, 3)])), None
    stepped(layer, hook, [0.0])
    assert torch.equal(hook.hidden["weight"], torch.cat([before, torch.zeros(1, 3)]))
    layer.weight = nn.Parameter(torch.zeros(1, 3))
    with pytest.raises(devsim.DevsimError, match="may only grow"):
        stepped(layer, hook, [0.0])


def test_it_protects_the_first_task_of_a_trainer():
    tasks, kept = devsim.data.permuted(devsim.data.load("digits"), 3), []
    for strength in (0, 1.2):
        torch.manual_seed(0)
        net = nn.Sequential(nn.Flatten(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
        hooks = [devsim.Metaplasticity(net, strength)] if strength else []
        trainer = devsim.Trainer(net, hooks, optimizer=lambda weights: torch.optim.Adam(weights, 5e-3))
        for task in tasks:
            trainer.fit(task, 6)
        kept.append(trainer.evaluate(tasks[0]))
    assert kept[1] > kept[0] + 0.15
