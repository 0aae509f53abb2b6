"""The Triton kernels compile for real cards, with every value in registers."""

import json
import os

import pytest

from tests.support import TRAINABLE

pytest.importorskip("triton", reason="Triton is not installed")
ARCHITECTURES = (80, 89, 90, 120)
EVERYWHERE = [[architecture, "fp32", True] for architecture in ARCHITECTURES]


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "cases"),
    [
        *((name, EVERYWHERE) for name in TRAINABLE),
        ("vo2_rc", [[90, "fp32", False], [80, "bf16", False], [89, "fp16", True], [120, "fp64", True]]),
        ("vo2_rc:v", EVERYWHERE[2:3]),
        ("nonlinear", EVERYWHERE[2:3]),
        ("diode", [EVERYWHERE[2], [80, "fp64", True]]),
    ],
)
def test_kernels_compile_without_spills(name, cases, python):
    cache = os.path.join(os.environ["DEVSIM_CACHE"], "triton")
    done = python(
        "-m",
        "tests.engine.compile_for_gpus",
        name,
        json.dumps(cases),
        TRITON_INTERPRET=0,
        TRITON_CACHE_DIR=cache,
    )
    kernels = json.loads(done.stdout)
    assert len(kernels) == 2 * len(cases)
    for kernel in kernels:
        # Spills go to the stack, where libdevice's sin and cos also keep a small table,
        # and Newton's loop a word or two.
        assert kernel["stack"] <= (0 if name in TRAINABLE else 40) and kernel["local"] == 0, kernel
        assert 0 < kernel["reg"] <= 255 and kernel["unspecialised"], kernel


@pytest.mark.long
@pytest.mark.parametrize(("name", "learn"), [("vo2_switch", ["C_m", "V_th", "V_hold"]), ("diode", ["R_e"])])
def test_every_kernel_compiles_and_a_direct_launch_is_tritons_own(name, learn, python):
    cache = os.path.join(os.environ["DEVSIM_CACHE"], "triton")
    done = python(
        "-m", "tests.engine.launch_without_a_card", name, *learn, TRITON_INTERPRET=0, TRITON_CACHE_DIR=cache
    )
    found = json.loads(done.stdout)
    assert len(found["direct"]) == 5 and found["direct"] == found["by_triton"]
    # Rounded to nearest, and without the flag that flushes subnormal numbers to zero.
    assert "div.rn.f32" in found["divisions"] and not any("ftz" in each for each in found["divisions"])
