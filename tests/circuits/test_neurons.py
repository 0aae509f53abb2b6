"""Devices and circuits as layers of a network."""

import io
import json

import numpy as np
import pytest
import torch
from torch import nn

import devsim
from devsim.experiment.document import load_document
from devsim.experiment.training.hardware import read_hardware
from devsim.solver.drive import UNIT_DRIVE
from devsim.sweeps import fixed_step
from tests.circuits.parts import DIODE, SWITCH, circuit, pair, row

pytestmark = pytest.mark.filterwarnings("ignore::devsim.errors.DevsimWarning")
STEPS = {"dt": "1 us", "substeps": 4, "input_scale": 5}
BIASED = "V top 0 v_in; R top a 47k; V_b bias 0 3; R_b bias a 47k; C a 0 300p; X a 0 switch"


def inputs(*shape):
    return 3 * torch.rand(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


@pytest.mark.long
@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("name", ["vo2_switch", "vo2_switch_current"])
def test_a_device_on_the_bench_equals_the_whole_model(name, backend):
    whole = devsim.load_profile(name)
    values = {n: x for n, x in whole.parameters.items() if whole.model.parameters[n].default is None}
    device = devsim.load_profile(SWITCH).replace(**values).driven_by("A" if "R_s" in values else "V")
    x = inputs(100, 2, 16)
    expected = devsim.Neurons(whole, backend=backend)(x)
    assert 0.05 < expected.mean() < 0.95
    assert torch.equal(devsim.Neurons(device, backend=backend)(x), expected)


def test_a_layer_may_bring_the_bench():
    bench, x = {"R_s": 47e3, "C_m": 3e-10}, inputs(50, 1, 4)
    layer = devsim.Neurons(SWITCH, parameters=bench, backend="reference")
    expected = devsim.Neurons(devsim.load_profile(SWITCH).replace(**bench), backend="reference")(x)
    assert layer.profile.model.input_unit == "V" and expected.any() and torch.equal(layer(x), expected)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: SWITCH, "C_m: 1 nF"),
        (lambda: DIODE, "never fires"),
        (lambda: circuit("V top 0 5; R top a 47k; C a 0 1n; X a 0 switch"), "no input"),
        (lambda: circuit("V top 0 v_in; R top a 47k; C a 0 1n"), "node: a"),
        (lambda: circuit("V top 0 v_in; R top a 47k; X a 0 switch"), "capacitor"),
        (lambda: circuit(BIASED.replace("0 3;", "0 9;"), start="steady").replace(**STEPS), "come to rest"),
    ],
)
def test_what_cannot_be_a_neuron_says_why(make, message):
    with pytest.raises(devsim.DevsimError, match=message):
        devsim.Neurons(make())


@pytest.mark.long
def test_a_circuit_learns_scatters_and_is_stored_under_dotted_names(tmp_path):
    profile = pair("C_c a b 100p").replace(**STEPS, **{"X1.V_hold": {"spread": "5 %"}})
    layer = devsim.Neurons(profile, 4, learn=["X1.V_th", "C_c"], parameters={"X2.V_th": 2.1}, seed=0)
    net, x = nn.Sequential(layer, devsim.Rate()), inputs(24, 2, 4).float()
    net(x).sum().backward()
    assert all(p.grad.abs().sum() > 0 for p in net.parameters())
    torch.optim.SGD(net.parameters(), 0.01).step()
    assert all(layer.physical_values()[name].std() > 0 for name in ("X1.V_hold", "X1.V_th", "C_c"))
    devsim.save_network(net, tmp_path / "net.safetensors")
    torch.save(net, stored := io.BytesIO())
    for again in (
        devsim.load_network(tmp_path / "net.safetensors"),
        torch.load(io.BytesIO(stored.getvalue()), weights_only=False),
    ):
        assert again[0].describe() == layer.describe() and torch.equal(again(x), net(x))
    _, state = layer.run(x[:1] * 0, {"v(b)": "1.5 V", "X2.closed": 0})
    assert (state["v(b)"] > 1.2).all()


def test_a_circuit_agrees_with_the_accurate_solver_and_draws_power():
    layer = devsim.Neurons(pair("C_c a b 100p").replace(**STEPS | {"substeps": 64}), backend="reference")
    x = torch.ones(40, 1, 1)
    run = devsim.simulate(layer.profile, "5 V", "40 us")
    with devsim.accurate(layer):
        assert layer(x).sum() == len(run.spike_times) > 1
    assert layer(x).sum() == len(run.spike_times)
    traces = run.to_frame()
    joules = np.trapezoid(5 * (10 - traces["v(a)"] - traces["v(b)"]) / 47e3, traces.time)
    assert devsim.energy(layer, x).energy[0] == pytest.approx(joules, rel=0.01, abs=0)


