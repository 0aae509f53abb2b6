import copy

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss

import devsim
from tests.support import assert_close, small_network


def batches(x, y, size):
    return list(zip(x.split(size), y.split(size), strict=True))


def fisher_by_loop(net, x, y, labels):
    totals = [torch.zeros_like(p) for p in net.parameters()]
    for sample, label in zip(x, y, strict=True):
        log_p = net.eval()(sample[None]).log_softmax(1)[0]
        for c, weight in enumerate(log_p.detach().exp()) if labels == "model" else [(label, 1)]:
            for total, gradient in zip(
                totals, torch.autograd.grad(log_p[c], net.parameters(), retain_graph=True), strict=True
            ):
                total += weight * gradient**2 / len(x)
    return totals


class Awkward(nn.Module):
    """Batch-first rows, a tied weight and an in-place activation: all defeat the batched shortcut."""

    def __init__(self):
        super().__init__()
        self.rows, self.tied, self.last = nn.Linear(2, 4), nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x):
        hidden = self.rows(x.view(-1, 3, 2)).tanh().sum(1)
        return self.last(self.tied(hidden @ self.tied.weight)).relu_()


def convolutional():
    stem = devsim.PerStep(nn.Conv2d(1, 3, 2, padding=1), nn.BatchNorm2d(3))
    neurons = devsim.Neurons("ideal_lif", (3, 1, 1))
    return nn.Sequential(
        nn.Unflatten(1, (1, 2, 3)),
        devsim.Repeat(7),
        stem,
        neurons,
        devsim.Rate(),
        nn.Flatten(),
        nn.Linear(36, 4),
    )


@pytest.mark.parametrize("labels", ["model", "data"])
@pytest.mark.parametrize("build", [lambda: small_network(steps=7, learn=["V_th"]), Awkward, convolutional])
def test_fisher_squares_each_samples_own_gradient(build, labels):
    net, x, y = build().double(), 2 * torch.rand(50, 6, dtype=torch.float64), torch.randint(4, (50,))
    expected = fisher_by_loop(net, x, y, labels)
    net.train()
    for size in (1, 7, 50):
        ewc = devsim.EWC(net, 1.0)
        ewc.consolidate(batches(x, y, size), labels=labels)
        assert_close(ewc.importance.values(), expected, 1e-9)
    assert net.training and all(p.grad is None for p in net.parameters())


def test_linear_layers_take_one_pass_for_a_batch():
    net, sizes = small_network(), []
    devsim.EWC(net, 1.0).consolidate(
        [(torch.rand(9, 6), torch.zeros(9).long())], forward=lambda x: sizes.append(len(x)) or net(x)
    )
    assert sizes == [9]


def test_another_criterion():
    net, x, y = nn.Linear(3, 1, bias=False), torch.rand(10, 3), torch.rand(10, 1)
    ewc = devsim.EWC(net, 1.0)
    ewc.consolidate(batches(x, y, 4), labels="data", loss=mse_loss)
    torch.testing.assert_close(ewc.importance["weight"][0], (2 * (net(x) - y) * x).square().mean(0))
    with pytest.raises(devsim.DevsimError, match="labels='data'"):
        ewc.consolidate(batches(x, y, 4), loss=mse_loss)
    with pytest.raises(devsim.DevsimError, match="no samples"):
        ewc.consolidate(iter([]))


@pytest.mark.parametrize("online", [False, True])
def test_the_penalty_is_the_published_sum(online):
    net, terms = nn.Linear(3, 4).double(), []
    ewc = devsim.EWC(net, 7.0, online, decay=0.5 if online else 1)
    assert ewc.penalty() == 0
    for _ in range(3):
        x, y = torch.rand(8, 3).double(), torch.randint(4, (8,))
        ewc.consolidate([(x, y)])
        terms.append((fisher_by_loop(net, x, y, "model"), copy.deepcopy(net).requires_grad_(False)))
        for parameter in net.parameters():
            parameter.data += torch.randn_like(parameter)
    expected = sum(
        3.5 * (0.5 ** (2 - task) if online else 1) * (f * (p - a) ** 2).sum()
        for task, (fisher, anchor) in enumerate(terms)
        for f, p, a in zip(
            fisher, net.parameters(), (terms[-1][1] if online else anchor).parameters(), strict=True
        )
    )
    restored = devsim.EWC(net, 7.0, online)
    restored.load_state_dict(ewc.state_dict())
    assert_close(
        *([v, *torch.autograd.grad(v, net.parameters())] for v in (restored.penalty(), expected)), 1e-10
    )


