"""SpikeLinear against torch's dense product."""

import contextlib
import functools
import platform

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

import devsim
from devsim.compiler.llvm import jit
from devsim.engine import sparse
from devsim.learn.fisher import fisher_diagonal
from devsim.learn.saved_tensors import SavedBytes
from devsim.nn import spike_product
from tests.support import assert_close

WIDTHS = st.integers(1, 70) | st.sampled_from([128, 143, 145, 240, 241, 300, 513])
SHARES = st.sampled_from([0.0, 0.02, 0.1, 0.5, 1.0])
DTYPES = st.sampled_from(sparse.DTYPES)


@contextlib.contextmanager
def watched(forced=False, threads=None):
    """Yield the names of the sparse products that run. `forced` takes them whatever they cost."""
    ran, before = [], torch.get_num_threads()
    with pytest.MonkeyPatch.context() as patch:
        for name in ("linear", "weight_gradient"):
            real = getattr(sparse, name)
            patch.setattr(sparse, name, lambda *given, f=real: ran.append(f.__name__) or f(*given))
        if forced:
            patch.setattr(spike_product, "break_even", lambda *_: 2.0)
            patch.setattr(sparse, "_WORK_PER_THREAD", 1)
        torch.set_num_threads(threads or before)
        try:
            yield ran
        finally:
            torch.set_num_threads(before)


def twins(inputs, outputs, dtype=torch.float32, bias=True):
    ours, twin = (kind(inputs, outputs, bias, dtype=dtype) for kind in (devsim.SpikeLinear, nn.Linear))
    ours.load_state_dict(twin.state_dict())
    return ours, twin


def spikes_of(*shape, share=0.1, dtype=torch.float32):
    return (torch.rand(shape, generator=torch.Generator().manual_seed(1)) < share).to(dtype)


def outcome(layer, x, mix=None):
    x = x.detach().requires_grad_()
    y = layer(x)
    mix = torch.randn(y.shape, generator=torch.Generator().manual_seed(0)).to(y) if mix is None else mix
    wanted = [x, *(p for p in layer.parameters() if p.requires_grad)]
    return [y.detach().clone(), *torch.autograd.grad(y.mul_(1), wanted, mix)]


def assert_same(found, expected):
    for a, b in zip(found, expected, strict=True):
        scale = float(b.detach().nan_to_num(0, 0, 0).abs().max()) if b.numel() else 0
        torch.testing.assert_close(
            a, b, rtol=0, atol=50 * torch.finfo(b.dtype).eps * (1 + scale), equal_nan=True
        )


@settings(max_examples=50)
@given(
    st.sampled_from([(), (1,), (3, 5), (67,), (2, 3, 50), (1100,)]),
    WIDTHS,
    WIDTHS,
    SHARES,
    DTYPES,
    st.booleans(),
)
def test_it_equals_the_dense_product_at_any_width(batch, inputs, outputs, share, dtype, bias):
    ours, twin = twins(inputs, outputs, dtype, bias)
    x = spikes_of(*batch, inputs, share=share, dtype=dtype)
    with watched(forced=True) as ran:
        found = outcome(ours, x)
        with torch.no_grad():
            assert torch.equal(ours(x), found[0])
    assert ran == ["linear", "weight_gradient", "linear"]
    assert_same(found, outcome(twin, x))


@settings(max_examples=15)
@given(st.integers(1, 1300), WIDTHS, WIDTHS, SHARES, DTYPES)
def test_no_bit_depends_on_the_threads(rows, inputs, outputs, share, dtype):
    layer, x, found = twins(inputs, outputs, dtype)[0], spikes_of(rows, inputs, share=share, dtype=dtype), []
    for threads in (1, 2, 3):
        with watched(forced=True, threads=threads):
            y, _, g_weight, g_bias = outcome(layer, x)  # the input's gradient is torch's
        found.append([y, g_weight, g_bias])
    assert all(torch.equal(a, b) for other in found[1:] for a, b in zip(found[0], other, strict=True))


@pytest.mark.long
@pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="names x86 processors")
@pytest.mark.parametrize("processor", ["x86-64-v3", "x86-64"], ids=["AVX2", "SSE2"])
@pytest.mark.parametrize("dtype", sparse.DTYPES)
def test_narrower_processors_give_the_same_bits(processor, dtype, monkeypatch):
    if processor == "x86-64-v3" and "+avx2" not in jit._processor()[1]:
        pytest.skip("needs AVX2")
    sizes = [(1, 1), (17, 10), (131, 75), (300, 97), (64, 129)]
    cases = [(twins(k, n, dtype)[0], spikes_of(210, k, share=0.2, dtype=dtype)) for k, n in sizes]
    with watched(forced=True):
        expected = [outcome(*case) for case in cases]
        monkeypatch.setattr(jit, "_processor", lambda: (processor, ""))
        monkeypatch.setattr(sparse, "_kernels", functools.cache(sparse._kernels.__wrapped__))
        for case, wanted in zip(cases, expected, strict=True):
            assert all(map(torch.equal, outcome(*case), wanted))


