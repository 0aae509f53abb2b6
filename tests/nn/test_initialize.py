import copy
import pickle

import pytest
import torch
from torch import nn

import devsim
from tests.support import assert_close, profile

SPREAD = profile("ideal_lif").replace(V_th={"spread": 0.1})


def normed(inputs, outputs, size, stride=1):
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)
    )


class Block(nn.Module):
    """A ResNet's block, which uses its one ReLU twice or, as a bottleneck, three times on two shapes."""

    def __init__(self, inputs, outputs, stride=1, bottleneck=False):
        super().__init__()
        inner = outputs // 2 if bottleneck else outputs
        first = (
            [normed(inputs, inner, 1), normed(inner, inner, 3, stride)]
            if bottleneck
            else [normed(inputs, inner, 3, stride)]
        )
        self.first, self.last, self.relu = (
            nn.ModuleList(first),
            normed(inner, outputs, 3),
            nn.ReLU(inplace=True),
        )
        self.downsample = normed(inputs, outputs, 1, stride) if inputs != outputs else nn.Identity()

    def forward(self, x):
        out = x
        for layer in self.first:
            out = self.relu(layer(out))
        out = self.last(out)
        out += self.downsample(x)
        return self.relu(out)


def resnet(bottleneck=False, widths=(4, 4, 8, 8)):
    blocks = [Block(a, b, b // a, bottleneck) for a, b in zip((4, *widths), widths, strict=False)]
    stem = normed(3, 4, 3), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
    return nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], 3))


def rates(net, x):
    with devsim.Monitor(net) as monitor, torch.no_grad():
        net(x)
    return monitor.to_frame().groupby("layer").spike_rate.mean().to_dict()


@pytest.mark.parametrize(
    ("device", "options", "uses"),
    [
        ("ideal_lif", {}, 9),
        ("vo2_rc", {}, 9),
        (SPREAD, {"bottleneck": True}, 13),
        pytest.param(SPREAD, {"widths": (4, 4, 8, 8, 16, 16, 32, 32)}, 17, marks=pytest.mark.long),
    ],
)
def test_every_use_of_a_resnets_activations_fires_at_the_rate(device, options, uses):
    net, x = devsim.convert(resnet(**options), device), torch.randn(8, 3, 16, 16)
    reached = devsim.initialize(net, x)
    assert rates(net, x) == pytest.approx(reached) and "model.3.relu#2" in reached
    assert list(reached.values()) == pytest.approx([0.1] * uses, abs=0.005)
    assert all(
        m.weight.min() > 0.02 for m in net.modules() if isinstance(m, nn.BatchNorm2d)
    )  # no branch is shut


def test_a_branch_that_starts_at_zero_stays_so(recwarn):
    net, x = devsim.convert(resnet(widths=[4]), "ideal_if"), torch.randn(8, 3, 16, 16)
    nn.init.zeros_(net.model[3].last[1].weight)
    assert devsim.initialize(net, x)["model.3.relu#2"] == pytest.approx(0.1, abs=0.02)
    assert not net.model[3].last[1].weight.any() and not recwarn


def test_a_bypass_that_no_bias_can_offset_is_named():
    block = Block(4, 4)
    block.last = nn.Conv2d(4, 4, 1, bias=False)
    with pytest.warns(devsim.DevsimWarning, match="'model.relu#2' fires at .* bypasses"):
        devsim.initialize(devsim.convert(block, "ideal_lif"), torch.rand(8, 4, 6, 6))


