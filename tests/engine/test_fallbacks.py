"""Where a kernel cannot be built, "auto" warns once and runs the reference; a named backend says why."""

import sys
import sysconfig

import pytest
import torch

import devsim
from devsim.cli import doctor
from devsim.engine import backends, operators

CUDA = torch.device("cuda", 0)


@pytest.fixture(autouse=True)
def nothing_built(monkeypatch):
    monkeypatch.setattr(backends, "_problems", {})
    operators.backend_module.cache_clear()


def check(backend, device, cause, recwarn):
    key = devsim.Neurons("ideal_lif").circuit.engine.key
    for dtype in (torch.float32, torch.float64):
        assert backends.choose_backend("auto", key, dtype, False, device) == "reference"
    [warning] = recwarn
    with pytest.raises(devsim.DevsimError, match=f"{cause}.*backend='auto'") as refused:
        backends.choose_backend(backend, key, torch.float32, False, device)
    assert str(refused.value).split(": ", 1)[1][:40] in str(warning.message)
    assert "\n" not in str(refused.value) and len(str(refused.value)) < 350


@pytest.mark.parametrize(
    ("backend", "package", "device"), [("gpu", "triton", CUDA), ("cpu", "numba", torch.device("cpu"))]
)
def test_a_missing_compiler(backend, package, device, monkeypatch, recwarn):
    monkeypatch.setitem(sys.modules, package, None)
    for module in (backend, "simd"):
        monkeypatch.delitem(sys.modules, f"devsim.engine.{module}", raising=False)
    check(backend, device, f"{package.title()} does not load.*nstall", recwarn)


@pytest.mark.parametrize(
    ("compiler", "headers", "cause"),
    [
        (None, True, "needs a C compiler, and found neither gcc nor clang"),
        ("no-such-cc", True, "CC='no-such-cc' names none"),
        ("/bin/false", False, "Python.h, which is missing"),
        ("/bin/false", True, "C compiler, /bin/false, failed"),
    ],
)
def test_triton_without_its_c_compiler(compiler, headers, cause, monkeypatch, tmp_path, recwarn):
    build = pytest.importorskip("triton.runtime.build", reason="Triton is not installed")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("CC", compiler) if compiler else monkeypatch.delenv("CC", raising=False)
    monkeypatch.setitem(sysconfig.get_config_vars(), "INCLUDEPY", str(tmp_path))
    if headers:
        (tmp_path / "Python.h").touch()
    if hasattr(build, "_find_compiler"):
        monkeypatch.setattr(build, "_find_compiler", build._find_compiler.__wrapped__)
    # As Triton builds its link to the driver, before the first launch.
    monkeypatch.setattr("devsim.engine.gpu.prepare", lambda *_: build.compile_module_from_src("", "link"))
    check("gpu", CUDA, cause, recwarn)


def test_the_doctor_names_the_c_compiler(monkeypatch):
    pytest.importorskip("triton", reason="Triton is not installed")
    monkeypatch.setattr(doctor, "_try_backend", lambda *_: {"ok": True, "detail": ""})
    monkeypatch.setenv("CC", "no-such-cc")
    for cuda, expected in ((None, 0), ("13.0", 1)):
        monkeypatch.setattr(torch.version, "cuda", cuda)
        assert sum("needs a C compiler" in line for line in doctor.examine()["warnings"]) == expected


def test_apples_gpu(recwarn):
    check("gpu", torch.device("mps"), "no such kernel for input on mps", recwarn)


UNKNOWN_CARD = """
import torch, devsim
from devsim.engine import backends, gpu
from tests.engine.compile_for_gpus import build
prepare = gpu.prepare
gpu.prepare = lambda *arguments: prepare(*arguments[:-1], torch.device("cpu"))
gpu.forward = lambda program, *_: build(program, "forward", 35, "fp32", False)
key = devsim.Neurons("ideal_lif").circuit.engine.key
print(backends.choose_backend("auto", key, torch.float32, False, torch.device("cuda")))
"""


@pytest.mark.long
def test_an_architecture_that_the_compiler_does_not_know(python, tmp_path):
    pytest.importorskip("triton", reason="Triton is not installed")
    done = python("-c", UNKNOWN_CARD, TRITON_INTERPRET=0, TRITON_CACHE_DIR=tmp_path)
    assert done.stdout.strip() == "reference"
    [warning] = [line for line in done.stderr.splitlines() if "DevsimWarning" in line]
    assert "does not compile for cuda" in warning and "sm_35" in warning and len(done.stderr) < 800


NO_CACHE = """
import torch, devsim
x = torch.full((4, 1, 1), 0.6)
print([devsim.Neurons(name)(x).sum().item() for name in ("ideal_if", "ideal_lif")])
for backend in ("cpu", "gpu"):
    try:
        devsim.Neurons("ideal_if", backend=backend)(x)
    except devsim.DevsimError as error:
        print(error)
"""


@pytest.mark.long
def test_a_cache_that_cannot_be_written(python, tmp_path):
    pytest.importorskip("triton", reason="Triton is not installed")
    (tmp_path / "file").touch()  # permissions would not stop root
    done = python("-c", NO_CACHE, DEVSIM_CACHE=tmp_path / "file" / "cache", TRITON_INTERPRET=1)
    assert done.stdout.startswith("[2.0, 2.0]") and done.stdout.count("Set DEVSIM_CACHE") == 2
    assert done.stderr.count("DevsimWarning") == 1 and "cannot be written" in done.stderr


@pytest.mark.long
def test_the_gpu_backend_refuses_cpu_tensors_outside_the_interpreter(python):
    pytest.importorskip("triton", reason="Triton is not installed")
    assert "Move it to a CUDA device" in python("-c", NO_CACHE, TRITON_INTERPRET=0).stdout