@pytest.mark.parametrize(
    ("rows", "share", "products"), [(1024, 0.05, 2), (1024, 0.6, 0), (2, 0.05, 0), (0, 0.05, 0)]
)
def test_the_share_of_spikes_and_the_size_choose_the_product(rows, share, products):
    (ours, twin), x = twins(256, 256), spikes_of(rows, 256, share=share)
    with watched() as ran:
        assert_same(outcome(ours, x), outcome(twin, x))
        assert len(ran) == products
        with torch.inference_mode():
            assert_same([ours(x)], [twin(x)])
        assert len(ran) == products * 1.5


@given(
    st.integers(0, 300 * 257 - 1), st.sampled_from([0.5, 2, -1, 1e-42, torch.nan, torch.inf]), st.booleans()
)
def test_one_value_that_is_no_spike_is_found_anywhere(place, value, grad):
    (ours, twin), x = twins(257, 20), spikes_of(300, 257)
    x.view(-1)[[place, -1][place % 5 == 0]] = value
    with watched(forced=True, threads=2) as ran, torch.set_grad_enabled(grad):
        assert_same(*(outcome(layer, x) if grad else [layer(x)] for layer in (ours, twin)))
    assert not ran


@given(st.integers(0, 69), st.integers(0, 149), st.sampled_from([torch.nan, torch.inf, -torch.inf]))
def test_a_weight_or_gradient_that_is_not_finite_shows_where_nothing_fired(output, place, value):
    (ours, twin), x, mix = twins(150, 70), spikes_of(150, 150), torch.ones(150, 70)
    x[place], x[:, place], mix[place, output] = 0, 0, value
    for layer in (ours, twin):
        layer.weight.data[output, place] = value
    with watched(forced=True):
        found = outcome(ours, x, mix)
    assert found[0][:, output].isnan().all() and found[2][output].isnan().all()
    assert_same(found, outcome(twin, x, mix))


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize(
    "lay_out",
    [lambda x: x.transpose(0, 2), lambda x: x[::2, 1:], lambda x: x[0].expand(3, 21, 21), lambda x: x[1:]],
)
def test_tensors_may_lie_anyhow_in_memory(lay_out, binary):
    (ours, twin), x = twins(21, 19), lay_out(spikes_of(21, 21, 21) * (1 if binary else 0.7))
    ours.weight.data, ours.bias.data = (
        twin.weight.data.T.contiguous().T,
        twin.bias.data.repeat_interleave(2)[::2],
    )
    mix = torch.randn(19).expand(*x.shape[:-1], 19)
    with watched(forced=True) as ran:
        assert_same(outcome(ours, x, mix), outcome(twin, x, mix))
    assert bool(ran) == binary


def test_only_bits_are_saved_and_none_for_a_frozen_weight():
    (ours, twin), x = twins(37, 9), spikes_of(800, 37)
    for frozen, bits in ((False, x.numel() / 8), (True, 0)):
        for layer in (ours, twin):
            layer.weight.requires_grad_(not frozen)
        with watched(forced=True):
            with (saved := SavedBytes()):
                ours(x)
            with torch.autograd.graph.saved_tensors_hooks(torch.clone, torch.clone):
                assert_same(outcome(ours, x), outcome(twin, x))
        assert saved.total - ours.weight.nbytes == pytest.approx(bits, abs=4)


@given(WIDTHS, WIDTHS, st.sampled_from([torch.float32, torch.bfloat16]), st.booleans())
def test_autocast_gives_what_it_gives_for_torch(inputs, outputs, dtype, backward_inside):
    x, found = spikes_of(40, inputs, dtype=dtype), []
    for layer in twins(inputs, outputs):
        layer.forward = torch.autocast("cpu")(layer.forward)
        with watched(forced=True), torch.autocast("cpu", enabled=backward_inside):
            found.append(outcome(layer, x))
    assert [each.dtype for each in found[0]] == [each.dtype for each in found[1]]
    assert_close(*found, 0.02)


@given(WIDTHS, WIDTHS)
def test_second_derivatives_are_those_of_torch(inputs, outputs):
    found = []
    for layer in twins(inputs, outputs, torch.float64):
        leaves = [spikes_of(2, 9, inputs, dtype=torch.float64).requires_grad_(), *layer.parameters()]
        with watched(forced=True):
            first = torch.autograd.grad(layer(leaves[0]).sin().sum(), leaves, create_graph=True)
            found.append([*first, *torch.autograd.grad(sum(g.square().sum() for g in first), leaves)])
    assert_close(*found, 1e-11)