def test_each_use_has_devices_of_its_own_which_are_saved(tmp_path):
    def build():
        return devsim.convert(Block(4, 8, 2, bottleneck=True), SPREAD, learn=["R_d"]).eval()

    net, x = build(), torch.randn(4, 4, 6, 6)
    weights = len(list(net.parameters()))
    devsim.initialize(net, x)
    drawn = [value for key, value in net.state_dict().items() if key.endswith("V_th")]
    assert [value.shape for value in drawn] == [(4, 6, 6), (4, 3, 3), (8, 3, 3)]
    assert len(torch.cat([value.flatten() for value in drawn]).unique()) == sum(map(torch.numel, drawn))
    assert len(list(net.parameters())) == weights
    nn.init.constant_(net.relu.circuit.shift_R_d, -1.0)
    devsim.save_network(net, path := tmp_path / "net.safetensors")
    for other in (devsim.load_network(path, build()), copy.deepcopy(net), pickle.loads(pickle.dumps(net))):
        assert net(x).any() and torch.equal(other(x), net(x))


@pytest.mark.parametrize("chunk", [None, 3])
def test_the_uses_share_what_is_learned_from_the_first_call_on(chunk):
    model, x = Block(4, 4).eval().double(), 3 * torch.rand(4, 4, 5, 5, dtype=torch.float64)
    net = devsim.convert(model, SPREAD, chunk=chunk, learn=["R_d"], backend="reference").double()
    found = [out := net(x), *torch.autograd.grad(out.sum(), net.relu.circuit.shift_R_d)]
    first, second = (
        devsim.Neurons(
            "ideal_lif", (4, 5, 5), parameters={"V_th": each.value_V_th}, learn=["R_d"], backend="reference"
        ).double()
        for each in net.relu.children()
    )
    inner = first(model.first[0](x).expand(8, *x.shape))
    truth = second(devsim.PerStep(model.last)(inner) + x).mean(0)
    slopes = torch.autograd.grad(truth.sum(), [*first.parameters(), *second.parameters()])
    assert all(slope.any() for slope in slopes)
    assert_close(found, [truth, sum(slopes).sum()], 1e-9)


def clipped(top):
    device = profile("ideal_lif").replace(drive_range=["0 A", top])
    return nn.Sequential(nn.Linear(20, 50), devsim.Repeat(32), devsim.Neurons(device)), torch.randn(16, 20)


def test_a_clipped_drive_reaches_the_rate(recwarn):
    net, x = clipped("0.4 mA")
    assert devsim.initialize(net, x)["2"] == pytest.approx(0.1, abs=0.002) and not recwarn
    assert net(x).mean().item() == pytest.approx(0.1, abs=0.002) and net[0](x).max() > 0.4


def test_a_rate_that_the_range_forbids_is_named_and_the_layer_can_still_learn():
    net, x = clipped("0.2 mA")  # 0.2 mA fires every 7th step, and half of the inputs are negative
    with pytest.warns(
        devsim.DevsimWarning, match=r"cannot fire at 0.1 within .* 0 A to 200 .A: the most is 0.0[56]"
    ):
        assert devsim.initialize(net, x)["2"] == pytest.approx(4 / 32 / 4, abs=0.003)
    assert ((net[0](x) > 0) & (net[0](x) < 0.2)).float().mean() > 0.2


@pytest.mark.parametrize("size", [1e-12, 1e6])
def test_input_of_any_size_is_brought_to_the_rate(size):
    net = nn.Sequential(nn.Linear(20, 50, bias=False), devsim.Repeat(32), devsim.Neurons("ideal_lif"))
    assert devsim.initialize(net, size * torch.randn(16, 20))["2"] == pytest.approx(0.1, abs=0.002)


def test_an_analogue_layer_is_left_alone_and_the_next_one_fires(recwarn):
    traces = devsim.Neurons("cuba_lif", output="I", backend="reference")  # of nanoamperes
    net = nn.Sequential(nn.Linear(5, 8), traces, nn.Linear(8, 30, bias=False), devsim.Neurons("ideal_lif"))
    before = net[0].weight.clone()
    assert devsim.initialize(net, torch.randn(20, 8, 5)) == pytest.approx({"3": 0.1}, abs=0.002)
    assert torch.equal(net[0].weight, before) and not recwarn
