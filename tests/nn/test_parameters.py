"""Per-neuron and learned physical parameters."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import devsim
from tests.support import profile


def test_each_neuron_is_a_lone_neuron_with_its_own_value(backend):
    values, x = ["1 uF", "2u", 3e-6, "4 µF", "5 uF", 6e-6], 2 * torch.rand(40, 3, 6)
    together = devsim.Neurons("vo2_rc", 6, parameters={"C_m": values}, backend=backend)(x)
    for index, value in enumerate(values):
        alone = devsim.Neurons(profile("vo2_rc").replace(C_m=value), backend=backend)
        assert torch.equal(together[..., index, None], alone(x[..., index, None]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": 6, "parameters": {"C_m": [1e-6, 2e-6]}}, r"shape \[2\] for neurons of shape \[6\]"),
        ({"parameters": {"C_m": [1e-6, 2e-6]}}, r"neurons have shape \[2\]"),
        ({"parameters": {"C_m": torch.tensor([1e-6, -1.0])}}, "above 0"),
        ({"parameters": {"C_m": "3 mV"}}, "Write a capacitance"),
        ({"parameters": {"V_reset": 0.9}}, "V_reset < V_th"),
        ({"parameters": {"Cm": 1}}, "Did you mean 'C_m'"),
        ({"learn": ["tau"]}, "Write one of: R_d"),
        ({"reset_grad": "soft"}, "Write one of: surrogate"),
        ({"surrogate": devsim.surrogate.ATan(scale="1 A")}, "Write a voltage"),
        ({"shape": 0}, "at least 1"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(devsim.DevsimError, match=message):
        devsim.Neurons("vo2_rc", **options)(torch.rand(4, 2, 6))


def test_threshold_and_leak_are_learned_from_given_starting_voltages(backend):
    layer, x = devsim.Neurons("ideal_lif", 5, learn=["V_th", "R_d"], backend=backend), torch.rand(30, 4, 5)
    start = {"v": torch.full((4, 5), 0.9)}
    assert layer.run(x, start)[0][0].sum() > layer(x)[0].sum()
    optimizer, rates = torch.optim.Adam(layer.parameters(), 0.1), []
    for _ in range(15):
        optimizer.zero_grad()
        rates.append(layer.run(x, start)[0].mean())
        rates[-1].backward()
        optimizer.step()
    values = layer.physical_values()
    assert rates[-1] < rates[0] / 2 and (values["V_th"] > 1).all() and (values["R_d"] < 10e3).all()
    assert layer.describe()["R_d"].endswith("kohm") and layer.describe()["C_m"] == "1 uF"


@given(st.lists(st.floats(-12, 12), min_size=4, max_size=4))
def test_no_optimiser_step_leaves_the_valid_range(shifts):
    layer = devsim.Neurons(profile("switch"), learn=["V_th", "V_hold", "R_on", "R_off"])
    assert {k: v.item() for k, v in layer.physical_values().items()} == pytest.approx(
        dict(layer.profile.parameters), rel=1e-12
    )
    for parameter, shift in zip(layer.parameters(), shifts, strict=True):
        parameter.data.fill_(shift)
    now = layer.physical_values()
    assert 0 < now["V_hold"] < now["V_th"] and 0 < now["R_on"] < now["R_off"]


def test_learning_into_divergence_is_refused():
    layer = devsim.Neurons("vo2_rc", learn=["R_s"])
    next(layer.parameters()).data.fill_(-3)
    with pytest.raises(devsim.DevsimError, match="as learned.*diverge"):
        layer(torch.rand(3, 2, 2))


def test_stored_values_load_into_a_layer_built_without_them():
    stored, x = devsim.Neurons("vo2_rc", 3, parameters={"C_m": [1e-6, 2e-6, 6e-6]}), 2 * torch.rand(20, 2, 3)
    (plain := devsim.Neurons("vo2_rc", 3)).load_state_dict(stored.state_dict())
    assert torch.equal(plain(x), stored(x)) and list(plain.state_dict()) == ["circuit.value_C_m"]
    with pytest.raises(RuntimeError, match="value_C_m"):
        devsim.Neurons("vo2_rc", 5).load_state_dict(stored.state_dict())
