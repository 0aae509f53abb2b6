"""The manual's examples run, and its links lead somewhere.

A page's blocks run in order in one empty folder and one Python session. A block whose first line is a
comment such as `# my_device.yaml` is saved under that name. A block below `<!-- not run: REASON -->` needs
what a test lacks, and is only checked: its commands are parsed, and the files that they name are loaded.
A block below `<!-- printed -->` is part of what the last command printed.
"""

import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
import typer.main
import yaml

import devsim
from devsim.analysis.simulate import Simulation
from devsim.cli.app import app
from devsim.cli.flags import assignments
from devsim.experiment.document import load_document
from devsim.experiment.training.settings import read_experiment
from devsim.fitting.result import Fit

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
NOT_FOLLOWED = ("docs/tutorial.md", "docs/gallery", "docs/api")  # one has its own test; two are generated
BLOCK = re.compile(r"^(?:<!-- (not run: .+?|printed) -->\n+)?```(\w*)\n((?s:.*?))^```", re.M)


@dataclass(frozen=True)
class Block:
    language: str
    code: str
    mark: str

    @property
    def runs(self):
        return not self.mark

    @property
    def file(self):
        named = re.match(r"[#*] ([\w-]+\.\w+)\n", self.code)
        return named and named[1]

    @property
    def commands(self):
        lines = self.code.replace("\\\n", " ").splitlines()
        return [words for line in lines if (words := shlex.split(line, comments=True))]

    @property
    def missing_peers(self):
        peers = re.findall("^(?:import|from) (spikingjelly|snntorch)", self.code, re.M)
        return [peer for peer in peers if not find_spec(peer)]


def blocks_of(text):
    blocks = [Block(language, code, mark) for mark, language, code in BLOCK.findall(text)]
    assert 2 * len(blocks) == text.count("```"), "an indented or unusual block would go untested"
    return blocks


def followed_pages():
    for page in PAGES:
        text = page.read_text("utf-8")
        if "```" in text and not page.relative_to(ROOT).as_posix().startswith(NOT_FOLLOWED):
            slow = re.search(r"(?<!-->\n)```sh", text)
            yield pytest.param(text, id=page.name, marks=[pytest.mark.long] if slow else [])


@pytest.fixture
def follow(cli, python, capsys):
    """Carry out the blocks of a page."""
    printed = []

    def run_command(program, *arguments):
        if program == "devsim":
            code, out, err = cli(*arguments)
            printed.append(out)
            assert code == 0, (arguments, err)
        elif program == "python":
            python(*arguments)
        elif program != "ngspice" or shutil.which(program):
            assert program in ("ngspice", "mkdir"), f"mark the block with {program} as not run"
            subprocess.run([program, *arguments], check=True, capture_output=True, timeout=120)

    def run(text):
        blocks, names = blocks_of(text), {}
        for block in blocks:
            assert block.language in ("sh", "python", "yaml", "spice", "text"), block.code
            if block.file:
                Path(block.file).write_text(block.code, "utf-8")
            if block.mark == "printed":
                check_printed(block.code, printed[-1])
            elif block.language == "yaml":
                check_yaml(block)
            elif block.language == "sh":
                for words in block.commands:
                    run_command(*words) if block.runs else check_command(words)
            elif block.language == "python":
                assert set(re.findall(r"\bdevsim\.(\w+)", block.code)) <= set(devsim.__all__)
                program = compile(block.code, "the example", "exec")
                if block.runs and not block.missing_peers:
                    earlier = dict(names)
                    exec(program, names)
                    assert bool(capsys.readouterr().out.strip()) == ("print(" in block.code), block.code
                    check_results({name: new for name, new in names.items() if new is not earlier.get(name)})
        for peer in (peer for block in blocks for peer in block.missing_peers):
            pytest.skip(f"{peer} is not installed, so its examples were left out; `make peers` installs it")

    return run


