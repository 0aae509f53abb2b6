"""The command line, experiment files and Python take the same options, and do the same with them."""

import inspect
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import pytest
import typer.main
import yaml
from typer.testing import CliRunner

import devsim
from devsim.cli.app import app
from devsim.cli.flags import settings_of, with_options
from devsim.config.options import Option, command, options_of, with_defaults
from devsim.experiment.document import KEYS, load_document
from tests.support import switch_frequency

OF_OUTPUT = {"out", "json", "resume", "table", "report"}


@pytest.mark.parametrize("name", sorted({"read", *KEYS} - {"train", "unsupervised"}))
def test_flags_keys_and_arguments_are_the_same(name, tmp_path):
    arguments = inspect.signature(getattr(devsim, name)).parameters
    flags = {each.name: each for each in typer.main.get_command(app).commands[name].params}
    assert flags.keys() - OF_OUTPUT == arguments.keys()
    for key, argument in arguments.items():
        assert flags[key].opts[0] in (key, "--set", f"--{key.replace('_', '-')}")
        if flags[key].default is not None:
            assert flags[key].default == argument.default
        elif argument.default not in (None, argument.empty):
            assert f"default: {argument.default:g}" in flags[key].help
    if name != "read":
        assert {"profile", "parameters", *KEYS[name]} == flags.keys() - {"out", "json", "resume"}
        (path := tmp_path / "all.yaml").write_text(yaml.safe_dump(dict.fromkeys(arguments) | {"kind": name}))
        assert load_document(str(path)).kind == name


def test_a_new_signature_is_a_whole_command_line():
    @command
    def probe(
        device: Annotated[str, Option("Which.", positional=True)],
        *,
        window: Annotated[float | str, Option("How long.")] = "1 ms",
        repeats: Annotated[int, Option("How often.", unset=True)] = 3,
        at: Annotated[Mapping[str, str] | None, Option("Where.", "NAME=VALUE")] = None,
        both_ways: Annotated[bool, Option("Up and down.")] = False,
    ):
        """Probe it.

        Only Python's help goes on.

        Returns:
            Nothing.
        """

    sections = probe.__doc__.split("\n\n")
    assert sections[2].startswith("Args:\n    device: Which.\n    window: How long.\n")
    assert sections[3] == "Returns:\n    Nothing."

    def body(**flags):
        print(json.dumps(with_defaults(probe, settings_of("probe", options_of(probe), flags)).plain()))

    (tool := typer.Typer(rich_markup_mode=None)).command()(with_options(probe, options_of(probe), body))

    def run(line):
        return CliRunner().invoke(tool, line.split())

    found = {"device": "a", "window": "1 ms", "repeats": 3, "at": {}, "both_ways": False}
    assert json.loads(run("a").stdout) == found
    found |= {"window": "2us", "repeats": 0, "at": {"x": "1V", "y": "2"}, "both_ways": True}
    assert json.loads(run("a --window 2us --repeats 0 --at x=1V --at y=2 --both-ways").stdout) == found
    assert run("a --repeats many").exit_code == 2
    text = run("--help").stdout
    assert "Probe it." in text and "How long." in text and "default: 3" in text and "goes on" not in text


def by_flags_and_by_file(cli, line, **document):
    """Run an experiment both ways, into the folders "flags" and "file". Return the two run.json."""
    Path("e.yaml").write_text(yaml.safe_dump({"kind": line.split()[0], "profile": "vo2_switch"} | document))
    for folder, words in (("flags", line.split()), ("file", ["run", "e.yaml"])):
        code, _, err = cli(*words, "--out", folder)
        assert code == 0, err
    return [json.loads(Path(folder, "run.json").read_text("utf-8")) for folder in ("flags", "file")]


def test_a_simulation_is_the_same_all_three_ways(cli):
    given = {"drive": "5V", "duration": "1ms", "parameters": {"C_m": "2nF"}}
    flags, file = by_flags_and_by_file(
        cli, "simulate vo2_switch --drive 5V --duration 1ms --set C_m=2nF", **given
    )
    frequency = devsim.simulate("vo2_switch", **given).frequency
    assert flags["results"]["frequency"] == file["results"]["frequency"] == frequency
    assert frequency == pytest.approx(switch_frequency(5, C_m=2e-9), rel=1e-6)
    assert flags["settings"] == file["settings"]
    assert (file["settings"]["tolerance"], file["settings"]["seed"]) == (1e-9, 0)


def test_a_sweep_is_the_same_all_three_ways(cli):
    given = {"vary": {"drive": "5V:6V:3"}, "duration": "1ms", "parameters": {"C_m": "2nF"}}
    line = "sweep vo2_switch --vary drive=5V:6V:3 --duration 1ms --set C_m=2nF"
    flags, file = by_flags_and_by_file(cli, line, **given)
    table = devsim.sweep("vo2_switch", **given)
    assert table.frequency.tolist() == pytest.approx(switch_frequency(table.drive, C_m=2e-9), rel=1e-4)
    for folder in ("flags", "file"):
        assert pd.read_parquet(f"{folder}/sweep.parquet").frequency.tolist() == table.frequency.tolist()
    assert flags["settings"] == file["settings"] and file["settings"]["tolerance"] == 1e-6


@pytest.fixture
def workbook(cli):
    """Synthetic frequencies against the drive: of 1 nF on the first sheet, and of 3 nF on the second."""
    drive = np.linspace(5, 6, 12)
    with pd.ExcelWriter("f.xlsx") as book:
        for sheet, c_m in (("first", 1e-9), ("second ", 3e-9), ("third", 3e-9)):
            frame = pd.DataFrame({"drive (V)": drive, "frequency (Hz)": switch_frequency(drive, C_m=c_m)})
            frame.to_excel(book, sheet_name=sheet, index=False)
    return "f.xlsx"


@pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")
def test_a_fit_is_the_same_all_three_ways(cli, workbook):
    given = {
        "data": workbook,
        "free": "C_m",
        "sheet": "third",
        "decimal": "point",
        "measurement": "frequency",
    }
    line = "fit vo2_switch f.xlsx --free C_m --sheet third --decimal point --measurement frequency"
    records = by_flags_and_by_file(cli, line, **given)
    value = devsim.fit("vo2_switch", **given)["C_m"].value
    assert [record["results"]["parameters"]["C_m"]["value"] for record in records] == [value, value]
    assert value == pytest.approx(3e-9, rel=1e-4)
    assert [record["settings"]["max_steps"] for record in records] == [None, None]  # as they were stated

    own = devsim.fit("vo2_switch", {"file": workbook, "sheet": "second "}, "C_m", sheet="first")
    assert own["C_m"].value == pytest.approx(3e-9, rel=1e-4)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"sheet": "thrid"}, "Did you mean 'third'"),
        ({"sheet": ["third"]}, "sheet: got"),
        ({"decimal": "dot"}, "Write one of: point, comma"),
        ({"measurement": "frequenzy"}, "measurement: got 'frequenzy'. Did you mean 'frequency'"),
        ({"hold_out": {"file": "f.xlsx", "max_steps": 3}}, "hold_out.max_steps: unknown key"),
    ],
)
def test_a_fit_refuses_a_bad_option(workbook, given, message):
    with pytest.raises(devsim.DevsimError, match=message):
        devsim.fit("vo2_switch", workbook, "C_m", **given)
