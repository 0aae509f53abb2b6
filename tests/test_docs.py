"""The manual's examples run."""

import re
from pathlib import Path

import pytest

import devsim

ROOT = Path(__file__).parents[1]
EXAMPLES = [
    pytest.param(language, code, id=f"{page.name}-{number}")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for number, (language, code) in enumerate(
        re.findall(r"```(python|yaml)\n(.*?)```", page.read_text("utf-8"), re.S)
    )
]


@pytest.mark.parametrize(("language", "code"), EXAMPLES)
def test_example(language, code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if language == "python":
        exec(code, names := {})
        assert names["devsim"] is devsim
    else:
        Path("example.yaml").write_text(code, "utf-8")
        assert devsim.Neurons("example.yaml").profile.name == "example"
