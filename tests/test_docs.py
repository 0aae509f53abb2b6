"""The manual's examples run."""

import re
from pathlib import Path

import pytest

import devsim
from devsim.experiment.document import load_document
from devsim.experiment.training.settings import read_experiment

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = [
    pytest.param(language, code, id=f"{page.name}-{number}")
    for page in PAGES
    for number, (language, code) in enumerate(
        re.findall(r"```(python|yaml)\n(.*?)```", page.read_text("utf-8"), re.S)
    )
    if page.name != "tutorial.md"  # which test_whole_path follows from end to end
]


@pytest.mark.parametrize(("language", "code"), EXAMPLES)
def test_example(language, code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if language == "python":
        for peer in re.findall("^(?:import|from) (spikingjelly|snntorch)", code, re.M):
            pytest.importorskip(peer, reason=f"{peer} is not installed; `make peers` installs it")
        exec(code, names := {})
        assert names["devsim"] is devsim
        return
    Path("example.yaml").write_text(code, "utf-8")
    if re.search("^model:", code, re.M):
        assert devsim.load_profile("example.yaml").name == "example"
    else:
        document = load_document("example.yaml")
        assert document.profile() and (document.kind != "train" or read_experiment(document))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
