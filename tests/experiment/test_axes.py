import pytest

import devsim
from devsim.experiment.document import load_document
from devsim.experiment.training.axes import experiment_at, read_axes


def axes(*varied):
    document = load_document("permuted_digits", ["profile=ideal_lif", *(f"vary.{text}" for text in varied)])
    return document, read_axes(document)


@pytest.mark.parametrize(
    ("varied", "unit", "values"),
    [
        ("R_d=1k:2k:2", "ohm", [1e3, 2e3]),
        ("R_d=1k,4k7", "ohm", [1e3, 4.7e3]),
        ("parameters.V_th=500m:1:2", "V", [0.5, 1]),
        ("dt=1u:100u:3:log", "s", [1e-6, 1e-5, 1e-4]),
        ("spread=0%,10%", "%", [0, 0.1]),
        ("spread=0,10%", "%", [0, 0.1]),
        ("training.learning_rate=1m:3m:3", "", [1e-3, 2e-3, 3e-3]),
        ("network.steps=4:16:3:log", "", [4, 8, 16]),
        ("profile=vo2_rc,ideal_lif", None, ["vo2_rc", "ideal_lif"]),
        ("training.defect_aware=false,true", None, ["false", "true"]),
    ],
)
def test_values_are_read_in_the_unit_of_their_key(varied, unit, values):
    (axis,) = axes(varied)[1].values()
    assert axis.column() == (unit, values)


def test_a_value_reaches_the_profile_that_is_varied_with_it():
    document, found = axes("profile=vo2_rc,", "R_s=1500m:2500m:2")
    point = {"profile": found["profile"].values[0], "R_s": found["R_s"].values[1]}
    assert experiment_at(document, point).hardware.neurons.parameters["R_s"] == 2.5


def test_ranges_are_stated_as_stored_runs_state_them():
    found = axes("C_m=2uF:3uF:2", "V_th=1:2:2", "spread=0%:10%:2")[1]
    stated = [[value.value for value in axis.values] for axis in found.values()]
    assert stated == [["2e-06 F", "3e-06 F"], ["1", "2"], ["0", "0.1"]]


@pytest.mark.parametrize(
    ("varied", "message"),
    [
        ("V_th=1,5V", "a unit on every value"),
        ("spread=2,5%", "a unit on every value"),
        ("V_th=1V:2A:2", "that is a current"),
        ("V_th=1V:2V", "FROM:TO:COUNT"),
        ("V_th=[]", "FROM:TO:COUNT"),
        ("Rd=1k:2k:2", "Did you mean 'R_d'"),
        ("V_th=1:2:20000", "20,000 trainings"),
    ],
)
def test_bad_values_are_refused(varied, message):
    with pytest.raises(devsim.DevsimError, match=message):
        axes(varied)