def check_printed(shown, out):
    """Each line was printed, word for word. Numbers may differ by 1 %, as they can between machines."""

    def words(line):
        return [float(word) if re.fullmatch(r"\d+\.?\d*", word) else word for word in line.split()]

    lines = [words(line) for line in out.splitlines()]
    for line in shown.splitlines():
        near = [pytest.approx(word, rel=0.01) if isinstance(word, float) else word for word in words(line)]
        assert near in lines, f"{line} is not in\n{out}"


def check_results(names):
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


def check_command(words):
    """Parse a command without running it, and load the experiment or profile that it names."""
    if words[0] == "make":
        targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text("utf-8"), re.M)
        assert {word for word in words[1:] if "=" not in word} <= set(targets), words
    if "devsim" not in words:
        return
    name, *arguments = words[words.index("devsim") + 1 :]  # it may follow `torchrun ... -m`
    given = typer.main.get_command(app).commands[name].make_context(name, arguments).params
    if name == "run":
        changes = [*(given["changes"] or ()), *(f"vary.{text}" for text in given["vary"] or ())]
        check_experiment(load_document(given["experiment"], changes))
    elif given.get("profile") not in (None, "auto"):
        devsim.load_profile(given["profile"]).replace(**assignments("--set", given.get("parameters")))


def check_experiment(document):
    if document.kind == "train":
        read_experiment(document)  # refuses a wrong key or value in any section
    return document.profile()


def in_si(written):
    """Such as "5 kohm", "13.5k" or "1 %", read without devsim."""
    text = written["value"] if isinstance(written, dict) else written
    number, prefix = re.fullmatch(r"([-+.\de]+) ?([pnumkM%]?)[\w/]*", text).groups()
    return (
        float(number)
        * {"p": 1e-12, "n": 1e-9, "u": 1e-6, "m": 1e-3, "%": 1e-2, "": 1, "k": 1e3, "M": 1e6}[prefix]
    )


def check_yaml(block):
    """It loads, with the values that it shows."""
    (path := Path(block.file or "example.yaml")).write_text(block.code, "utf-8")
    written = yaml.load(block.code, yaml.BaseLoader)
    if {"model", "circuit"} & written.keys():
        profile = devsim.load_profile(path)
    else:
        profile = check_experiment(document := load_document(str(path)))
        assert document.kind == written.get("kind", "train")
        assert profile.name == devsim.load_profile(written["profile"]).name
    shown = written.get("parameters", {}) | {
        key: written[key] for key in ("dt", "substeps") if key in written
    }
    for name, value in shown.items():
        found = profile.parameters[name] if name in profile.parameters else getattr(profile, name)
        assert found == pytest.approx(in_si(value), rel=1e-12, abs=0), name


@pytest.mark.parametrize("text", list(followed_pages()))
def test_the_examples_of_a_page_run_in_order(text, follow):
    follow(text)


@pytest.mark.parametrize(
    ("example", "message"),
    [
        ("```sh\ndevsim read absent.csv\n```", "absent.csv"),
        ("```sh\ndevsim new loop\n```\n<!-- printed -->\n```text\nWrote hoop.csv\n```", "hoop.csv is not"),
        ("```sh\npip install .\n```", "mark the block"),
        ("<!-- not run: slow -->\n```sh\ndevsim simulate vo2_switch --driv 5V\n```", "--driv"),
        ("<!-- not run: slow -->\n```sh\ndevsim run --set training.epoch=2\n```", "epoch"),
        ("<!-- not run: slow -->\n```sh\ndevsim iv vo2_switch --set C_x=1n\n```", "C_x"),
        ("<!-- not run: slow -->\n```sh\nmake nothing\n```", "nothing"),
        ("<!-- not run: slow -->\n```python\ndevsim.nothing()\n```", "nothing"),
    ],
)
def test_a_broken_example_is_noticed(example, message, follow):
    with pytest.raises(Exception, match=message):
        follow(example)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
