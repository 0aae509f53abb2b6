import ast
from pathlib import Path

import pytest
import torch

PACKAGE = Path(__file__).parents[1] / "devsim"
HELD_BY_TORCH = {
    name
    for example in (torch.zeros(1), torch.nn.Conv1d(1, 1, 1)._replicate_for_data_parallel())
    for name in [*dir(example), "_former_parameters"]
    if name.startswith("_") and not name.endswith("__")
}


def is_private(dotted):
    library, *parts = dotted.split(".")
    if library == "numba" and parts[:1] in (["core"], ["cpython"], ["np"]):
        return True
    return library in ("torch", "numba") and any(p.startswith("_") and not p.endswith("__") for p in parts)


def private_uses(text):
    """Return the lines that reach into torch or Numba. A subclass may override a method and call the original."""
    lines = set()
    for node in ast.walk(ast.parse(text)):
        match node:
            case ast.Import(names):
                found = any(is_private(alias.name) for alias in names)
            case ast.ImportFrom(module, names):
                found = any(is_private(f"{module}.{alias.name}") for alias in names)
            case ast.Attribute(ast.Call(ast.Name("super"))):
                found = False
            case ast.Attribute(owner, name):
                ours = ast.unparse(owner) == "self" and name not in vars(torch.nn.Module())
                found = is_private(ast.unparse(node)) or (name in HELD_BY_TORCH and not ours)
            case ast.Constant(str(name)):
                found = name in HELD_BY_TORCH
            case _:
                found = False
        if found:
            lines.add(node.lineno)
    return sorted(lines)


@pytest.mark.parametrize(
    "text",
    [
        "torch._C._is_tracing()",
        "from torch.utils import _pytree",
        "import torch._dynamo",
        "from numba.core import cgutils",
        "x._version",
        "self._buffers",
        "getattr(layer, '_is_replica')",
    ],
)
def test_a_private_use_is_noticed(text):
    assert private_uses(text) == [1]


def test_private_uses_stay_in_one_package():
    found = [
        f"{path.relative_to(PACKAGE)}:{line}"
        for path in PACKAGE.rglob("*.py")
        if path.parent.name != "private_api"
        for line in private_uses(path.read_text(encoding="utf-8"))
    ]
    assert not found, "Move these to devsim/private_api."
