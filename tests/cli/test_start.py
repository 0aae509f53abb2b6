"""Starting is quick, and editors still see every public name."""

import inspect
import re
from pathlib import Path

import pytest

import devsim

HEAVY = {"torch", "numba", "pandas", "scipy", "numpy", "pint", "matplotlib"}


@pytest.mark.parametrize(
    "arguments",
    [
        ("-c", "import devsim; devsim.read, devsim.fit, devsim.simulate, devsim.sweep"),
        ("-m", "devsim", "--help"),
        ("-m", "devsim", "fit", "--help"),
    ],
)
def test_nothing_heavy_is_loaded(python, arguments):
    imported = {
        line.split("|")[-1].strip() for line in python("-X", "importtime", *arguments).stderr.splitlines()
    }
    assert "devsim" in imported and not HEAVY & imported


def test_a_simulation_and_its_report_load_only_what_they_need(python, tmp_path):
    command = ("-m", "devsim", "simulate", "vo2_switch", "--drive", "6V", "--duration", "0.1ms")
    said = python("-X", "importtime", *command, cwd=tmp_path).stderr
    imported = {line.split("|")[-1].strip() for line in said.splitlines()}
    assert "matplotlib" in imported and not {"torch", "pandas", "pint"} & imported


@pytest.mark.long
def test_mypy_sees_every_public_name_as_it_is(python, tmp_path):
    lines = ["import devsim", *(f"reveal_type(devsim.{name})" for name in devsim.__all__)]
    lines += ['devsim.fit("vo2_switch", "a.csv", shet="b")', 'devsim.simulate("vo2_switch", 5, 1, seed="a")']
    (script := tmp_path / "user.py").write_text("\n".join(lines))
    said = python("-m", "mypy", script, cwd=Path(__file__).parents[2], check=False).stdout

    for name, shown in zip(devsim.__all__, re.findall('Revealed type is "(.*)"', said), strict=True):
        value = getattr(devsim, name)
        assert "ModuleType" in shown if inspect.ismodule(value) else "def (" in shown or "def [" in shown, (
            name
        )
        if inspect.isfunction(value):
            assert all(f"{argument}:" in shown for argument in inspect.signature(value).parameters), name
    assert re.findall(r"user.py:\d+: error: .*\[(.*)\]", said) == ["call-arg", "arg-type"]
