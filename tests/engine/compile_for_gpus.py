"""Compile a profile's Triton kernels for named architectures, with no GPU, and print what they use."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

import devsim
from devsim.engine import gpu, gpu_source
from tests.support import profile


def build(program, name, architecture, io, everything):
    """`everything` turns on each optional part; HELD is left off, which is the larger kernel."""
    dtype, working = (torch.float64, "fp64") if io == "fp64" else (torch.float32, "fp32")
    tiling = gpu.tiling_for(program, dtype)
    kinds = dict.fromkeys(("inputs", "spikes", "g_spikes", "g_inputs"), io) | {"coefficients": "fp64"}
    signature = {pointer: "*" + kinds.get(pointer, working) for pointer in gpu_source.POINTERS[name]}
    signature |= dict.fromkeys(gpu_source.INTEGERS[name], "i64") | dict.fromkeys(
        gpu_source.FLAGS[name], "constexpr"
    )
    chosen = {"DTYPE": tl.dtype(working), "BLOCK": tiling.block, "HELD": False}
    flags = {flag: chosen.get(flag, everything) for flag in gpu_source.FLAGS[name]}
    kernel = getattr(gpu.kernels(program, tiling.window), name)
    built = triton.compile(
        ASTSource(kernel, signature, flags), GPUTarget("cuda", architecture, 32), gpu.OPTIONS
    )
    with tempfile.TemporaryDirectory() as folder:
        (cubin := Path(folder) / "kernel.cubin").write_bytes(built.asm["cubin"])
        tool = triton.knobs.nvidia.cuobjdump.path
        usage = subprocess.run(
            [tool, "--dump-resource-usage", cubin], capture_output=True, text=True, check=True
        ).stdout
    return {
        "case": [name, architecture, io, everything],
        **{key.lower(): int(value) for key, value in re.findall(r"(REG|STACK|LOCAL|SHARED):(\d+)", usage)},
        "unspecialised": all(p.do_not_specialize for p in kernel.params if not p.is_constexpr),
    }


if __name__ == "__main__":
    name, _, output = sys.argv[1].partition(":")  # NAME:OUTPUT also clips, and takes substeps
    device = profile(name).replace(drive_range=[0, 5], substeps=3) if output else profile(name)
    program = devsim.Neurons(device, output=output or None).circuit.engine.program
    cases = json.loads(sys.argv[2])
    print(json.dumps([build(program, kernel, *case) for case in cases for kernel in ("forward", "backward")]))
