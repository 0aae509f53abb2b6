import itertools
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import devsim
from tests.support import profile

RULE = {"tau_pre": "17 ms", "tau_post": "34 ms", "potentiation": 0.8, "depression": 0.3}
seeds = st.integers(0, 2**31)


def window(delay):
    """For a delay in milliseconds from the input's spike to the output's."""
    return 0.8 * math.exp(-delay / 17) if delay >= 0 else -0.3 * math.exp(delay / 34)


def rule_of(layer=None, **options):
    return devsim.STDP((layer or nn.Linear(3, 2)).double(), "1 ms", **RULE | options)


def spikes(seed, steps, batch=2):
    torch.manual_seed(seed)
    return [(torch.rand(steps, batch, size) < 0.15).double() for size in (3, 2)]


def all_pairs(pre, post, reward=None, tau=math.inf):
    change = torch.zeros(post.shape[2], pre.shape[2], dtype=torch.float64)
    for (s, a, i), (t, b, j) in itertools.product(pre.nonzero().tolist(), post.nonzero().tolist()):
        if a == b:
            later = max(s, t)
            rewards = [1] if reward is None else reward[later:, b, j].tolist()
            change[j, i] += window(t - s) * sum(r * math.exp(-age / tau) for age, r in enumerate(rewards))
    return change


@pytest.mark.parametrize("delay", [-150, -64, -10, -1, 0, 1, 10, 64, 150])
def test_a_pair_gives_the_closed_form(delay):
    rule, pre, post = rule_of(nn.Linear(1, 1)), torch.zeros(400, 1, 1), torch.zeros(400, 1, 1)
    pre[200], post[200 + delay], before = 1, 1, rule.layer.weight.item()
    assert rule.update(pre, post).item() == pytest.approx(window(delay), rel=1e-10)
    assert rule.layer.weight.item() - before == pytest.approx(window(delay), rel=1e-9)


@given(seeds, st.integers(1, 150))
def test_every_pair_counts(seed, steps):
    pre, post = spikes(seed, steps)
    torch.testing.assert_close(rule_of().change(pre, post), all_pairs(pre, post))


@given(seeds, st.integers(1, 70), st.sampled_from([None, 1, 25]), st.sampled_from(range(4)))
def test_a_reward_reaches_the_pairs_before_it(seed, steps, tau, axes):
    pre, post = spikes(seed, steps)
    reward = torch.randn([(), (2,), (steps, 2), (steps, 2, 2)][axes], dtype=torch.float64)
    spelled = torch.zeros_like(post)
    spelled[-1 if axes < 2 else slice(None)] = reward if axes == 3 else reward[..., None]
    found = rule_of(tau_eligibility=tau and tau * 1e-3).change(pre, post, reward if axes else reward.item())
    torch.testing.assert_close(found, all_pairs(pre, post, spelled, tau or math.inf))


@given(seeds, st.integers(1, 30), st.booleans())
def test_carried_traces_join_the_pieces(seed, piece, rewarded):
    pre, post = spikes(seed, 40)
    reward, rule = torch.randn_like(post) if rewarded else None, rule_of(carry=True, tau_eligibility="9 ms")
    for _ in range(2):
        parts = [slice(begin, begin + piece) for begin in range(0, 40, piece)]
        found = sum(rule.change(pre[at], post[at], reward[at] if rewarded else None) for at in parts)
        torch.testing.assert_close(found, all_pairs(pre, post, reward, 9))
        rule.reset()


def test_a_kernel_sums_its_positions():
    pre, post = (torch.rand(30, 2, 2, 5, 5) < 0.1).double(), (torch.rand(30, 2, 3, 3, 3) < 0.1).double()
    patches = nn.functional.unfold(pre.flatten(0, 1), 3, padding=1, stride=2).unflatten(0, (30, 2))
    sides = [side.transpose(2, 3).flatten(1, 2) for side in (patches, post.flatten(3))]
    conv, reward = nn.Conv2d(2, 3, 3, 2, 1), torch.randn(30, 2, 3).double()
    torch.testing.assert_close(rule_of(conv).change(pre, post).flatten(1), all_pairs(*sides))
    rule = rule_of(conv, carry=True)
    found = sum(map(rule.change, pre.split(20), post.split(20), reward.split(20)))
    torch.testing.assert_close(found.flatten(1), all_pairs(*sides, reward.repeat_interleave(9, 1)))


def test_on_cells_the_change_becomes_pulses_and_the_rest_adds_up():
    cell = profile("reram_wearing").replace(A_P=1e9, A_D=1e9, fatigue=0)
    layer, one = devsim.SynapseLinear(1, 1, cell, update="pulses", w_max=64), torch.ones(1, 1, 1)
    layer.weight.data.zero_()
    rule = devsim.STDP(layer, "1 ms", **RULE)
    for pairs in range(1, 5):
        rule.update(one, one)
        assert devsim.writes(layer)["writes"] == pairs - 1
        assert layer.effective_weight().item() == pytest.approx(pairs - 1, abs=1e-4)
        assert layer.weight.item() == pytest.approx(0.8 * pairs, rel=1e-5)


def test_bounds_hold():
    rule = rule_of(bounds=(0, 0.5))
    for reward, end in ((1, 0.5), (-1, 0)):
        rule.update(torch.ones(1, 9, 3), torch.ones(1, 9, 2), reward)
        assert (rule.layer.weight == end).all()


def test_refusals():
    (pre, post), carried = spikes(0, 5), rule_of(carry=True)
    carried.change(pre, post)
    for call, message in (
        (lambda: devsim.STDP(nn.ReLU(), 1), "Pass the linear or convolutional layer"),
        (lambda: rule_of(tau_pre="1 V"), "tau_pre"),
        (lambda: rule_of(bounds=(1, 0)), "the lowest and the highest"),
        (lambda: rule_of().change(post, pre), r"both \[T, B, ...\]"),
        (lambda: rule_of().change(pre[0], post[0]), r"both \[T, B, ...\]"),
        (lambda: rule_of().change(pre, post * math.nan), "not finite"),
        (lambda: rule_of().change(pre, post, torch.ones(5)), "reward of shape"),
        (lambda: carried.change(pre[:, :1], post[:, :1]), r"reset\(\)"),
    ):
        with pytest.raises(devsim.DevsimError, match=message):
            call()
