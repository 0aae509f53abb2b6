"""What a layer or a data set shows of itself is short, and in engineering units."""

import pytest
from torch import nn

import devsim


def test_neurons_show_their_values_and_their_step():
    profile = devsim.load_profile("vo2_bench").replace(dt="0.5 us")
    shown = repr(devsim.Neurons(profile, 2, parameters={"C_m": [1e-9, 3e-9]}))
    assert "R_d=100 kohm, C_m=1 nF to 3 nF" in shown and shown.endswith("dt=500 ns)")


@pytest.mark.parametrize("count", [7, 30])
def test_a_model_of_many_parameters_stays_on_a_line(count):
    values = {"tau": "1 ms"} | {f"p{i}": 1 for i in range(count - 1)}
    model = {
        "input": {"x": "V"},
        "parameters": {name: {"unit": "s" if name == "tau" else "1"} for name in values},
        "states": {"v": {"unit": "V"}},
        "equations": ["dv/dt = (x - v) / tau"],
    }
    shown = repr(devsim.Neurons({"model": model, "parameters": values, "dt": "0.1 ms"}, output="v"))
    assert len(shown) < 120 and ("p5=1," if count == 7 else "p4=1, 24 more values") in shown


def test_synapses_show_their_cells():
    cell = devsim.load_profile("reram_synapse").replace(G_min="2 uS", G_max="0.5 mS", levels=16)
    net = nn.Sequential(devsim.SynapseLinear(3, 4, cell), devsim.SynapseConv2d(1, 2, 3, cell))
    lines = repr(net).splitlines()[1:-1]
    assert len(lines) == 2 and all("reram_synapse, G=2 uS to 500 uS, levels=16" in line for line in lines)


def test_a_task_shows_its_sizes_and_not_its_numbers():
    shown = repr(devsim.data.load("digits"))
    assert "test=Samples(x=[359, 1, 8, 8])" in shown and len(shown) < 200
