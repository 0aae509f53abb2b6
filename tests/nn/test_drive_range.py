import pickle

import pytest
import torch

import devsim
from devsim import DevsimError, DevsimWarning
from devsim.analysis.time_step import with_time_step

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BACKENDS = ["reference", "cpu", pytest.param("gpu", marks=pytest.mark.long)]
RC = devsim.load_profile(
    {
        "model": "rc_lif",
        "parameters": {"R_d": "90 kohm", "C_m": "1 nF", "R_s": "10 kohm", "V_th": "0.9 V"},
        "dt": "0.5 us",
    }
)
SWITCH = {"R_off": 3e4, "R_on": 1.5e3, "V_th": 2, "V_hold": 0.7}


def results(layer, x, clip=lambda x: x):
    x = x.clone().requires_grad_()
    spikes, state = layer.run(clip(x))
    loss = (spikes * torch.linspace(1, 2, len(x)).to(x)[:, None, None]).sum() + state["v"].sum()
    return spikes, state["v"], *torch.autograd.grad(loss, [x, *layer.parameters()])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("scale", "offset", "ends"), [(2, 1, (-0.5, 2)), (-4, 0, (-1.25, 0))])
def test_it_equals_torch_clamp_in_front_of_the_layer(backend, scale, offset, ends):
    if backend == "gpu":
        pytest.importorskip("triton")
    device = DEVICE if backend == "gpu" else "cpu"
    free = RC.replace(input_scale=scale, input_offset=offset, substeps=2)
    limited = devsim.Neurons(free.replace(drive_range=["0 V", "5 V"]), 7, learn=["C_m"], backend=backend)
    plain = devsim.Neurons(free, 7, learn=["C_m"], backend="reference")
    x = (torch.randn(20, 3, 7, dtype=torch.float64) + 0.75 * scale).to(device)
    x[0, 0, :2], x[1, 0, :2] = torch.tensor(ends), torch.tensor([torch.inf, -torch.inf])
    got, wanted = results(limited.to(device), x), results(plain.to(device), x, lambda x: x.clamp(*ends))
    assert got[0].any() and got[2][0, 0, :2].all() and (got[2] == 0).any()
    torch.testing.assert_close(got, wanted, rtol=1e-6, atol=1e-12)


def test_nan_is_not_clipped_away(backend):
    x = torch.ones(3, 1, 2)
    x[1, 0, 0] = torch.nan
    spikes = devsim.Neurons(RC.replace(drive_range=[0, 5]), backend=backend)(x)
    assert spikes[1:, 0, 0].isnan().all() and spikes[..., 1].isfinite().all()


def test_a_new_range_needs_no_new_kernel():
    keys = [
        devsim.Neurons(RC.replace(drive_range=ends)).circuit.engine.program.key
        for ends in ([0, 5], [-1, 3], None)
    ]
    assert keys[0] == keys[1] != keys[2]


def test_the_accurate_solver_and_feedback_are_clipped_too():
    free = RC.replace(input_scale=1)
    limited, plain = devsim.Neurons(free.replace(drive_range=[0, 3])), devsim.Neurons(free)
    x = 2 + 5 * torch.randn(40, 2, 5)
    with devsim.accurate(torch.nn.ModuleList([limited, plain])):
        assert torch.equal(limited(x), plain(x.clamp(0, 3))) and not torch.equal(limited(x), plain(x))
    looped = devsim.Recurrent(limited.profile, 5)
    torch.nn.init.constant_(looped.feedback.weight, 1e3)
    assert torch.equal(looped(torch.full_like(x, 9)), plain(torch.full_like(x, 3)))


def test_it_is_saved_shown_and_removed(tmp_path):
    profile = RC.replace(drive_range="[-500mV,5V]")
    profile.save(tmp_path / "p.yaml")
    assert profile.drive_range == (-0.5, 5) and profile != RC
    assert devsim.load_profile(tmp_path / "p.yaml") == pickle.loads(pickle.dumps(profile)) == profile
    assert ("drive_range", "-500 mV to 5 V") in [row[:2] for row in profile.rows()]
    assert profile.replace(drive_range=None) == profile.replace(drive_range="none") == RC


def test_a_starter_file_keeps_it(cli):
    RC.replace(drive_range=[0, 5]).save("given.yaml")
    assert cli("new", "profile", "--profile", "given.yaml")[0] == 0
    assert devsim.load_profile("profile.yaml").drive_range == (0, 5)


@pytest.mark.parametrize(
    "given",
    ["5 V", [], [1], [0, 1, 2], [5, 0], [1, 1], ["0 A", "1 A"], [0, None], [0, float("nan")], {"a": 1}],
)
def test_a_wrong_range_is_refused(given):
    with pytest.raises(DevsimError, match="drive_range"):
        RC.replace(drive_range=given)


def test_a_range_in_the_unit_of_another_bench_is_not_dropped_silently():
    bare = devsim.load_profile("ideal_switch").replace(drive_range=[0, "1 mA"])
    with pytest.warns(DevsimWarning, match="nothing is clipped"):
        assert bare.replace(R_s="10 kohm").drive_range is None


def test_the_chosen_scale_spans_the_range():
    assert devsim.Neurons(RC).circuit.drive(3.0) > 5
    circuit = devsim.Neurons(RC.replace(drive_range=["0.5 V", "2 V"])).circuit
    assert circuit.input_offset >= 0.5 and 1.8 < circuit.input_offset + 3 * circuit.input_scale <= 2 + 1e-12
    assert circuit.drive(torch.tensor([-9.0, 9.0])).tolist() == [0.5, 2]


def test_a_range_that_never_fires_is_named():
    weak = RC.replace(drive_range=["0 V", "0.8 V"])  # the divider needs 1 V
    with pytest.raises(DevsimError, match=r"within drive_range, 0 V to 800 mV.*takes 1(\.0+)? V"):
        devsim.Neurons(weak)
    with pytest.warns(DevsimWarning, match="within drive_range"):
        devsim.Neurons(weak.replace(input_scale=1))
    with pytest.raises(DevsimError, match="even at the weakest drive"):
        devsim.Neurons(RC.replace(drive_range=["2 V", "5 V"]))


def test_the_chosen_step_follows_the_fastest_drive_within_the_range():
    switch = devsim.load_profile("vo2_switch").replace(**SWITCH, C_m=2e-9, R_s=1.5e4, dt=None, substeps=1)
    period = 1 / devsim.simulate(switch, "3.3 V", "1 ms").frequency
    assert with_time_step(switch).dt < period / 3
    assert with_time_step(switch.replace(drive_range=[0, 3.3])).dt == pytest.approx(period / 2, rel=0.05)
