"""The modules, compiled by VerilogAE and evaluated beside the model's own equations."""

import json

import numpy as np
import pytest

import devsim
from devsim.export.behaviour import Behaviour
from devsim.export.verilog_a import verilog_a_module
from devsim.physics.expression import evaluate, symbol
from tests.circuits.parts import SWITCH, pair


def compiled(profile, folder):
    """Return the module, and a function that evaluates one of its variables."""
    (folder / "device.va").write_text(verilog_a_module(profile))
    module = pytest.importorskip("verilogae").load(str(folder / "device.va"))

    def value(name, **voltages):
        function = module.functions[name]
        given = {each: voltages[each.removeprefix("br_")] for each in function.voltages}
        defaults = {each: module.modelcard[each].default for each in function.parameters}
        return function.eval(temperature=300.0, voltages=given, **defaults)

    return module, value


@pytest.mark.parametrize("name", ["ideal_switch", "vo2_film", "nbo2_poole_frenkel", "yakopcic", "vteam"])
def test_currents_rates_and_unknowns_equal_ours(name, tmp_path):
    profile, random = devsim.load_profile(name), np.random.default_rng(0)
    model, (_, value) = profile.model.device, compiled(profile, tmp_path)
    behaviour = Behaviour(model, profile.parameters)
    known = {**profile.parameters, model.input: random.uniform(-1.5, 1.5, 200), model.terminals.heat: 0.0}
    voltages = dict.fromkeys(behaviour.nodes, np.zeros(200)) | {"plusminus": known[model.input]}
    for each, variable in {**model.states, **model.unknowns}.items():
        start, node = evaluate(model.inline(variable.start), known), behaviour.node_of[each]
        known[each] = start + random.uniform(0, 30 if "K" in variable.unit else 0.8, 200)
        known[each] = random.choice(variable.values, 200) if variable.values else known[each]
        voltages[node] = evaluate(
            behaviour.as_voltage(each, symbol(each)) - behaviour.nodes[node].start, known
        )

    def check(found, expression):
        np.testing.assert_allclose(found, evaluate(model.inline(expression), known), rtol=1e-9)

    check(value("current", **voltages), symbol(model.terminals.current))
    for state, rate in model.derivatives.items():
        node = behaviour.node_of[state]
        check(value(f"into_{node}", **voltages) / value(f"C_{node}") * behaviour.sizes[state], rate)
    for unknown, residual in zip(model.unknowns, model.residuals, strict=True):
        check(value(f"into_{behaviour.node_of[unknown]}", **voltages), residual)


def test_the_switch_holds_between_its_thresholds(tmp_path):
    module, value = compiled(devsim.load_profile("ideal_switch"), tmp_path)
    across = np.array([0.3, 0.8, 1.3, -1.3])
    for closed, ways in ((0.0, [0, 0, 1, 1]), (1.0, [-1, 0, 0, 0])):
        inflow = value("into_s0_closed", plusminus=across, s0_closed=np.full(4, closed))
        assert np.sign(inflow).tolist() == ways
    card = module.modelcard["p_R_on"]
    assert (card.unit, card.min, card.min_inclusive) == ("ohm", 0, False)


@pytest.mark.parametrize("name", ["vo2_rc", "vo2_switch_current"])
def test_whole_models_compile(name, tmp_path):
    assert compiled(devsim.load_profile(name), tmp_path)[1]("shown", s0_v=0.25) == 0.25


def test_users_text_stays_text(tmp_path):
    written = json.loads(json.dumps(SWITCH)) | {"name": "end module", "source": "a\nendmodule \\"}
    written["model"]["parameters"]["R_on"]["doc"] = '" *) `include "x" \\'
    assert compiled(devsim.load_profile(written), tmp_path)[0].module_name == "devsim_end_module"


def test_the_command(cli):
    code, out, _ = cli("export", "ideal_switch", "--to", "verilog-a", "--set", "R_on=1k", "--json")
    assert code == 0 and "p_R_on = 1000.0" in json.loads(out)["module"]
    assert "means nothing" in cli("export", "ideal_switch", "--to", "verilog-a", "--drive", "1V")[2]
    with pytest.raises(devsim.DevsimError, match="is a circuit"):
        verilog_a_module(pair())
