"""The fused backends as members of PyTorch."""

import importlib.util
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

import devsim
from tests.support import assert_close, profile, results, small_network

TORCHRUN = (
    "-m",
    "torch.distributed.run",
    "--nproc-per-node=2",
    "--rdzv-backend=c10d",
    "--rdzv-endpoint=127.0.0.1:0",
    "--local-addr=127.0.0.1",
)


@pytest.fixture(params=["cpu", "gpu"])
def fused(request):
    """A backend's name, and the device for its tensors."""
    if request.param == "gpu" and not importlib.util.find_spec("triton"):
        pytest.skip("Triton is not installed")
    return request.param, "cuda" if request.param == "gpu" and torch.cuda.is_available() else "cpu"


@pytest.mark.parametrize("full", [False, True])
def test_opcheck(fused, full):
    backend, device = fused
    circuit = devsim.Neurons(profile("adaptive"), 5 if full else None, learn=["V_th"]).to(device).circuit
    x = torch.rand(4 if full else 1, 2, 5, device=device, requires_grad=True)
    first = torch.rand(2, 2, 5, device=device, requires_grad=True) if full else None
    arguments = (
        x,
        circuit.coefficients().detach().requires_grad_(full),
        first,
        circuit.engine.key,
        backend,
        4,
        full,
    )
    assert set(torch.library.opcheck(torch.ops.devsim.scan.default, arguments).values()) == {"SUCCESS"}


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_picofarads_and_nanoamperes_under_autocast(fused, dtype):
    backend, device = fused
    net = small_network("adaptive", 16, (20, 64, 32), learn=["C_m"], backend="cpu").to(device)
    net[2].backend = net[4].backend = backend
    x, found = torch.rand(16, 20, device=device), []
    for half in (True, False):
        with torch.autocast(device, dtype, enabled=half):
            rates = net(x).float()
        found.append(
            (
                rates.mean(),
                torch.cat([g.flatten() for g in torch.autograd.grad(rates.sum(), net.parameters())]),
            )
        )
    (rate, gradient), (true_rate, true_gradient) = found
    assert (
        abs(rate - true_rate) < 0.03 * true_rate
        and (gradient - true_gradient).norm() < 0.05 * true_gradient.norm()
    )


def test_moving_a_model_keeps_its_physics():
    layer = devsim.Neurons(profile("adaptive"), 3, parameters={"C_m": [1e-11, 2e-11, 3e-11]}, learn=["R_d"])
    x = (2 * torch.rand(30, 2, 3)).half()
    expected, described = layer(x.float()), layer.describe()
    assert torch.equal(layer.half()(x).float(), expected) and layer.describe() == described
    assert next(layer.parameters()).dtype == torch.float16
    assert layer.double().run(x.double())[1]["v"].dtype == torch.float64
    assert all(tensor.is_meta for tensor in (*layer.to("meta").buffers(), *layer.parameters()))
    assert layer.run(x.to("meta"))[1]["v"].is_meta


def test_channels_last_stays_so(fused):
    backend, device = fused
    layer = devsim.Neurons(
        "vo2_rc", (3, 1, 1), parameters={"V_th": [[[0.5]], [[0.7]], [[0.9]]]}, learn=["C_m"], backend=backend
    )
    x = 2 * torch.rand(5, 2, 4, 6, 3, device=device).movedim(-1, 2)
    state = layer.to(device).run(x)[1]
    assert layer(x).stride() == x.stride()
    assert_close(results(layer, x, state), results(layer, x.contiguous(), state), 1e-5)


@pytest.mark.long
@pytest.mark.parametrize(
    ("backend", "compiler"),
    [
        pytest.param("auto", "inductor", marks=pytest.mark.long),
        ("gpu", "aot_eager"),
        ("reference", "aot_eager"),
    ],
)
def test_a_convolutional_network_compiles_whole_and_once(backend, compiler):
    if backend == "gpu" and not importlib.util.find_spec("triton"):
        pytest.skip("Triton is not installed")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    net = nn.Sequential(
        nn.Conv2d(2, 4, 3, padding=1),
        devsim.Repeat(3),
        devsim.Neurons("ideal_lif", backend=backend),
        devsim.PerStep(nn.Conv2d(4, 3, 3)),
        devsim.Neurons("ideal_lif", (3, 1, 1), learn=["V_th"], backend=backend),
        devsim.Rate(),
    ).to(device, torch.float64)
    images = 8 * torch.rand(2, 2, 6, 12, dtype=torch.float64, device=device)
    torch.compiler.reset()
    compiled = torch.compile(net, fullgraph=True, backend=compiler, dynamic=False)
    layouts = [images[..., :6].contiguous(memory_format=torch.channels_last), images[..., ::2]]
    for x in layouts[: 1 if compiler == "inductor" else 2]:  # each costs it a minute in g++
        ours, truth = (
            [out, *torch.autograd.grad(out.square().sum(), net.parameters())] for out in (compiled(x), net(x))
        )
        assert_close(ours, truth, 1e-9)
        assert truth[0].any()
        with torch.compiler.set_stance("fail_on_recompile"):
            compiled(x.mul_(0.9))


def test_per_sample_gradients_with_torch_func():
    layer, x = devsim.Neurons("vo2_rc"), (2 * torch.rand(6, 3, 4)).requires_grad_()
    each = torch.func.vmap(torch.func.grad(lambda sample: layer(sample[:, None]).sum()), 1, 1)(x)
    assert_close([each], torch.autograd.grad(layer(x).sum(), x), 1e-5)


def test_a_second_derivative_is_refused_not_dropped():
    x = torch.rand(6, 3, 4, requires_grad=True)
    [gradient] = torch.autograd.grad(devsim.Neurons("vo2_rc")(x).sum(), x, create_graph=True)
    with pytest.raises(devsim.DevsimError, match="second derivative"):
        gradient.sum().backward()


def test_data_parallel_never_splits_time_silently(recwarn):
    def as_replica(*layers, x):
        """What DataParallel does for each device: copy the modules, and call them on a new thread."""
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(
                nn.Sequential(*(layer._replicate_for_data_parallel() for layer in layers)), x
            ).result()

    as_replica(devsim.Repeat(4), devsim.Neurons("ideal_lif"), x=torch.rand(2, 3))
    assert not recwarn
    as_replica(devsim.Neurons("ideal_lif"), x=torch.rand(4, 2, 3))
    assert "pass dim=1" in str(recwarn.pop(devsim.DevsimWarning).message)


@pytest.mark.long
def test_two_processes_give_the_gradients_of_one(python):
    assert python(*TORCHRUN, "-m", "tests.engine.two_processes").stdout.count("same gradients") == 2


@pytest.mark.long
def test_devsim_run_under_torchrun_gives_the_numbers_of_one_process(python, cli, tmp_path):
    changes = [
        "tasks.count=2",
        "network.hidden=16",
        "training.epochs=1",
        "methods.ewc.strength=[1,9]",
        "seeds=[0,1,2]",
    ]
    arguments = ["run", "--json", "--device=cpu", *(f"--set={change}" for change in changes)]
    group = json.loads(python(*TORCHRUN, "-m", "devsim", *arguments, cwd=tmp_path).stdout)["methods"]
    assert len(list(tmp_path.glob("runs/*/report.html"))) == len(list(tmp_path.glob("runs/*"))) == 1
    alone = json.loads(cli(*arguments)[1])["methods"]
    assert [method["accuracy_matrix"] for method in group.values()] == [
        method["accuracy_matrix"] for method in alone.values()
    ]
