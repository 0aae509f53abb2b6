"""The trainer on torch's Dataset and DataLoader."""

import copy

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, IterableDataset, SubsetRandomSampler, TensorDataset

import devsim
from devsim.data import Samples, Task

X = torch.randn(30, 4, generator=torch.Generator().manual_seed(0))
Y = (X[:, 0] > 0).long()


class Items(Dataset):
    """As users write them: NumPy arrays and plain labels."""

    def __len__(self):
        return len(Y)

    def __getitem__(self, index):
        return X[index].double().numpy(), int(Y[index])


class Streamed(IterableDataset):
    def __iter__(self):
        return zip(X, Y.int(), strict=True)


SOURCES = {
    "arrays": (X.numpy(), Y.numpy()),
    "dataset": Items(),
    "iterable": Streamed(),
    "loader": DataLoader(TensorDataset(X, Y), 30, shuffle=True),
    "iterable loader": DataLoader(Streamed(), 30),
}
HOOKS = {
    "ewc": lambda net: devsim.EWC(net, 10),
    "si": lambda net: devsim.SynapticIntelligence(net, 1),
    "joint": lambda net: devsim.Replay(None),
    "replay": lambda net: devsim.Replay(12),
}


@pytest.mark.parametrize("hook", HOOKS)
@pytest.mark.parametrize("source", SOURCES)
def test_every_source_trains_as_a_task_of_its_samples_does(source, hook):
    samples, first, found = Samples(X, Y), nn.Linear(4, 2), []
    for data in (Task("plain", samples, samples, samples, 2), SOURCES[source]):
        method = HOOKS[hook](net := copy.deepcopy(first))
        trainer = devsim.Trainer(net, [method], optimizer=lambda p: torch.optim.SGD(p, 0.5), batch_size=30)
        trainer.fit(data, 3)
        found.append([net.weight.clone(), getattr(method, "importance", {})])
        assert trainer.evaluate(data) == (net(X).argmax(1) == Y).sum().item() / 30
        trainer.fit((-X, Y))
        net.weight.data += 1
        assert method.penalty() > 0
    torch.testing.assert_close(*found)


def test_a_loader_keeps_its_batches_and_hooks_see_only_its_samples():
    sizes, net, replay = [], nn.Linear(4, 2), devsim.Replay(100)
    net.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    loader = DataLoader(TensorDataset(X, Y), 4, sampler=SubsetRandomSampler(range(10)))
    devsim.Trainer(net, [replay]).fit(loader, 2)
    assert sizes == [4, 4, 2] * 2
    assert sorted(replay.memory[0].train.x.tolist()) == sorted(X[:10].tolist())


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (TensorDataset(X), "Give pairs"),
        (TensorDataset(X[:0], Y[:0]), "no test sample"),
        (TensorDataset(X, Y[:, None]), r"class numbers \[B\]"),
        (iter([(X, Y)]), "Dataset or DataLoader"),
    ],
)
def test_other_data_is_refused(data, message):
    with pytest.raises(devsim.DevsimError, match=message):
        devsim.Trainer(nn.Linear(4, 2)).evaluate(data)


@pytest.mark.parametrize("frozen", [True, False])
def test_batchnorm_that_a_hook_freezes_keeps_its_statistics(frozen):
    class Freeze(devsim.Hook):
        def before_task(self, trainer, task):
            trainer.net[0].eval()

        def after_epoch(self, trainer, task, loss):
            trainer.evaluate(task, "train")

    net = nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, 2)).eval()
    devsim.Trainer(net, [Freeze()] * frozen).fit((X, Y), 2)
    assert net[0].running_mean.any() != frozen
    assert net[1].training
