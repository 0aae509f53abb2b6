import json
from pathlib import Path

import pytest

from devsim.experiment.training import trials

TINY = """\
profile: ideal_lif
data: {name: digits, limit: 200}
tasks: {count: 2}
network: {hidden: [12], steps: 4}
training: {epochs: 1}
check: 0
"""
CHECKPOINT = "checkpoints/none-seed0.safetensors"


@pytest.fixture
def run(cli):
    Path("tiny.yaml").write_text(TINY)
    return lambda *more: cli("run", "tiny.yaml", "--json", "--device", "cpu", *more)


def zero_the_end(path):
    path.write_bytes(path.read_bytes()[:-400] + bytes(400))


def weights(folder):
    return {name: value.tolist() for name, value in trials.read_tensors(Path(folder, CHECKPOINT))[0].items()}


def test_a_zeroed_state_or_checkpoint_is_trained_again(run, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    assert run("--out", "whole")[0] == 0
    with monkeypatch.context() as patch:
        patch.setattr(trials, "write_network", full)
        assert run("--out", "cut")[0] == 2
    for name in ("trials/none-seed0.safetensors", CHECKPOINT):
        zero_the_end(Path("cut", name))
        code, _, err = run("--out", "cut", "--resume")
        assert code == 0 and "none-seed0.safetensors: it or its checksum is damaged" in err
        assert weights("cut") == weights("whole")
    assert not list(Path("cut").glob("**/trials/*.safetensors*"))


def test_a_run_resumes_although_its_input_scale_is_rounded_otherwise(run):
    before = json.loads(run("--out", "run", "--set", "input_scale=1e-3")[1])
    code, out, err = run("--out", "run", "--resume", "--set", "input_scale=1.0000000000001e-3")
    assert code == 0 and json.loads(out)["methods"] == before["methods"], err


def test_a_changed_point_is_trained_again(run):
    arguments = ("--out", "run", "--vary", "R_d=5k:10k:2")
    before, point = json.loads(run(*arguments)[1]), Path("run/points/1.json")
    stored = json.loads(point.read_text())
    stored["methods"]["none"]["final_accuracy"] = 1.0
    point.write_text(json.dumps(stored))
    _, out, err = run(*arguments, "--resume")
    assert "1.json: it or its checksum is damaged" in err and json.loads(out) == before
    assert [row["R_d"] for row in before["points"]] == [5e3, 1e4]
