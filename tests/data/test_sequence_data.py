"""Data with a time axis, and the user's own data."""

import numpy as np
import pytest
import torch
from scipy import stats
from torch.utils.data import DataLoader, SubsetRandomSampler, TensorDataset

import devsim
from devsim.data import as_task, load, permuted, split

X = np.arange(40 * 5 * 3, dtype=np.float32).reshape(40, 5, 3)
Y = np.arange(40) % 4


def everything(task):
    parts = (task.train, task.validation, task.test)
    x, y = torch.cat([part.x for part in parts]), torch.cat([part.y for part in parts])
    order = x.flatten(1)[:, 0].argsort()
    return x[order].numpy(), y[order].numpy()


@pytest.mark.parametrize(
    ("stored", "axis", "wanted"),
    [
        (X, 1, X),
        (X.transpose(0, 2, 1), 2, X),
        (X.transpose(0, 2, 1), -1, X),
        (X.transpose(1, 0, 2), 0, X),
        (X[..., 0], 1, X[..., :1]),
    ],
)
def test_the_stated_axis_becomes_time(stored, axis, wanted, tmp_path):
    np.savez(tmp_path / "own.npz", x=stored, y=Y)
    task = load(tmp_path / "own.npz", time_axis=axis)
    assert task.steps == 5
    np.testing.assert_array_equal(everything(task)[0], wanted)


@pytest.mark.parametrize("axis", [3, -4, True, 1.0, "rows"])
def test_an_axis_that_is_none_is_refused(axis):
    with pytest.raises(devsim.DevsimError, match=r"time_axis .* shape \[40, 5, 3\]"):
        as_task((X, Y), time_axis=axis)


def test_images_are_read_by_rows_or_by_columns():
    images = load("digits").test.x[:, 0]
    assert torch.equal(load("digits", time_axis=1).test.x, images)
    assert torch.equal(load("digits", time_axis=2).test.x, images.mT)


def test_tasks_permute_the_channels_and_leave_time_alone():
    data = as_task((X, Y), time_axis=1)
    seen = set()
    for task in permuted(data, 6):
        x, _ = next(task.test.batches(100))
        order = x[0, 0].argsort()
        assert torch.equal(x[..., order], data.test.x)
        seen.add(tuple(order.tolist()))
    assert len(seen) > 2
    assert [task.steps for task in split(data, 2)] == [5, 5]
    with pytest.raises(devsim.DevsimError, match="one channel"):
        permuted(as_task((X[..., 0], Y), time_axis=1), 2)


@pytest.mark.filterwarnings("error")
def test_permuting_what_may_be_a_sequence_is_warned_of():
    permuted(as_task((X, Y), time_axis=False), 2)
    permuted(load("digits"), 2)
    with pytest.warns(devsim.DevsimWarning, match="time_axis: 1.*time_axis: false"):
        permuted(as_task((X, Y)), 2)


def test_the_order_task_is_told_by_order_and_by_nothing_else():
    task = load("temporal_order")
    x, y = task.train.x, task.train.y
    assert (x.shape[1:], task.classes) == ((40, 3), 6)
    orders = x.argmax(1).argsort(1)
    assert all(len(orders[y == label].unique(dim=0)) == 1 for label in range(6))
    assert len(orders.unique(dim=0)) == 6
    # Means over time of functions of one step, as a memoryless network would make them.
    features = torch.tanh(x @ torch.randn(3, 30) * 2 + torch.randn(30)).mean(1)
    assert stats.f_oneway(*(features[y == label] for label in range(6))).pvalue.min() > 0.01 / 30


def test_own_data_in_any_form_makes_the_same_task():
    dataset = TensorDataset(torch.from_numpy(X), torch.from_numpy(Y))
    wanted = as_task((X, Y))
    for source in (dataset, dataset.tensors, DataLoader(dataset, 7, shuffle=True, drop_last=True)):
        task = as_task(source)
        assert torch.equal(task.train.x, wanted.train.x) and task.hashes == wanted.hashes
    assert as_task((X + 1, Y)).hashes != wanted.hashes

    loaders = [DataLoader(dataset, 4, sampler=SubsetRandomSampler(s)) for s in (range(30), range(30, 40))]
    task = as_task(loaders)
    np.testing.assert_array_equal(task.test.x, X[30:])
    np.testing.assert_array_equal(everything(task)[1], Y)
    with pytest.raises(devsim.DevsimError, match="got a dict"):
        as_task({"x": X})
