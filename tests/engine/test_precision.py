"""Devices that round float32 products to TF32, and devices without float64, both imitated on the CPU."""

from contextlib import nullcontext

import pandas as pd
import pytest
import torch
import yaml
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from devsim.engine.precision import full_float32
from devsim.learn import fisher
from tests.support import assert_close

CONVOLUTIONS = {torch.ops.aten.convolution.default: 2, torch.ops.aten.convolution_backward.default: 3}


class LikeCudnn(TorchDispatchMode):
    """Rounds a convolution's operands to ten bits while the setting allows."""

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        if function not in CONVOLUTIONS or torch.backends.cudnn.conv.fp32_precision != "tf32":
            return function(*arguments, **(options or {}))

        def rounded(x):
            return x if x is None else ((x.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)

        count = CONVOLUTIONS[function]
        return function(*map(rounded, arguments[:count]), *arguments[count:])


def test_tf32_does_not_push_the_fisher_of_convolutions_onto_the_slow_path():
    net = nn.Sequential(nn.Conv2d(2, 4, 3), nn.Tanh(), nn.Conv2d(4, 4, 3), nn.Flatten(), nn.Linear(16, 3))
    batch, passes = (torch.randn(6, 2, 6, 6), torch.randint(3, (6,))), []

    def diagonal(function, device):
        passes.clear()
        with device:
            found = function(net, [batch], "data", lambda x: (passes.append(len(x)), net(x))[1], None)
        return list(found.values())

    truth = diagonal(fisher.fisher_diagonal, nullcontext())
    assert_close(diagonal(fisher.fisher_diagonal, LikeCudnn()), truth, 1e-6)
    assert passes.count(1) <= 1 and torch.backends.cudnn.allow_tf32
    diagonal(fisher.fisher_diagonal.__wrapped__, LikeCudnn())  # the control, with TF32 left on
    assert passes.count(1) >= 6


def test_the_users_precision_comes_back_after_an_error():
    torch.set_float32_matmul_precision("high")
    try:
        with pytest.raises(KeyError), full_float32():
            assert torch.backends.cuda.matmul.fp32_precision == "ieee"
            raise KeyError
        assert torch.backends.cuda.matmul.allow_tf32 and torch.backends.cudnn.allow_tf32
    finally:
        torch.set_float32_matmul_precision("highest")


WITHOUT_FLOAT64 = """
import pytest, sys, torch
import tests.engine.device_without_float64
from devsim.cli import main
with pytest.raises(TypeError, match="float64"):
    torch.ones(2).to("single").double()
for name in sys.argv[1:]:
    for device in ("single", "cpu"):
        sys.argv = ["devsim", "run", f"{name}.yaml", "--device", device, "--out", f"{name}-{device}", "--json"]
        with pytest.raises(SystemExit) as stopped:
            main()
        assert not stopped.value.code
"""
SMALL = {
    "profile": "vo2_rc",
    "data": {"name": "digits", "limit": 32},
    "training": {"epochs": 1},
    "check": 2,
}
NETWORK = {"hidden": [4], "steps": 3, "backend": "reference"}
EXPERIMENTS = {
    "cells": {
        "network": NETWORK | {"kind": "convolutional", "channels": [2], "learn": ["C_m"]},
        "synapses": {"profile": "reram_synapse", "update": "pulses", "stuck_low": 0.05},
    },
    "analogue": {"network": NETWORK | {"output": "v", "chunk": 2, "readout": "leaky", "readout_tau": 2}},
}


@pytest.mark.long
def test_experiments_run_to_their_end_on_a_device_without_float64(python, tmp_path):
    for name, keys in EXPERIMENTS.items():
        (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump(SMALL | keys))
    python("-c", WITHOUT_FLOAT64, *EXPERIMENTS, cwd=tmp_path)
    for name in EXPERIMENTS:
        ours, truth = (
            pd.read_csv(tmp_path / f"{name}-{device}" / "energy.csv") for device in ("single", "cpu")
        )
        assert truth.energy.sum() > 0
        pd.testing.assert_frame_equal(ours, truth, rtol=1e-4, atol=0)
