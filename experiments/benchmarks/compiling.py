"""The time to an answer, from starting Python to its exit: a first run, a warm one, a new model and a large one."""

from __future__ import annotations

import compileall
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from devsim.config.yaml_file import dump_yaml
from experiments.benchmarks.measure import Target, print_table

RELEASE = "52e445c"
ROOT = Path(__file__).parents[2]
ROUNDS, FIRST_ROUNDS = 7, 3
_FROM_PYTHON = "import devsim, json, sys; print(json.dumps(devsim.simulate(*sys.argv[1:]).summary()))"


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float
    frequency: float


@dataclass(frozen=True)
class Version:
    source: Path
    cache: Path  # also where its run folders go

    def command(self, profile, drive, duration):
        return self._python(
            "-m", "devsim", "simulate", profile, "--drive", drive, "--duration", duration, "--json"
        )

    def call(self, profile, drive, duration):
        return self._python("-c", _FROM_PYTHON, profile, drive, duration)

    def _python(self, *arguments):
        self.cache.mkdir(exist_ok=True)
        said = subprocess.check_output(
            [sys.executable, "-P", Path(__file__).with_name("stopwatch.py"), sys.executable, *arguments],
            cwd=self.cache,
            env=os.environ | {"PYTHONPATH": str(self.source), "DEVSIM_CACHE": str(self.cache)},
        )
        *_, answer, figures = said.splitlines()
        return Run(*map(float, figures.split()), json.loads(answer)["frequency"])


def chain(path, stages, drain="0"):
    """Write a neuron with a state for itself and one for each stage behind it. Return `simulate`'s arguments."""
    names = ["v", *(f"x{i}" for i in range(len(stages)))]
    equations = [
        f"d{name}/dt = ({stage.format(before)} - {name}) / tau"
        for before, name, stage in zip(names, names[1:], stages, strict=False)
    ]
    model = {
        "input": {"I": "1"},
        "parameters": {"tau": {"unit": "s", "default": 1}},
        "states": {name: {"unit": "1"} for name in names},
        "equations": [f"dv/dt = (I - v - {drain}) / tau", *equations],
        "events": {"spike": {"when": "v >= 1", "then": ["v = 0"]}},
    }
    path.write_text(dump_yaml({"format": 1, "model": model, "parameters": {}}))
    return path, "2"


def new_model(folder, number):
    """Ten states, smooth and with kinks. Each number changes the equations, so no cache has seen them."""
    shapes = ("tanh(2 * {})", "max({}, 0.3)", "exp(-{})", "{}**2", "1 / (1 + {})", "min({}, 0.6)", "sin({})")
    stages = [shapes[(number + i) % len(shapes)] for i in range(9)]
    return *chain(folder / f"new{number}.yaml", stages, f"x8 / {number + 3}"), "50"


def checkout(folder):
    folder.mkdir()
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    return folder


def seconds(runs):
    return statistics.median(run.seconds for run in runs)


def check_alike(ours, theirs):
    if not (theirs.frequency > 0 and math.isclose(ours.frequency, theirs.frequency, rel_tol=1e-5)):
        raise SystemExit(
            f"compiling: the frequency is {ours.frequency}, but {theirs.frequency} in the release."
        )


def run():
    switch = ("vo2_switch", "6V", "1ms")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sources = ROOT, checkout(folder / "release")
        for source in sources:
            compileall.compile_dir(source / "devsim", quiet=1)  # as installing does
        first = []
        for i in range(FIRST_ROUNDS):
            ours, release = (Version(source, folder / f"cache{i}{j}") for j, source in enumerate(sources))
            first.append((ours.command(*switch), release.command(*switch)))
        warm = [(ours.command(*switch), release.command(*switch)) for _ in range(ROUNDS)]
        calls = [ours.call(*new_model(folder, i)) for i in range(ROUNDS)]
        commands = [ours.command(*new_model(folder, ROUNDS + i)) for i in range(ROUNDS)]
        old_call = release.call(*new_model(folder, 0))
        large = ours.command(*chain(folder / "large.yaml", ["{}"] * 199), "10")
    check_alike(*warm[0])
    check_alike(calls[0], old_call)
    first, warm = ([seconds(runs) for runs in zip(*pairs, strict=True)] for pairs in (first, warm))
    rows = [
        ("`devsim simulate`, on an empty cache", *first),
        ("`devsim simulate`, again", *warm),
        ("A new model of 10 states, from Python", seconds(calls), old_call.seconds),
        ("A new model of 10 states, `devsim simulate`", seconds(commands), None),
        (f"A new model of 200 states, `devsim simulate` ({large.megabytes:.0f} MB)", large.seconds, None),
    ]
    print_table(
        ("Seconds", "devsim", "Release 0.1.0"),
        [(case, *(f"{s:.2f}" if s else "" for s in times)) for case, *times in rows],
    )
    return [
        Target("first run: share of the release's time", first[0] / first[1], 1, at_most=True),
        Target("warm run: share of the release's time", warm[0] / warm[1], 2 / 3, at_most=True),
        Target("new model of 10 states, from Python: seconds", seconds(calls), 1, at_most=True),
        Target("200 states: seconds", large.seconds, 5, at_most=True),
        Target("200 states: MB", large.megabytes, 500, at_most=True),
    ]