@pytest.mark.parametrize("learn", [[], ["V_b"]])
@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_a_steady_start_is_each_neuron_s_own(backend, learn):
    profile = circuit(BIASED, start="steady", spike={"node": "a", "above": 0.9}).replace(**STEPS)
    bias = torch.tensor([1.0, 3.0])
    layer = devsim.Neurons(profile, 2, parameters={"V_b": bias}, learn=learn, backend=backend)
    spikes, state = layer.run(torch.zeros(2, 1, 2))
    torch.testing.assert_close(state["v(a)"][0], bias / (2 + 47 / 100.2))
    assert not spikes.any()  # the second starts above the level, and so does not cross it


def test_fixed_steps_of_a_sweep_start_steady():
    pytest.importorskip("triton", reason="Triton is not installed")
    profile, bias = circuit(BIASED, start="steady").replace(dt="10 ns"), np.array([1.0, 3.0, 9.0])
    outcome = fixed_step.run(profile, {**profile.parameters, "V_b": bias}, UNIT_DRIVE, np.zeros(3), 2e-7)
    assert outcome.last["v(a)"][:2] == pytest.approx(bias[:2] / (2 + 47 / 100.2))
    assert (outcome.summaries["status"] != 0).tolist() == [False, False, True]


def test_a_ring_of_like_cells_gets_the_step_and_scale_of_one(tmp_path):
    from devsim.analysis.input_scale import input_mapping
    from devsim.analysis.oscillation_window import window_of
    from devsim.analysis.time_step import with_time_step

    one, ring = (
        circuit("V top 0 v_in; R top a 47k; C a 0 300p; X a 0 switch"),
        row(12, "R_c a a 1M", ring=True),
    )
    assert vars(window_of(ring)) == pytest.approx(vars(window_of(one)), rel=0.3)
    one, ring = with_time_step(one), with_time_step(ring)
    assert ring.dt == pytest.approx(one.dt, rel=0.5)
    assert input_mapping(ring) == pytest.approx(input_mapping(one.replace(dt=ring.dt)), rel=0.5)


def test_experiments_take_dotted_names(tmp_path):
    pair().replace(**STEPS).save(path := tmp_path / "pair.yaml")
    changes = ["X2.V_th=2.1V", "parameters.X1.V_th.spread=2%", "spread.X2.R_on=3%", "C_1.spread=4%"]
    neurons = read_hardware(load_document("permuted_digits", [f"profile={path}", *changes])).neurons
    assert neurons.parameters["X2.V_th"] == 2.1
    assert neurons.spread == {"X1.V_th": 0.02, "X2.R_on": 0.03, "C_1": 0.04}
    scattered = read_hardware(load_document("permuted_digits", [f"profile={path}", "spread=5%"])).neurons
    assert scattered.spread.keys() == scattered.parameters.keys()


@pytest.mark.long
def test_a_circuit_trains_in_an_experiment(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pair("C_c a b 100p").replace(**STEPS).save("pair.yaml")
    changes = ["profile=pair.yaml", "tasks.count=1", "methods=[none]", "seeds=1", "training.epochs=2"]
    changes += ["network.hidden=[32]", "network.learn=[X1.V_th]"]
    arguments = [word for change in changes for word in ("--set", change)]
    code, out, err = cli("run", *arguments, "--vary", "X2.V_th=2V:2.1V:2", "--out", "run", "--json")
    assert code == 0, err
    assert len(json.loads(out)["points"]) == 2 and "<img" in (tmp_path / "run/report.html").read_text("utf-8")


@pytest.mark.parametrize("kind", ["device", "circuit"])
def test_starters_run_and_can_be_copied(cli, tmp_path, monkeypatch, kind):
    monkeypatch.chdir(tmp_path)
    assert cli("new", kind)[0] == cli("new", "profile", "--profile", f"{kind}.yaml")[0] == 0
    first, copy = devsim.load_profile(f"{kind}.yaml"), devsim.load_profile("profile.yaml")
    assert copy.parameters == first.parameters and copy.model.derivatives == first.model.derivatives
    assert "V_th" in cli("profiles", "profile.yaml")[1]
    assert devsim.simulate(copy, "6 V", "1 ms").regime == "oscillating"
