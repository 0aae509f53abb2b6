"""devsim.run, with the user's own network, data, hooks and loss."""

import copy
import json

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import devsim
from devsim import DevsimError

pytestmark = pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")
QUICK = {"training": {"epochs": 3, "learning_rate": 0.02}, "check": 20}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def blobs():
    generator = torch.Generator().manual_seed(0)
    y = torch.arange(400) % 4
    return nn.functional.one_hot(y, 6) + 0.2 * torch.randn(400, 6, generator=generator), y


class Net(nn.Module):
    def __init__(self, profile="vo2_rc"):
        super().__init__()
        self.first, self.neurons, self.last = nn.Linear(6, 24), devsim.Neurons(profile), nn.Linear(24, 4)
        self.first.weight.data.mul_(8)

    def forward(self, x):
        return self.last(self.neurons(self.first(x).expand(7, -1, -1)).mean(0))


class Count(devsim.Hook):
    steps = 0

    def after_step(self, trainer, task, loss):
        self.steps += 1


def test_own_objects_get_trials_a_check_and_a_report(blobs):
    net, hook, losses = Net(), Count(), []
    before = copy.deepcopy(net.state_dict())

    def smoothed(logits, y):
        losses.append(len(y))
        return nn.functional.cross_entropy(logits, y, label_smoothing=0.1)

    loader = DataLoader(TensorDataset(*blobs), 32)
    result = devsim.run(
        QUICK | {"seeds": [0, 1]}, network=net, data=loader, hooks=[hook], loss=smoothed, out="r"
    )
    record = json.loads((result.folder / "run.json").read_text())
    assert result["methods"]["none"]["final_accuracy"] > 0.9 and result["check"]["accuracy"]["accurate"] > 0.8
    assert hook.steps == len(losses) and sum(losses) == 2 * 3 * record["tasks"][0]["train"]
    assert (record["profile"]["name"], record["settings"]["network"]["steps"]) == ("vo2_rc", 7)
    assert "Linear(in_features=6" in (result.folder / "report.html").read_text()
    assert all(torch.equal(value, before[name]) for name, value in net.state_dict().items())
    trained = devsim.load_network(result.folder / "checkpoints" / "none-seed0.safetensors", net)
    assert (trained(blobs[0]).argmax(1) == blobs[1]).float().mean() > 0.9


def test_a_network_without_neurons_is_trained_and_reported(blobs):
    result = devsim.run(QUICK | {"training": {"learning_rate": 0.1}}, network=nn.Linear(6, 4), data=blobs)
    assert result["methods"]["none"]["final_accuracy"] > 0.9 and result["check"] is None
    assert "ideal_lif" not in (result.folder / "report.html").read_text()


def test_a_hook_that_holds_the_network_follows_each_copy(blobs):
    tasks = devsim.data.split(devsim.data.as_task(blobs), 2, "domain")
    net, settings = Net(), QUICK | {"check": 0, "seeds": [0, 1]}
    own = devsim.run(settings, network=net, data=tasks, hooks=[ewc := devsim.EWC(net, 1e3)])
    ours = devsim.run(settings | {"methods": {"ewc": {"strength": 1e3}}}, network=net, data=tasks)
    assert own["methods"]["none"]["accuracy_matrix"] == ours["methods"]["ewc"]["accuracy_matrix"]
    assert own["setting"] == "domain" and not ewc.importance


def test_a_function_of_the_profile_follows_what_is_varied(blobs):
    settings = QUICK | {"profile": devsim.load_profile("vo2_rc"), "check": 0, "vary": {"V_th": [0.8, 1e3]}}
    firing, silent = devsim.run(settings, network=Net, data=blobs)["points"]
    assert firing["final_accuracy"] > 0.9 > 0.5 > silent["final_accuracy"]
    with pytest.raises(DevsimError, match="every point would be alike"):
        devsim.run(settings, network=Net(), data=blobs)


def test_other_kinds_run_from_a_mapping():
    bench = {"drive": "6 V", "duration": "1 ms"}
    result = devsim.run({"kind": "simulate", "profile": "vo2_switch"} | bench)
    assert result["frequency"] == devsim.simulate("vo2_switch", **bench).frequency


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({"network": "net.py"}, "Pass a torch module"),
        ({"network": lambda width: None}, "takes 'width'"),
        ({"network": nn.Linear(5, 4)}, r"samples such as \[3, 6\]"),
        ({"network": nn.Linear(6, 2)}, r"Return logits \[3, 4\]"),
        ({"network": nn.ReLU()}, "no parameter to train"),
        ({"hooks": [3]}, "list of devsim.Hook"),
        ({"hooks": [devsim.EWC(nn.Linear(1, 1), 1)]}, "not the one trained"),
        ({"loss": "mse"}, "Pass a function"),
    ],
)
def test_bad_objects_are_refused_before_a_folder_is_made(blobs, tmp_path, own, message):
    with pytest.raises(DevsimError, match=message):
        devsim.run(QUICK | {"profile": "vo2_rc"}, data=blobs, **own)
    assert not list(tmp_path.iterdir())
