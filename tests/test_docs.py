"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest
import torch
import yaml

import devsim
from devsim.analysis.simulate import Simulation
from devsim.experiment.document import load_document
from devsim.experiment.training.settings import read_experiment
from devsim.fitting.result import Fit

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(language):
    return pytest.mark.parametrize(
        "code",
        [
            pytest.param(code, id=f"{page.name}-{number}")
            for page in PAGES
            for number, code in enumerate(
                re.findall(f"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)
            )
            if page.name != "tutorial.md"  # which test_whole_path follows from end to end
        ],
    )


@examples("python")
def test_a_python_example_uses_public_names_and_gives_sound_results(code, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for peer in re.findall("^(?:import|from) (spikingjelly|snntorch)", code, re.M):
        pytest.importorskip(peer, reason=f"{peer} is not installed; `make peers` installs it")
    assert set(re.findall(r"\bdevsim\.(\w+)", code)) <= set(devsim.__all__)
    exec(code, names := {})
    assert bool(capsys.readouterr().out.strip()) == ("print(" in code)
    for name, value in names.items():
        if isinstance(value, torch.nn.Module):
            gradients = [each.grad for each in value.parameters() if each.grad is not None]
            assert all(each.isfinite().all() for each in [*value.parameters(), *gradients]), name
            assert not gradients or any(each.any() for each in gradients), f"{name} learns nothing"
        elif isinstance(value, torch.Tensor):
            assert value.isfinite().all(), name
        elif isinstance(value, Simulation):
            assert value.regime == "oscillating" and not value.warnings, name
        elif isinstance(value, Fit):
            assert value.verdict == "good", name


def in_si(written):
    """Such as "5 kohm", "13.5k" or "1 %", read without devsim."""
    text = written["value"] if isinstance(written, dict) else written
    number, prefix = re.fullmatch(r"([-+.\de]+) ?([pnumkM%]?)\w*", text).groups()
    return (
        float(number)
        * {"p": 1e-12, "n": 1e-9, "u": 1e-6, "m": 1e-3, "%": 1e-2, "": 1, "k": 1e3, "M": 1e6}[prefix]
    )


@examples("yaml")
def test_a_yaml_example_loads_with_the_values_that_it_shows(code, tmp_path):
    (path := tmp_path / "example.yaml").write_text(code, "utf-8")
    written = yaml.load(code, yaml.BaseLoader)
    if {"model", "circuit"} & written.keys():
        profile = devsim.load_profile(path)
    else:
        document = load_document(str(path))
        profile = document.profile()
        if document.kind == "train":
            read_experiment(document)  # refuses a wrong key or value in any section
        assert (document.kind, profile.name) == (written.get("kind", "train"), written["profile"])
    shown = written.get("parameters", {}) | {
        key: written[key] for key in ("dt", "substeps") if key in written
    }
    for name, value in shown.items():
        found = profile.parameters[name] if name in profile.parameters else getattr(profile, name)
        assert found == pytest.approx(in_si(value), rel=1e-12, abs=0), name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
