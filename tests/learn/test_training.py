"""The trainer and the monitor."""

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import devsim
from devsim.experiment.document import load_document
from devsim.experiment.training.settings import read_experiment
from devsim.experiment.training.tasks import build_tasks
from devsim.experiment.training.trainer import build_trainer
from tests.support import profile, small_network


@pytest.mark.long
def test_a_two_state_yaml_neuron_trains_on_the_fused_path_with_a_users_hook():
    class Diary(devsim.Hook):
        def __init__(self):
            self.losses, self.tasks = [], []

        def after_epoch(self, trainer, task, loss):
            self.losses.append(loss)

        def after_task(self, trainer, task):
            self.tasks.append(task.name)

    task, hook = devsim.data.load("digits"), Diary()
    neurons = devsim.Neurons(profile("adaptive"), 64, learn=["tau_a"], backend="cpu")
    net = nn.Sequential(
        nn.Flatten(), nn.Linear(64, 64), devsim.Repeat(12), neurons, devsim.Rate(), nn.Linear(64, 10)
    )
    devsim.initialize(net, task.train.x[:64])
    trainer = devsim.Trainer(net, [hook], optimizer=lambda p: torch.optim.Adam(p, 2e-2))
    trainer.fit(task, epochs=8)
    assert trainer.evaluate(task) > 0.92
    assert hook.tasks == ["digits"] and len(hook.losses) == 8 and hook.losses[-1] < hook.losses[0] / 3
    assert " to " in neurons.describe()["tau_a"]
    net[1].weight.data[0] = torch.nan
    with pytest.raises(devsim.DevsimError, match="the loss is nan.*run away in fixed steps"):
        trainer.fit(task)


def test_monitor_logs_each_call_layer_and_step():
    net, x = small_network(), torch.rand(5, 6)
    with devsim.Monitor(net) as monitor:
        net(x)
        with torch.no_grad():
            net(x)
    net(x)
    log = monitor.to_frame()
    assert log[["call", "layer", "step"]].values.tolist() == [
        [c, n, t] for c in (0, 1) for n in "24" for t in range(8)
    ]
    assert log.spike_rate[:8].tolist() == pytest.approx(net[:3](x).mean((1, 2)).tolist())
    assert log.saved_bytes[:16].min() > 0 and log.saved_bytes[16:].max() == 0 and log.memory_bytes.min() > 1e7
    assert devsim.Monitor(net).to_frame().empty


@pytest.mark.parametrize("steps", [8, 100, 1000])
@pytest.mark.parametrize("name", ["vo2_rc", "pulsed"])
def test_a_fused_layer_saves_only_its_input(name, steps):
    layer, x = devsim.Neurons(profile(name)), torch.rand(steps, 4, 64, requires_grad=True)
    with devsim.Monitor(layer) as monitor:
        spikes = layer(x)
    saved = monitor.to_frame().saved_bytes.sum()
    assert saved == pytest.approx(
        sum(tensor.nbytes for tensor in spikes.grad_fn.saved_tensors if tensor is not None)
    )
    assert 4 <= saved / x.numel() <= 4.1


def test_saved_bytes_are_measured_and_autograds_checks_stay_on():
    layer, x = devsim.Neurons("vo2_rc", backend="reference"), torch.rand(8, 4, 64, requires_grad=True)
    with devsim.Monitor(layer) as monitor:
        layer(x)
    assert monitor.to_frame().saved_bytes.sum() / x.numel() > 8
    layer, given = devsim.Neurons("vo2_rc"), x * 2
    with devsim.Monitor(layer):
        spikes = layer(given)
    given += 1
    with pytest.raises(RuntimeError, match="inplace"):
        spikes.sum().backward()


def test_checkpointings_second_run_is_not_logged():
    net = small_network()
    with devsim.Monitor(net) as monitor:
        checkpoint(net, torch.rand(3, 6), use_reentrant=False).sum().backward()
    assert len(monitor.to_frame()) == 16


def test_the_cosine_schedule_starts_again_with_each_task():
    class Rates(devsim.Hook):
        def before_step(self, trainer, task):
            rates.append(trainer.optimizer.param_groups[0]["lr"])

    changes = ["training.schedule=cosine", "training.epochs=2", "training.learning_rate=1", "data.limit=100"]
    experiment, rates = read_experiment(load_document("permuted_digits", changes)), []
    trainer = build_trainer(experiment, nn.Sequential(nn.Flatten(), nn.Linear(64, 10)), [Rates()], 0)
    for task in build_tasks(experiment)[:2]:
        trainer.fit(task, 2)
    assert rates == pytest.approx([1, 0.853553, 0.5, 0.146447] * 2, rel=1e-5)
