"""Under torchrun: DistributedDataParallel on halves of a batch gives the gradient of the whole."""

import copy
import os

import torch
from torch import distributed

from tests.support import assert_close, small_network

if __name__ == "__main__":
    distributed.init_process_group("gloo")
    torch.manual_seed(0)
    for options in ({"learn": ["V_th", "C_m"]}, {"parameters": {"C_m": "30 pF"}}):
        net, x = small_network("adaptive", backend="cpu", **options).double(), torch.rand(8, 6).double()
        alone, shared = copy.deepcopy(net), torch.nn.parallel.DistributedDataParallel(net)
        (alone(x).square().mean() + alone(2 * x).mean()).backward()
        half = x.chunk(2)[distributed.get_rank()]
        (shared(half).square().mean() + shared(2 * half).mean()).backward()
        assert_close(*([p.grad for p in each.parameters()] for each in (net, alone)), 1e-10)
    print("same gradients", flush=True)
    distributed.barrier()
    # DDP keeps gloo's threads alive, and one that wants the GIL while Python shuts down aborts the process.
    os._exit(0)
