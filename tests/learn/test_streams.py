"""Learning and logging over long streams."""

import gc
import json
import tracemalloc
from pathlib import Path

import pandas as pd
import pytest
import torch
from torch import nn

import devsim
from devsim.experiment.training.budget import TrainingSizes, chunk_within
from tests.support import assert_close, small_network


@pytest.mark.parametrize("name", ["vo2_rc", "ideal_lif", "ideal_if"])
@pytest.mark.parametrize("convolution", [False, True])
def test_traces_give_the_exact_gradient_of_one_layer_below_threshold(name, convolution):
    weights = devsim.PerStep(devsim.SpikeConv2d(2, 3, 2), nn.Flatten()) if convolution else nn.Linear(8, 3)
    net = nn.Sequential(weights, devsim.Neurons(name, reset_grad="detach"), nn.Linear(3, 2)).double()
    for parameter in weights.parameters():
        parameter.data *= 0.05
    x, mix = torch.rand(9, 4, *((2, 2, 2) if convolution else (8,))).double(), torch.randn(9, 4, 2).double()
    assert not net[:2](x).any()
    expected = torch.autograd.grad((net(x) * mix).sum(), net.parameters())
    with devsim.eligibility(net):
        for x_t, mix_t in zip(x, mix, strict=True):
            (net(x_t) * mix_t).sum().backward()
    assert_close([parameter.grad for parameter in net.parameters()], expected, 1e-10)


def test_traces_keep_a_constant_number_of_tensors():
    net, x, counts = small_network(), torch.rand(4, 6), []
    with devsim.eligibility(net):
        for step in range(201):
            net(x).sum().backward()
            if step in (10, 200):
                gc.collect()
                counts.append(sum(type(each) is torch.Tensor for each in gc.get_objects()))
    assert counts[0] == counts[1]


def test_truncation_is_carry_with_detach():
    net, x, y = small_network(steps=7), torch.rand(5, 6), torch.randint(4, (5,))
    samples = devsim.data.Samples(x, y)
    with devsim.carry(rest := net[2:]) as stream:
        for steps in (3, 3, 1):
            (nn.functional.cross_entropy(rest(net[0](x).expand(steps, -1, -1)), y) * steps / 7).backward()
            stream.detach()
    expected = [parameter.grad.clone() for parameter in net.parameters()]
    devsim.Trainer(net, gradient="truncated", window=3).fit(
        devsim.data.Task("one", samples, samples, samples, 4)
    )
    assert_close([parameter.grad for parameter in net.parameters()], expected, 1e-5)


@pytest.mark.long
@pytest.mark.parametrize(
    "changes",
    [
        "training.gradient=truncated training.window=4",
        "training.gradient=eligibility",
        "memory_budget=1.1MB network.kind=recurrent",
        "network.kind=convolutional network.channels=[8] network.chunk=3 network.encoder=poisson",
    ],
)
def test_each_way_learns_in_an_experiment_and_ewc_protects(cli, changes):
    common = "tasks.count=2 network.hidden=96 network.steps=8 training.epochs=5 training.learning_rate=1e-2 seeds=0"
    settings = f"{common} methods.ewc.strength=1000 methods.ewc.samples=96 {changes}"
    code, out, err = cli("run", "--json", "--out", "run", *(f"--set={each}" for each in settings.split()))
    assert code == 0, err
    none, ewc = json.loads(out)["methods"].values()
    assert none["accuracy_matrix"][0][0] > 0.8 and ewc["forgetting"] < none["forgetting"]
    if "budget" in changes:
        assert json.loads(Path("run/run.json").read_text(encoding="utf-8"))["inspected"]["chunk"] < 8


def test_the_budget_picks_the_longest_chunk_or_says_what_it_needs():
    network = TrainingSizes(steps=1000, batch=128, layers=[400, 400], states=1, weights=500_000)
    chunks = [chunk_within(int(megabytes * 1e6), network) for megabytes in (100, 500, 5000)]
    assert 1 < chunks[0] < chunks[1] < chunks[2] == 1000
    with pytest.raises(devsim.DevsimError, match=r"at least \d+ MB"):
        chunk_within(10**7, network)


@pytest.mark.long
def test_a_million_steps_stream_to_disk_in_flat_memory(tmp_path):
    layer, x = devsim.Neurons("ideal_if"), torch.full((5000, 1, 4), 0.26)
    with devsim.Monitor(layer, every=7, path=tmp_path / "log.csv") as monitor, devsim.carry(layer):
        for _ in range(20):
            layer(x)
        tracemalloc.start()
        for _ in range(180):
            layer(x)
        kept = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
    log = monitor.to_frame()
    assert kept < 500_000 and log.step.tolist() == list(range(0, 1_000_000, 7))
    assert log.spike_rate.tolist() == (log.step % 4 == 3).tolist() and len(
        pd.read_csv(tmp_path / "log.csv")
    ) == len(log)
    with pytest.raises(devsim.DevsimError, match="new file"):
        devsim.Monitor(layer, path=tmp_path / "log.csv")


def test_a_saturated_layer_is_named():
    net = nn.Sequential(devsim.Neurons("ideal_lif"), nn.Linear(3, 3), devsim.Neurons("ideal_lif"))
    net[1].bias.data += 50
    with devsim.Monitor(net) as monitor:
        net(torch.rand(20, 2, 3))
    assert monitor.diagnosis().startswith("Layer '2' is saturated")
