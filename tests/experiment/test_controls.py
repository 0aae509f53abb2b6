"""What sets a result in proportion: controls, the loss over seen classes, and what the bench must deliver."""

import pytest
import torch
from torch import nn

import devsim
from devsim.experiment.training.controls import as_control
from devsim.experiment.training.trainer import only_classes_of

pytestmark = pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")
SMALL = {
    "profile": "vo2_bench",
    "network": {"hidden": [48], "reset_grad": "detach"},
    "training": {"epochs": 4, "learning_rate": 0.02},
    "check": 30,
}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("held", [False, True])
def test_the_controls_are_a_plain_loop_from_rest_and_a_relu(held):
    torch.manual_seed(0)
    source = (6 * torch.randn(*[5] * (not held), 3, 4)).requires_grad_()
    x, layer = devsim.Repeat(5)(source) if held else source, devsim.Neurons("vo2_rc")
    for control, plain in (("memoryless", lambda x_t: layer.step(x_t)[0]), ("non_spiking", torch.relu)):
        as_control(net := nn.Sequential(layer), control)
        found, expected = net(x), torch.stack([plain(x_t) for x_t in x])
        assert torch.equal(found, expected) and 0 < (found > 0).float().mean() < 1
        gradients = [torch.autograd.grad(y.sum(), source, retain_graph=True)[0] for y in (found, expected)]
        torch.testing.assert_close(*gradients)


@pytest.mark.long
def test_the_report_tells_a_static_task_from_one_in_time():
    static = devsim.run(SMALL | {"controls": True, "check": 0})
    assert min(control["final_accuracy"] for control in static["controls"].values()) > 0.85
    assert "dynamics add nothing" in (static.folder / "report.html").read_text()

    network, training = SMALL["network"] | {"surrogate": {"alpha": 10}}, {"epochs": 6, "learning_rate": 0.05}
    order = {"data": "temporal_order", "network": network, "training": training}
    timed = devsim.run(SMALL | order | {"controls": True, "check": 0})
    assert max(control["final_accuracy"] for control in timed["controls"].values()) < 0.25
    assert timed["methods"]["none"]["final_accuracy"] > 0.4 and timed["finding"] is None


def test_unseen_classes_get_no_gradient_and_no_answers():
    tasks = devsim.data.split(devsim.data.load("digits"), 5, "class")
    net = nn.Sequential(nn.Flatten(), nn.Linear(64, 10))
    x, y = next(tasks[1].train.batches(32))
    with only_classes_of(tasks[:2], net):
        loss = nn.functional.cross_entropy(net(x), y)
        assert net(x).argmax(1).max() < 4
    loss.backward()
    assert loss.item() == pytest.approx(nn.functional.cross_entropy(net(x)[:, :4], y).item())
    assert net[1].weight.grad[:4].any() and not net[1].weight.grad[4:].any()


def test_a_network_within_its_drivers_range_is_not_reverse_biased():
    result = devsim.run(SMALL)
    check = result["check"]
    assert not result["warnings"] and check["reverse_biased"] == 0 and check["drives"] == [0, 10]
    assert check["peak_current"] == pytest.approx(10 / 10e3)  # the whole range across R_s, at rest
    assert check["mean_power"] == pytest.approx(check["energy"]["total"] / (16 * result["step"]["dt"]))


def test_one_that_leans_on_the_impossible_is_warned_of():
    warnings = " ".join(devsim.run(SMALL | {"profile": "vo2_rc"})["warnings"])
    assert "reverse-biased past their threshold" in warnings and "no such device would survive" in warnings