@pytest.mark.parametrize("online", [False, True])
def test_new_and_widened_heads_are_free_until_their_task_ends(online):
    net, data = (
        devsim.MultiHead(small_network(), [nn.Linear(4, 2)]),
        [(torch.rand(20, 6), torch.randint(2, (20,)))],
    )
    ewc = devsim.EWC(net, 1.0, online)
    ewc.consolidate(data, forward=lambda x: net(x)[0])
    old, importance = net.heads[0], ewc.importance["heads.0.weight"].clone()
    net.heads[0] = wide = nn.Linear(4, 3)
    wide.weight.data[:2], wide.bias.data[:2] = old.weight.data, old.bias.data
    net.heads.append(nn.Linear(4, 2))

    def held(weights):
        weights += 1
        penalty = ewc.penalty().item()
        weights -= 1
        return penalty > 1e-6

    assert held(wide.weight.data[:2]) and not held(wide.weight.data[2]) and not held(net.heads[1].weight.data)
    assert torch.equal(ewc.importance["heads.0.weight"][:2], importance)
    ewc.consolidate(data, labels="data", loss=lambda heads, y: sum(cross_entropy(head, y) for head in heads))
    assert held(wide.weight.data[2]) and held(net.heads[1].weight.data)


def test_a_users_own_step_by_step_loop_learns_and_remembers():
    tasks = devsim.data.split(devsim.data.load("digits"), 5)[:2]
    body = nn.Sequential(nn.Flatten(), nn.Linear(64, 48), devsim.Neurons("vo2_rc"))
    net = devsim.MultiHead(body, [nn.Linear(48, 2) for _ in tasks])

    def logits(x, head):
        with devsim.carry(net, single_step=True):
            return sum(net(x)[head] for _ in range(8)) / 8

    devsim.initialize(net, tasks[0].train.x, forward=lambda x: logits(x, 0))
    ewc = devsim.EWC(net, 1e3)
    for head, task in enumerate(tasks):
        assert len(task.train) % 32
        optimizer = torch.optim.Adam(net.parameters(), 1e-2)
        for x, y in list(task.train.batches(32)) * 4:
            optimizer.zero_grad()
            (cross_entropy(logits(x, head), y) + ewc.penalty()).backward()
            optimizer.step()
        ewc.consolidate(task.train.batches(32), forward=lambda x, head=head: logits(x, head))
    assert ewc.penalty() > 0
    for head, task in enumerate(tasks):
        assert (logits(task.test.x, head).argmax(1) == task.test.y).float().mean() > 0.9


@pytest.mark.parametrize("steps", [4, 9])
def test_input_with_time_first_even_when_as_long_as_the_batch(steps):
    net = nn.Sequential(nn.Linear(6, 3), devsim.Neurons("ideal_lif", learn=["V_th"]), devsim.Rate()).double()
    x, y, found = 3 * torch.rand(steps, 4, 6).double(), torch.randint(3, (4,)), []
    for data, forward in (([(x, y)], None), ([(x.transpose(0, 1), y)], lambda x: net(x.transpose(0, 1)))):
        ewc = devsim.EWC(net, 1.0)
        ewc.consolidate(data, "data", forward)
        found += ewc.importance.values()
    each = [torch.autograd.grad(cross_entropy(net(x[:, [i]]), y[[i]]), net.parameters()) for i in range(4)]
    assert_close(
        found, [torch.stack(samples).square().mean(0) for samples in zip(*each, strict=True)] * 2, 1e-9
    )
