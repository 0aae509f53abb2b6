"""The Triton kernels: on the GPU if there is one, else in Triton's interpreter."""

import dataclasses

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import devsim
from devsim.analysis.time_step import with_time_step
from devsim.engine import gpu_source, gpu_tiling
from devsim.engine.spike_statistics import spike_statistics
from devsim.experiment.training.budget import TrainingSizes, chunk_within, scratch_on
from devsim.private_api.torch import tree_leaves
from tests.engine.spike_counts import counts_of
from tests.support import LAYOUTS, TRAINABLE, assert_close, long_but, profile, results, small_network

pytest.importorskip("triton", reason="Triton is not installed")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ON_THEIR_BOUNDS = ("t_hold", "t_pulse", "R_sense", "G_probe", "C_probe")  # or counted in whole steps
needs_gpu = pytest.mark.skipif(DEVICE != "cuda", reason="needs a GPU")


def pair(name, shape=None, dtype=torch.float32, **options):
    device = with_time_step(profile(name))
    if device.substeps > 4:  # the interpreter is slow
        device = device.replace(substeps=4)
    layers = [devsim.Neurons(device, shape, backend=b, **options) for b in ("gpu", "reference")]
    for ours, truth in zip(*(layer.parameters() for layer in layers), strict=True):
        truth.data.copy_(ours.data.normal_(0, 0.1))
    return [layer.to(DEVICE, dtype) for layer in layers]


@pytest.mark.parametrize(
    "name", long_but(["vo2_rc", "switch"], [*TRAINABLE, "adaptive", "switch", "nonlinear"])
)
@pytest.mark.parametrize(
    ("dtype", "shape", "carried", "reset"),
    [(torch.float32, None, False, "surrogate"), (torch.float64, 45, True, "smooth")],
)
def test_gpu_equals_reference_in_spikes_and_all_gradients(name, dtype, shape, carried, reset):
    learn = [each for each in profile(name).parameters if each not in ON_THEIR_BOUNDS]
    fused, reference = pair(name, shape, dtype, learn=learn, reset_grad=reset)
    x = (4 * torch.rand(19, 3, 45, dtype=dtype) - 1).to(DEVICE)
    state = reference.run(x.flip(0))[1] if carried else None
    ours, truth = results(fused, x, state), results(reference, x, state)
    assert torch.equal(ours[0], truth[0]) and truth[0].any()
    tolerance = 1e-9 if dtype == torch.float64 else 2e-4
    assert_close(ours[: -len(learn)], truth[: -len(learn)], tolerance)
    assert_close(*([torch.stack(found[-len(learn) :])] for found in (ours, truth)), 5 * tolerance)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("steps", [1, 8, 17])
def test_any_strides_and_lengths(layout, steps):
    x = LAYOUTS[layout](2 * torch.rand(steps, 3, 100, device=DEVICE))
    assert_close(*(results(layer, x) for layer in pair("vo2_rc")), 1e-5)


