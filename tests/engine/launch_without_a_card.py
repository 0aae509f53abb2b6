"""Take real calls through Triton's compiler and launch path, up to a driver that only notes what it is given."""

import json
import re
import sys
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

import devsim
from devsim.engine import gpu, gpu_source
from tests.support import profile


class Driver:
    def __init__(self):
        self.launches = []
        self.utils = SimpleNamespace(
            get_device_properties=lambda _: {"max_shared_mem": 1 << 16},
            load_binary=lambda name, cubin, *_: (name, (name, hash(cubin)), 0, 0, 1024),
            unload_module=lambda _: None,
        )

    def get_current_device(self):
        return 0

    def get_current_stream(self, _):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", 90, 32)

    def launcher_cls(self, *_):
        return lambda *arguments: self.launches.append(arguments)


def attach():
    triton.runtime.driver.set_active(driver := Driver())
    gpu.accepts = lambda _: True
    return driver


def main(name):
    driver = attach()
    layer = devsim.Neurons(profile(name), 5, learn=sys.argv[2:], backend="gpu")
    owner, program = layer.circuit._learned.coefficients, layer.circuit.engine.program
    table = layer.circuit.coefficients().detach()
    kernels = gpu.CoefficientKernels(owner.program, torch.device("cpu"))
    constants, shifts = layer.circuit._kept_constants(), list(layer.parameters())

    def calls(steps, batch):
        x = torch.zeros(steps * batch * 5 + steps)[steps:].view(steps, batch, 5)  # aligned in different ways
        states = torch.zeros(len(program.states), 5, dtype=torch.float64)
        counts = torch.zeros(len(gpu_source.COUNTS), 5, dtype=torch.int64)
        driver.launches.clear()
        gpu.forward(program, x, table, None, steps, False, torch.float32)
        gpu.backward(program, x, table, None, x, None, True, torch.float32)
        gpu.count_spikes(program, x[:, 0, 0].double(), table, states, counts, 0, steps)
        kernels.backward(constants, shifts, kernels.forward(constants, shifts, (5,)))
        return [
            [repr((each.dtype, each.shape) if isinstance(each, torch.Tensor) else each) for each in given]
            for launch in driver.launches
            for given in [[each for each in launch if type(each).__name__ != "LazyDict"]]
        ]

    calls(16, 16)
    direct = calls(1, 3)
    gpu._compiled.clear()
    by_triton = calls(1, 3)
    code = "\n".join(compiled.asm["ptx"] for compiled in gpu._compiled.values())
    divisions = sorted(set(re.findall(r"\b(?:div|sqrt)\.\S*f32", code)))
    print(json.dumps({"direct": direct, "by_triton": by_triton, "divisions": divisions}))


if __name__ == "__main__":
    main(sys.argv[1])
