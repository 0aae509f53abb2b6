"""Threads, forks and the disk cache."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import devsim
from devsim.engine import buffers, threads

FIRST_RESULT = """
import torch, devsim
from numba.core import event
with event.install_recorder("numba:run_pass") as compiled:
    x = torch.full((9, 2, 3), 0.5, requires_grad=True)
    devsim.Neurons("ideal_lif", backend="{}")(x).sum().backward()
print(len(compiled.buffer) > 0, x.grad.sum().item())
"""


@pytest.mark.long
def test_a_second_process_does_not_compile_and_a_damaged_cache_mends(python, tmp_path):
    def run():
        return python("-c", FIRST_RESULT.format("cpu"), DEVSIM_CACHE=tmp_path).stdout.split()

    compiled, value = run()
    assert compiled == "True"
    assert run() == ["False", value]
    for path in tmp_path.rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:100])
    assert run() == ["True", value]


@pytest.mark.parametrize("openmp", [True, False])
def test_several_threads_share_a_layer_and_leave_torch_alone(openmp, monkeypatch):
    if not openmp:
        monkeypatch.setattr(threads, "_openmp", lambda: None)
    torch.set_num_threads(3)
    layer, inputs = devsim.Neurons("vo2_rc", backend="cpu"), list(2 * torch.rand(8, 16, 32, 600))
    expected = [devsim.Neurons("vo2_rc", backend="reference")(x) for x in inputs]
    with ThreadPoolExecutor(4) as pool:
        assert all(map(torch.equal, pool.map(layer, inputs * 3), expected * 3))
    assert torch.get_num_threads() == 3
    assert torch.tensor(1e-40) * 2 > 0  # the kernels put the floating-point mode back


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
def test_forked_data_loader_workers():
    torch.set_num_threads(2)
    layer, inputs = devsim.Neurons("vo2_rc", backend="cpu"), list(2 * torch.rand(4, 16, 32, 600))
    expected = [layer(x) for x in inputs]
    loader = torch.utils.data.DataLoader(
        inputs, None, num_workers=2, collate_fn=layer, multiprocessing_context="fork", timeout=60
    )
    assert all(torch.equal(ours, truth) for ours, truth in zip(loader, expected, strict=True))


def test_a_buffer_is_reused_only_when_its_last_view_is_gone():
    first = buffers.empty((1 << 19,), torch.float32).fill_(1)
    address, view = first.data_ptr(), first[5:].detach()
    del first
    other = buffers.empty((1 << 19,), torch.float32).zero_()
    assert view.all() and other.data_ptr() != address
    del view
    assert buffers.empty((1 << 19,), torch.float32).data_ptr() == address
    many = [buffers.empty((1 << 22,), torch.float32) for _ in range(8)]
    del many
    assert sum(block.size for block in buffers._idle) <= buffers.IDLE_LIMIT
