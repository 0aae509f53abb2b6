import json
from pathlib import Path

import pandas as pd
import pytest

from devsim.experiment.document import load_document
from devsim.experiment.training.settings import read_experiment
from devsim.files import shipped

SMALL = """\
format: 1
title: <script>alert(1)</script> $x$
profile: vo2_rc
tasks: {kind: permuted, count: 2}
network: {hidden: [32], steps: 6}
training: {epochs: 2, learning_rate: 1e-2}
methods:
  none:
  ewc: {strength: [1, 100], samples: 32}
seeds: [0, 1]
"""


@pytest.fixture
def small(cli):
    Path("small.yaml").write_text(SMALL)
    return "small.yaml"


def test_a_run_leaves_its_folder_and_resumes_to_the_same_numbers(cli, small):
    code, out, err = cli("run", small, "--json", "--out", "run", "--device", "cpu")
    result = json.loads(out)
    assert code == 0 and result["backend"] == "cpu" and "100%" in err
    table, ewc = pd.read_csv("run/accuracy.csv"), result["methods"]["ewc"]
    matrix = table[table.method == "ewc"].pivot_table("accuracy", "after_task", "task").to_numpy()
    assert matrix.ravel().tolist() == pytest.approx(
        [value for row in ewc["accuracy_matrix"] for value in row]
    )
    assert (ewc["final_accuracy"], ewc["forgetting"]) == pytest.approx(
        (matrix[1].mean(), matrix[0, 0] - matrix[1, 0])
    )
    selection = pd.read_csv("run/selection.csv")
    assert (
        matrix[0, 0] > 0.6 and ewc["strength"] == selection.strength[selection.validation_accuracy.idxmax()]
    )

    page = Path("run/report.html").read_text(encoding="utf-8")
    assert (
        "<script" not in page
        and "&lt;script&gt;" in page
        and "http" not in page.replace("http-equiv", "").split("base64")[0]
    )
    assert (
        page.count("data:image/svg+xml") == len(list(Path("run/figures").iterdir())) == 6
        and "<mfrac>" in page
    )
    assert cli("report", "run", "--out", "again")[0] == 0
    assert Path("again/report.html").read_text(encoding="utf-8") == page

    assert cli("run", small, "--out", "run")[0] == 2
    assert (
        "settings.training differs"
        in cli("run", small, "--out", "run", "--resume", "--set", "training.epochs=3")[2]
    )
    Path("run/trials/ewc-strength100-seed0.json").unlink()
    resumed = json.loads(cli("run", small, "--json", "--out", "run", "--resume", "--device", "cpu")[1])
    assert resumed["methods"]["ewc"]["accuracy_matrix"] == ewc["accuracy_matrix"]
    assert resumed["methods"]["none"] == result["methods"]["none"]


@pytest.mark.long
def test_set_reaches_every_level(cli, small):
    changes = [
        "profile=ideal_lif",
        "C_m=2uF",
        "tasks.kind=split",
        "network.encoder=poisson",
        "network.learn=[V_th]",
    ]
    changes += [
        "methods=[online_ewc]",
        "methods.online_ewc.strength=10",
        "seeds=3",
        "data.limit=64",
        "training.optimizer=sgd",
    ]
    code, out, _ = cli("run", small, *(f"--set={change}" for change in changes))
    [path] = Path("runs").glob("small-*/run.json")
    record = json.loads(path.read_text(encoding="utf-8"))
    assert code == 0 and "online_ewc" in out and record["format"] == 1
    assert (
        record["profile"]["parameters"]["C_m"],
        record["settings"]["seeds"],
        record["tasks"][1]["train"],
    ) == (2e-6, [3], 64)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("epochs: 2", "epoch: 2", "line 6: training.epoch: unknown key. Did you mean 'epochs'"),
        ("steps: 6", "steps: six", "line 5: network.steps: got 'six'. Write a whole number"),
        ("vo2_rc", "vo2", "line 3: profile: 'vo2' is neither a built-in profile nor a file"),
        ("vo2_rc", "vo2_rc\nparameters: {R_s: 3 V}", "line 4: parameters.R_s: got '3 V': that is a voltage"),
        (
            "vo2_rc",
            "vo2_rc\nparameters: {R_s: 0.01}",
            "line 3: profile: Neurons: profile 'vo2_rc': dt: euler steps",
        ),
        ("permuted, count: 2", "split, count: 3", "line 4: tasks: 10 classes do not split"),
        ("  none:", "  nothing:", "line 8: methods.nothing: unknown key"),
        ("[1, 100]", "[-1]", "line 9: methods.ewc.strength[0]: got '-1'. Write a value above 0"),
        (
            "seeds: [0, 1]",
            "data: digit",
            "line 10: data: 'digit' is neither a data set nor a file. Did you mean",
        ),
    ],
)
def test_a_bad_experiment_exits_2_and_leaves_nothing(cli, old, new, message):
    Path("bad.yaml").write_text(SMALL.replace(old, new))
    code, out, err = cli("run", "bad.yaml")
    assert (code, out) == (2, "") and f"error: bad.yaml, {message}" in err and not Path("runs").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        "run --set epochs",
        "run --set Cm=1",
        "run --device quantum",
        "run --resume",
        "report .",
        "profiles none",
    ],
)
def test_bad_arguments_exit_2(cli, arguments):
    code, _, err = cli(*arguments.split())
    assert code == 2 and "error: " in err


@pytest.mark.parametrize("name", shipped("experiments"))
def test_shipped_experiments_load(name):
    document = load_document(name)
    assert document.title(name) != name and document.profile()
    assert document.kind != "train" or read_experiment(document).methods


@pytest.mark.long
def test_the_default_experiment_learns_and_ewc_protects(cli):
    methods = json.loads(cli("run", "--json", "--set", "seeds=0", "--set", "methods.ewc.strength=100")[1])[
        "methods"
    ]
    assert methods["ewc"]["final_accuracy"] > max(0.72, methods["none"]["final_accuracy"] + 0.12)


def test_profiles_and_doctor(cli):
    assert "vo2_rc" in [profile["name"] for profile in json.loads(cli("profiles", "--json")[1])["profiles"]]
    assert "5 kohm" in cli("profiles", "vo2_rc")[1]
    assert json.loads(cli("doctor", "--json")[1])["backends"]["cpu"]["ok"]


def test_help_and_profiles_load_neither_torch_nor_numba(python):
    for command in ("--help", "profiles"):
        imported = {
            line.split("|")[-1].strip()
            for line in python("-X", "importtime", "-m", "devsim", command).stderr.splitlines()
        }
        assert "typer" in imported and not {"torch", "numba"} & imported
