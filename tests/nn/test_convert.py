import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import pytest
import torch
from torch import nn

import devsim
from tests.support import assert_close


class Conv(nn.Module):
    shared = nn.SiLU(inplace=True)

    def __init__(self, inputs, outputs, size=1, stride=1):
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
        self.norm, self.act = nn.BatchNorm2d(outputs), self.shared

    def forward(self, x):
        return self.act(self.norm(self.conv(x)))


class Detector(nn.Module):
    """A slicing stem, a cross-stage block, a pooling pyramid and several outputs, with no thought of time."""

    stride = 4

    def __init__(self):
        super().__init__()
        self.stem, self.left, self.right, self.inner = Conv(4, 8, 3), Conv(8, 4), Conv(8, 4), Conv(4, 4, 3)
        self.down, self.pyramid = Conv(8, 8, 3, 2), Conv(24, 16)
        self.boxes, self.classes = nn.Conv2d(16, 2, 1), nn.Linear(16, 2)

    def forward(self, x, gain=1.0):
        x = self.stem(
            torch.cat([x[..., ::2, ::2], x[..., 1::2, ::2], x[..., ::2, 1::2], x[..., 1::2, 1::2]], 1)
        )
        left = self.left(x)
        x = self.down(torch.cat((left + self.inner(left), self.right(x)), dim=1))
        x = self.pyramid(torch.cat([x, *(nn.functional.max_pool2d(x, k, 1, k // 2) for k in (3, 5))], 1))
        return {"boxes": self.boxes(x) * gain, "more": (self.classes(x.mean((2, 3))), torch.ones(3), None)}


def squares(count):
    """Synthetic images of one bright or dark square, with its class and a map of where it is."""
    kind, place = torch.randint(2, (count,)), torch.randint(16, (count,))
    cells = nn.functional.one_hot(place, 16).view(-1, 1, 4, 4) * (2.0 * kind - 1).view(-1, 1, 1, 1)
    return nn.functional.interpolate(cells, scale_factor=4) + 0.1 * torch.randn(count, 1, 16, 16), kind, place


def test_a_detector_converts_and_trains():
    net = devsim.convert(Detector(), "vo2_rc", steps=4)
    devsim.initialize(net, squares(32)[0], rate=0.2)
    optimizer = torch.optim.Adam(net.parameters(), 2e-2)
    for _ in range(100):
        x, kind, place = squares(32)
        output = net(x)
        guesses = (output["more"][0], output["boxes"][:, 0].flatten(1))
        optimizer.zero_grad()
        sum(map(nn.functional.cross_entropy, guesses, (kind, place))).backward()
        optimizer.step()
    x, kind, place = squares(200)
    output = net.eval()(x)
    assert (output["more"][0].argmax(1) == kind).float().mean() > 0.9
    assert (output["boxes"][:, 0].flatten(1).argmax(1) == place).float().mean() > 0.9


def test_shapes_keys_and_copies(recwarn):
    original, x = Detector().eval(), 20 * squares(3)[0]
    net = devsim.convert(Detector().eval(), "ideal_lif", steps=5)
    assert list(net.state_dict()) == list(original.state_dict()) and net.stride == 4
    net.load_state_dict(original.state_dict())
    assert torch.equal(net.stem.conv.weight, original.stem.conv.weight) and isinstance(
        original.stem.act, nn.SiLU
    )
    output = net(x, gain=2.0)
    assert output["boxes"].shape == original(x)["boxes"].shape and output["more"][1].tolist() == [1, 1, 1]
    for other in (copy.deepcopy(net), pickle.loads(pickle.dumps(net)), nn.DataParallel(net)):
        assert_close([other(x, gain=2.0)["boxes"]], [output["boxes"]], 1e-6)
    assert_close([net(x[1:2], gain=2.0)["boxes"]], [output["boxes"][1:2]], 1e-5)
    with torch.autocast("cpu"):
        net(x)["boxes"].sum().backward()
    assert net.stem.conv.weight.grad.isfinite().all() and net.stem.conv.weight.grad.any()
    assert not [w for w in recwarn if w.category is devsim.DevsimWarning]


class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.act = nn.Linear(4, 5), nn.Linear(5, 5), nn.ReLU(inplace=True)

    def forward(self, x):
        x = self.first(x)
        self.act(x)  # for its effect alone
        return self.act(self.second(x) * 4)


@pytest.mark.parametrize("chunk", [None, 3])
def test_it_equals_the_network_written_with_time(chunk):
    net, x = devsim.convert(Plain(), "ideal_lif", 10, chunk=chunk).double(), 3 * torch.rand(6, 4).double()
    neurons = devsim.Neurons("ideal_lif")
    truth = neurons(net.second(neurons(net.first(x).expand(10, -1, -1))) * 4).mean(0)
    assert truth.any()
    assert_close(
        *([out, *torch.autograd.grad(out.sum(), net.parameters())] for out in (net(x), truth)), 1e-10
    )


@pytest.mark.parametrize("chunk", [None, 2])
def test_data_parallel_replicas_run_side_by_side(chunk, monkeypatch, recwarn):
    replicate = import_module("torch.nn.parallel.replicate")
    # DataParallel's own replication, with the copy to other devices replaced by a copy on this one.
    monkeypatch.setattr(replicate, "_get_device_index", lambda device, *_: device)
    monkeypatch.setattr(
        replicate,
        "_broadcast_coalesced_reshape",
        lambda tensors, devices, *_, **__: [[t.clone() for t in tensors] for _ in devices],
    )
    net, x = (
        devsim.convert(Plain(), "ideal_lif", 6, chunk=chunk, learn=["V_th"]).double(),
        3 * torch.rand(6, 4).double(),
    )
    with ThreadPoolExecutor(2) as threads:
        parts = torch.cat(
            list(threads.map(lambda copy, part: copy(part), replicate.replicate(net, [0, 1]), x.chunk(2)))
        )
    assert_close(
        *([out, *torch.autograd.grad(out.sum(), net.parameters())] for out in (parts, net(x))), 1e-10
    )
    assert not recwarn


def test_chunks_give_the_same_nest_of_outputs_and_gradients():
    model, x, found = Detector().eval().double(), 20 * squares(2)[0].double(), []
    for chunk in (None, 2):
        net = devsim.convert(model, "ideal_lif", 5, chunk=chunk)
        output = net(x)
        loss = output["boxes"].square().sum() + output["more"][0].sum()
        found.append([output["boxes"], *output["more"][:2], *torch.autograd.grad(loss, net.parameters())])
    assert_close(*found, 1e-9)


def test_it_says_what_it_could_not_replace():
    class Half(Plain):
        def forward(self, x):
            return nn.functional.gelu(super().forward(x)).relu()

    with pytest.warns(devsim.DevsimWarning, match="Half calls gelu, relu as a function"):
        devsim.convert(Half(), "ideal_lif")(torch.rand(2, 4))
    with pytest.raises(devsim.DevsimError, match="nothing in it would spike"):
        devsim.convert(nn.Linear(2, 2), "ideal_lif")


def test_the_originals_state_dict_loads_when_activations_have_or_gain_weights():
    model = nn.Sequential(nn.Linear(2, 3), nn.PReLU())
    net = devsim.convert(model, "ideal_lif", learn=["V_th"])
    assert net.load_state_dict(model.state_dict()).missing_keys == []
    outer = nn.Sequential(net)
    outer.load_state_dict({key: value + 1 for key, value in outer.state_dict().items()})
    assert net.model[1].describe()["V_th"] == "5.437 V"


@pytest.mark.parametrize("chunk", [None, 3])
def test_anchors_are_not_taken_for_a_batch_and_a_flattened_batch_is(chunk):
    class Anchored(nn.Module):
        def __init__(self):
            super().__init__()
            self.act = nn.ReLU()
            self.register_buffer("strides", torch.arange(8.0))

        def forward(self, x):
            return self.act(x), self.act(x).reshape(-1, 1), torch.arange(48.0), self.strides

    rates, flat, anchors, strides = devsim.convert(Anchored(), "ideal_lif", 4, chunk=chunk)(torch.rand(2, 6))
    assert torch.equal(flat, rates.view(12, 1)) and rates.any()
    assert anchors.tolist() == list(range(48)) and strides.tolist() == list(range(8))


def test_a_transformers_inference_path_keeps_its_neurons():
    layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True, activation=nn.ReLU())
    net, x = devsim.convert(layer.eval(), "ideal_lif"), torch.rand(2, 3, 4)
    expected = net(x)
    with torch.no_grad():
        assert_close([net(x)], [expected], 1e-4)


class Own(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.beta = function, nn.Parameter(torch.tensor(1.3))

    def forward(self, x):
        return self.function(x, self.beta)


ACTIVATING = {
    "SiLU": lambda x, _: x * torch.sigmoid(x),
    "SiLU in place": lambda x, _: x.mul_(torch.sigmoid(x)),
    "Swish": lambda x, beta: x * torch.sigmoid(beta * x),
    "Mish": lambda x, _: x * nn.functional.softplus(x).tanh(),
    "Hardswish": lambda x, _: x * nn.functional.hardtanh(x + 3, 0, 6) / 6,
    "squared ReLU": lambda x, _: x.relu() ** 2,
    "tanh": lambda x, _: 2 * torch.sigmoid(2 * x) - 1,
}
OTHERS = {
    "gate": lambda x, _: nn.functional.relu6(x + 3) / 6,
    "scale": lambda x, beta: beta * x,
    "exp": lambda x, _: x.exp(),
    "norm": lambda x, _: x.relu() / x.abs().mean(),
    "softmax": lambda x, _: x.softmax(1),
    "fixed shape": lambda x, _: x.view(-1, 5),
}


@pytest.mark.parametrize("name", ACTIVATING)
def test_an_activation_of_ones_own_class_is_replaced(name):
    model, x = nn.Sequential(nn.Linear(4, 5), Own(ACTIVATING[name])), torch.rand(6, 4)
    net = devsim.convert(model, "ideal_lif")
    net.load_state_dict(model.state_dict())
    assert torch.equal(net(x), devsim.Neurons("ideal_lif")(model[0](x).expand(8, -1, -1)).mean(0))
    assert net.model[1].inplace == ("in place" in name)


@pytest.mark.parametrize("name", OTHERS)
def test_other_modules_of_ones_own_stay(name):
    model = nn.Sequential(nn.Linear(4, 5), Own(OTHERS[name]))
    with pytest.raises(devsim.DevsimError, match="nothing in it would spike"):
        devsim.convert(model, "ideal_lif")
    assert isinstance(devsim.convert(model, "ideal_lif", activations=[Own]).model[1], devsim.Neurons)


def test_listed_activations_bring_only_their_equals():
    model = nn.Sequential(Own(ACTIVATING["SiLU"]), Own(ACTIVATING["Mish"]), nn.ReLU())
    net = devsim.convert(model, "ideal_lif", activations=[nn.SiLU])
    assert [isinstance(layer, devsim.Neurons) for layer in net.model] == [True, False, False]