def test_a_network_with_a_repeated_input_and_a_rate_read_out():
    fused, reference = (small_network(backend="reference").to(DEVICE) for _ in range(2))
    fused.load_state_dict(reference.state_dict())
    fused[2].backend = fused[4].backend = "gpu"
    x = torch.rand(5, 6, device=DEVICE)
    assert_close(
        *(torch.autograd.grad(net(x).square().sum(), net.parameters()) for net in (fused, reference)), 1e-4
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_input_has_float32_state(dtype):
    x = (2 * torch.rand(12, 2, 40, device=DEVICE)).to(dtype)
    ours, truth = (results(layer, x) for layer in pair("adaptive"))
    assert [tensor.dtype for tensor in ours] == [dtype, torch.float32, torch.float32, dtype]
    assert_close(ours[:3], truth[:3], 1e-6)
    assert_close(ours[3:], truth[3:], 2 * torch.finfo(dtype).eps)


def test_nan_comes_out():
    x = torch.tensor([0.1, torch.nan, 0.1], device=DEVICE).view(3, 1, 1)
    assert pair("switch")[0](x).isnan().flatten().tolist() == [False, True, True]


@pytest.mark.skipif(DEVICE == "cuda", reason="the next test covers it on a GPU")
def test_offsets_past_32_bits():
    # Only the touched pages of this mapping ever exist.
    x = torch.empty(2**31 + 64, dtype=torch.float16).as_strided((3, 1, 16), (2**30 + 8, 16, 1))
    x.copy_(3 * torch.rand(3, 1, 16))
    assert_close(*(results(layer, x) for layer in pair("ideal_lif")), 2e-3)


@needs_gpu
def test_more_than_2_to_the_31_elements():
    if torch.cuda.mem_get_info()[0] < 24 * 2**30:
        pytest.skip("needs 24 GiB of GPU memory")
    x = torch.rand(33, 64, 2**20, device=DEVICE, dtype=torch.float16).requires_grad_()
    fused, reference = pair("ideal_lif")
    spikes, corner = fused(x), x[:, -1:, -99:].detach().requires_grad_()
    truth = reference(corner)
    gradient = torch.autograd.grad(spikes, x, spikes)[0]
    expected = [truth, *torch.autograd.grad(truth, corner, truth)]
    assert_close([spikes[:, -1:, -99:], gradient[:, -1:, -99:]], expected, 2e-3)


@needs_gpu
def test_new_sizes_and_values_do_not_recompile(monkeypatch):
    import triton

    def run(steps, batch, capacitance):
        layer = pair("vo2_rc", parameters={"C_m": capacitance})[0]
        results(layer, torch.rand(steps * batch * 7 + 1, device=DEVICE)[1:].view(steps, batch, 7))

    run(16, 16, 3e-6)
    compiled = []
    monkeypatch.setattr(
        triton.knobs.runtime, "jit_post_compile_hook", lambda **found: compiled.append(found["repr"])
    )
    run(1, 1, 4e-6), run(37, 5, 5e-6)
    assert compiled == []


@needs_gpu
def test_a_cuda_graph_captures_forward_and_backward():
    layer, x = pair("vo2_rc", 64, learn=["V_th"])[0], torch.rand(9, 4, 64, device=DEVICE).requires_grad_()

    def run():
        spikes = layer(x)
        return [spikes.detach(), *torch.autograd.grad(spikes.sum(), [x, *layer.parameters()])]

    torch.cuda.synchronize()
    with torch.cuda.stream(side := torch.cuda.Stream()):
        run()
    side.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        captured = run()
    x.data.mul_(2)
    graph.replay()
    assert_close(captured, run(), 1e-6)


@pytest.mark.skipif(DEVICE == "cuda", reason="gpu-check itself runs there")
@pytest.mark.parametrize(
    ("stage", "sizes"),
    [
        ("speed", [(2, 2, 8)]),
        pytest.param("training", [2, 1], marks=pytest.mark.long),
        ("recurrent", [(3, 2, 8)]),
    ],
)
def test_without_spikingjelly_gpu_check_says_not_measured(stage, sizes, monkeypatch):
    from experiments.benchmarks import gpu_check

    def once(cases, *_):
        return {
            name: (case(), 1.0 if name.startswith("devsim") else 100.0)[1] for name, case in cases.items()
        }

    monkeypatch.setattr(gpu_check, "TILINGS", gpu_check.TILINGS[:1])
    monkeypatch.setattr(gpu_check, "_has_spikingjelly", lambda: False)
    monkeypatch.setattr(gpu_check, "interleaved", once)
    found = getattr(gpu_check, stage)(*sizes, "cpu")
    assert gpu_check.VERDICTS[found["ok"]] == "not measured" and "make peers" in found["note"]
    assert all(row["met"] is (None if "SpikingJelly" in row["name"] else True) for row in found["targets"])
    assert gpu_check._verdict({"missed": (0.5, 1), "unknown": (None, 1)})["ok"] is False


@pytest.mark.parametrize(("name", "steps"), [("switch", 5), ("switch", 7), ("adaptive", 9)])
def test_backward_in_segments_equals_the_reference(name, steps, monkeypatch):
    monkeypatch.setattr(gpu_tiling, "_SCRATCH_PER_STEP", 0)
    device = with_time_step(profile(name)).replace(substeps=4 if name == "switch" else 3)
    layers = [devsim.Neurons(device, backend=b).to(DEVICE) for b in ("gpu", "reference")]
    program = layers[0].circuit.engine.program
    window = gpu_tiling.tiling_for(program, torch.float64).window
    assert 1 < gpu_tiling.segments(program, window, steps)[0] < steps * program.substeps / window
    x = 3 * torch.rand(steps, 2, 9, dtype=torch.float64, device=DEVICE)
    state = layers[1].run(x.flip(0))[1]
    ours, truth = (results(layer, x, state) for layer in layers)
    assert truth[0].any()
    assert_close(ours, truth, 1e-9)


@pytest.mark.parametrize("name", ["vo2_rc", "vo2_alif", "vo2_switch"])
@pytest.mark.parametrize("steps", [1, 8, 32, 1000])
def test_the_budget_counts_what_backward_allocates(name, steps, monkeypatch):
    from devsim.engine import gpu

    circuit, launches = devsim.Neurons(name, learn=["V_th"]).circuit, []
    monkeypatch.setattr(gpu, "_launch", lambda *arguments: launches.append(arguments[3]))
    x = torch.empty(steps, 4, 50, device="meta")
    gpu.backward(circuit.engine.program, x, circuit.coefficients(), None, x, None, True, torch.float32)
    given = dict(zip(gpu_source.POINTERS["backward"], launches[0], strict=True))
    held = 4 * (given["borders"].numel() + given["g_each"].numel())
    on_cpu = TrainingSizes(steps, batch=4, layers=[20, 50], states=1, weights=0)
    on_gpu = dataclasses.replace(on_cpu, scratch=scratch_on(torch.device("cuda"), circuit))
    needed = on_gpu.bytes_needed(steps)
    assert needed - on_cpu.bytes_needed(steps) == pytest.approx(held, abs=4)
    assert steps < 32 or given["borders"].numel() <= 2 * x.numel()
    assert steps == 1 or chunk_within(needed - 1, on_gpu) < chunk_within(needed - 1, on_cpu)


def test_the_counts_of_a_sweep_are_those_of_its_spikes(monkeypatch):
    monkeypatch.setattr("devsim.engine.spike_statistics._LONGEST_WINDOW", 7)
    device, gains, late = profile("vo2_rc"), np.linspace(0.5, 4, 140), 17
    waveform = np.random.default_rng(0).uniform(0, 2, 40)
    found = spike_statistics(device, device.parameters, gains, waveform, device.dt, late)
    spikes, last = devsim.Neurons(device).run(torch.tensor(np.outer(waveform, gains))[:, None])
    counted = np.array([getattr(found, name) for name in gpu_source.COUNTS]).T
    assert counted.tolist() == [counts_of(train, late) for train in spikes[:, 0].T.numpy()]
    assert found.spikes.min() == 0 and found.longest_gap.max() > 3
    np.testing.assert_allclose(found.states["v"], last["v"][0], rtol=1e-12)


def test_a_sweep_holds_nothing_for_each_step():
    class Bytes(TorchDispatchMode):
        total = 0

        def __torch_dispatch__(self, function, types, arguments=(), options=None):
            result = function(*arguments, **(options or {}))
            fresh = isinstance(result, torch.Tensor) and not function.is_view
            self.total += result.nbytes if fresh and result.shape[-1:] == (100,) else 0
            return result

    device, totals = profile("vo2_rc"), []
    for steps in (10, 30):
        with Bytes() as made:
            spike_statistics(device, device.parameters, np.ones(100), np.ones(steps), device.dt, 5)
        totals.append(made.total)
    assert totals[0] == totals[1] > 0


@pytest.mark.parametrize("options", [{"read_noise": 0.02, "stuck_low": 0.1}, {"update": "pulses"}])
def test_a_pass_copies_nothing_from_the_host(options):
    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), options=None):
            result = function(*arguments, **(options or {}))  # reading a value from `meta` raises
            tensors = [each for each in tree_leaves((arguments, result)) if isinstance(each, torch.Tensor)]
            assert all(each.is_meta for each in tensors) and "lift_fresh" not in str(function), function
            return result

    update = options.pop("update", "program")
    cells = profile("reram_synapse").replace(**options)
    layers = [devsim.SynapseLinear(5, 4, cells, update=update), devsim.Neurons("vo2_rc", 4, learn=["C_m"])]
    net, x = torch.nn.Sequential(*layers).to("meta"), torch.empty(3, 2, 5, device="meta")
    with Watch():
        net(x).sum().backward()
    assert all(parameter.grad.is_meta for parameter in net.parameters())