@pytest.mark.long
def test_transforms_and_tracers_see_a_plain_product():
    (ours, twin), x, directions = twins(30, 20), spikes_of(8, 30), torch.randn(3, 8, 20)

    def forward_mode(layer):
        with forward_ad.dual_level(), torch.no_grad():
            return forward_ad.unpack_dual(layer(forward_ad.make_dual(x, x + 1))).tangent

    for use in (
        forward_mode,
        lambda layer: torch.func.vmap(torch.func.grad(lambda row: layer(row).square().sum()))(x),
        lambda layer: torch.autograd.grad(layer(x), layer.weight, directions, is_grads_batched=True)[0],
        lambda layer: torch.compile(layer, backend="aot_eager", fullgraph=True)(x),
        lambda layer: layer(x.to_sparse()),
    ):
        with watched(forced=True):
            assert_same([use(ours)], [use(twin)])


@pytest.mark.parametrize("x", [spikes_of(8, 15), spikes_of(8, 30).double(), spikes_of(8, 30).bool()])
@pytest.mark.parametrize("grad", [True, False])
def test_wrong_input_gets_the_error_of_torch(x, grad):
    with (
        watched(forced=True),
        torch.set_grad_enabled(grad),
        pytest.raises(RuntimeError, match="mat1 and mat2"),
    ):
        twins(30, 20)[0](x)


def network(linear):
    torch.manual_seed(0)
    layers = [nn.Linear(6, 33), devsim.Repeat(12), devsim.Neurons("ideal_lif"), linear(33, 21)]
    net = nn.Sequential(*layers, devsim.Neurons("ideal_lif"), linear(21, 3), devsim.Rate()).double()
    for parameter in net.parameters():
        parameter.data *= 6
    return net


def test_chunks_synapses_and_converted_networks_use_it():
    x, ours, plain = torch.rand(5, 6).double(), network(devsim.SpikeLinear), network(nn.Linear)
    chunked = nn.Sequential(*ours[:2], devsim.Chunked(*ours[2:6], chunk=5), ours[6])
    with watched(forced=True) as ran:
        assert_close(outcome(chunked, x), outcome(plain, x), 1e-11)
    assert ran.count("weight_gradient") == 2 * 3

    model = nn.Sequential(plain[0], nn.ReLU(), plain[3])
    with watched(forced=True) as ran:
        found = outcome(devsim.convert(model, "ideal_lif", steps=12), x)
    assert ran == ["linear", "weight_gradient"] and type(model[2]) is nn.Linear
    assert_close(found, outcome(nn.Sequential(*plain[:4], devsim.Rate()), x), 1e-11)

    cells, x = devsim.SynapseLinear(33, 21).eval(), spikes_of(40, 33)
    cells.cells.defects["read_noise"] = 0
    with watched(forced=True) as ran:
        assert_same([cells(x)], [x @ cells.effective_weight().T + cells.bias])
    assert ran == ["linear"]


def test_the_fisher_is_that_of_a_loop_over_samples():
    x, y = torch.rand(5, 6).double(), torch.tensor([0, 1, 2, 0, 1])
    ours, plain = network(devsim.SpikeLinear), network(nn.Linear)
    with watched(forced=True) as ran:
        found = fisher_diagonal(ours, [(x, y)], "data", ours, None)
    losses = nn.functional.cross_entropy(plain(x), y, reduction="none")
    each = [torch.autograd.grad(loss, [*plain.parameters()], retain_graph=True) for loss in losses]
    assert_close(found.values(), [torch.stack(g).square().mean(0) for g in zip(*each, strict=True)], 1e-10)
    assert "weight_gradient" in ran


@pytest.mark.parametrize("update", ["program", "pulses"])
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("noise", [{}, {"read_noise": 0.1}, {"program_noise": 0.1}])
def test_a_weight_is_steady_if_and_only_if_calls_repeat(update, training, noise):
    layer, x = devsim.SynapseLinear(9, 7, bias=False, update=update).train(training), torch.eye(9)
    layer.cells.defects.update({"read_noise": 0, "program_noise": 0} | noise)
    weight = layer.steady_weight()
    assert (weight is not None) == torch.equal(layer(x), layer(x))
    assert weight is None or torch.equal(weight.T, layer(x))


def test_a_checkpoint_may_recompute_other_spikes():
    (ours, twin), passes = twins(200, 30), [spikes_of(300, 200, share=share) for share in (0.9, 0.01)]
    with watched(forced=True):
        y = checkpoint(lambda: ours(passes[-1]), use_reentrant=False)
        passes.pop()
        y.sum().backward()
    twin(passes[0]).sum().backward()
    assert_same([ours.weight.grad], [twin.weight.grad])
