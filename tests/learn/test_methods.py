import functools

import pytest
import torch
from torch import nn

import devsim


@pytest.fixture(scope="module")
def digits():
    return devsim.data.load("digits")


def test_the_three_settings(digits):
    task, domain, by_class = (
        devsim.data.split(digits, 5, setting)[3] for setting in ("task", "domain", "class")
    )
    assert [(t.head, t.classes, t.test.y.unique().tolist()) for t in (task, domain, by_class)] == [
        (3, 2, [0, 1]), (None, 2, [0, 1]), (None, 10, [6, 7]),
    ]  # fmt: skip
    assert devsim.data.permuted(digits, 3, "class")[2].train.y.min() == 20


def test_synaptic_intelligence_follows_its_definition(digits):
    tasks, net = (
        devsim.data.split(digits, 5, "domain")[:2],
        nn.Sequential(nn.Flatten(), nn.Linear(64, 2, bias=False)).double(),
    )
    weight, importance = net[1].weight.detach().clone().requires_grad_(), 0
    hook = devsim.SynapticIntelligence(net, 3.0, damping=0.01)
    trainer = devsim.Trainer(
        net, [hook], optimizer=functools.partial(torch.optim.SGD, lr=0.1), batch_size=1000
    )
    for task in tasks:
        trainer.fit(task, 5)
        start, path = weight.detach().clone(), 0
        for _ in range(5):
            [gradient] = torch.autograd.grad(
                nn.functional.cross_entropy(task.train.x.flatten(1).double() @ weight.T, task.train.y), weight
            )
            move = -0.1 * (gradient + 3.0 * importance * (weight.detach() - start))
            weight.data += move
            path = path - gradient * move
        importance = importance + path.clamp_min(0) / ((weight.detach() - start) ** 2 + 0.01)
    torch.testing.assert_close(hook.importance["1.weight"], importance)
    torch.testing.assert_close(net[1].weight, weight)


@pytest.mark.parametrize(
    ("setting", "samples", "least"), [("class", 200, 0.85), ("class", None, 0.9), ("task", 100, 0.95)]
)
def test_replay_keeps_the_earlier_tasks(digits, setting, samples, least):
    tasks = devsim.data.split(digits, 5, setting)
    body = nn.Sequential(
        nn.Flatten(), nn.Linear(64, 96), devsim.Repeat(8), devsim.Neurons("ideal_lif"), devsim.Rate()
    )
    net = (
        devsim.MultiHead(body, [nn.Linear(96, 2) for _ in tasks])
        if setting == "task"
        else body.append(nn.Linear(96, 10))
    )
    trainer = devsim.Trainer(
        net, [replay := devsim.Replay(samples)], optimizer=lambda p: torch.optim.Adam(p, 1e-2), batch_size=32
    )
    for task in tasks:
        trainer.fit(task, 8)
    assert sum(map(trainer.evaluate, tasks)) / 5 > least
    assert sum(len(task.train) for task in replay.memory) == (samples or len(digits.train))
