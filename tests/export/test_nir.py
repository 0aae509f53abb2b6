"""Exported graphs are written, read back, and run by NIR's equations as its documentation states them."""

import json
from collections import defaultdict

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import devsim
from devsim.export.checkpoint import write_network
from devsim.nn.standardize import Standardize
from devsim.nn.time import TimeFirst
from tests.support import edited, long_but, profile

nir = pytest.importorskip("nir")
pytestmark = pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")
PEER_STEP = 1e-4


def stored(graph, folder):
    nir.write(folder / "graph.nir", graph)
    return nir.read(folder / "graph.nir")


def advance(node, x, state, dt, newest):
    """One forward Euler step of one node, on a batch."""
    kind, functional = type(node).__name__, nn.functional
    if kind in ("Affine", "Linear"):
        return x @ node.weight.T + getattr(node, "bias", 0)
    if kind == "Conv2d":
        geometry = [g if isinstance(g, str) else tuple(g) for g in (node.stride, node.padding, node.dilation)]
        return functional.conv2d(
            *map(torch.tensor, (x, node.weight, node.bias)), *geometry, node.groups
        ).numpy()
    if kind == "AvgPool2d":
        geometry = map(tuple, (node.kernel_size, node.stride, node.padding))
        return functional.avg_pool2d(torch.tensor(x), *geometry).numpy()
    if kind in ("Flatten", "Scale", "Output"):
        return x.reshape(len(x), -1) if kind == "Flatten" else x * getattr(node, "scale", 1)
    if kind.startswith("Cuba"):
        last = state["I"] + 0 * x
        state["I"] = last + dt / node.tau_syn * (node.w_in * x - last)
        x = state["I"] if newest else last
    v, tau = state["v"], getattr(node, "tau", getattr(node, "tau_mem", None))
    state["v"] = v = v + (dt * node.r * x if tau is None else dt / tau * (node.v_leak - v + node.r * x))
    if not kind.endswith("F"):
        return v
    state["v"] = np.where(v > node.v_threshold, node.v_reset, v)
    return 1.0 * (v > node.v_threshold)


def run(graph, x, dt=PEER_STEP, newest=True):
    """[T, B, ...] to the output. With `newest`, a membrane sees the synaptic current of its own step."""
    order = ["input"]
    for name in order:
        order += sorted(to for source, to in graph.edges if source == name and to not in order)
    values, states, outputs = defaultdict(float), defaultdict(lambda: defaultdict(float)), []
    for values["input"] in x.numpy():
        for name in order[1:]:
            total = sum(values[source] for source, to in graph.edges if to == name)
            values[name] = advance(graph.nodes[name], total, states[name], dt, newest)
        outputs.append(values["output"])
    return np.stack(outputs)


def own_cuba(integrator="exponential", **changes):
    """A current-based neuron in other words than the built-in one, which fires downwards."""
    model = {
        "input": {"u": "V"},
        "parameters": {"g": {"unit": "S"}, "c": {"unit": "F"}, "l": {"unit": "H"}, "e": {"unit": "V"}},
        "states": {"j": {"unit": "A"}, "q": {"unit": "C"}, "charge": {"unit": "C"}},
        "equations": ["y = q / c", "dj/dt = (u - j / g) / l", "dq/dt = -j - g * y", "dcharge/dt = abs(j)"],
        "events": {"spike": {"when": "y < e", "then": ["q = 0"]}},
    } | changes
    values = {"g": "1 mS", "c": "8 nF", "l": "3 mH", "e": "-0.2 V"}
    settings = {"dt": "1 us", "input_scale": "1 V", "input_offset": "0.1 V", "integrator": integrator}
    return devsim.load_profile({"model": model, "parameters": values, **settings})


CUBA = profile("cuba_lif").replace(substeps=1)
NEURONS = {
    "vo2_rc": profile("vo2_rc"),
    "ideal_if with a bias": profile("ideal_if").replace(input_offset="20 uA"),
    "ideal_lif": profile("ideal_lif"),
    "offset, reset and spread": profile("ideal_lif").replace(
        V_reset=0.2, input_offset="50 uA", input_scale="-1 mA", V_th={"spread": 0.1}, R_d={"spread": 0.2}
    ),
    "cuba_lif": CUBA,
    "cuba_lif with all it has": CUBA.replace(
        I_dc="30 pA", v_reset="-65 mV", input_offset="10 pA", tau_syn={"spread": 0.2}, v_th={"spread": 0.02}
    ),
    "own cuba": own_cuba(),
    "linear unknown": edited("diode", "expm1(w / V_T)", "w / V_T").replace(
        I_s=0.026 / 8e3, dt="0.5 us", substeps=1
    ),
}


def network(device, x, recurrent=False):
    last = (
        devsim.Recurrent(device, 6, backend="reference")
        if recurrent
        else devsim.Neurons(device, backend="reference")
    )
    net = nn.Sequential(
        nn.Linear(5, 7), devsim.Neurons(device, backend="reference"), nn.Linear(7, 6), last
    ).double()
    devsim.initialize(net, x[:10], 0.2)
    return net


@pytest.fixture
def x():
    return torch.rand(40, 6, 5, dtype=torch.float64)


@pytest.mark.parametrize("name", long_but(["vo2_rc", "offset, reset and spread", "own cuba"], NEURONS))
def test_a_peer_with_its_own_step_gives_the_same_spikes(name, x, tmp_path):
    net = network(NEURONS[name], x, recurrent=True)
    before, spikes = [weight.clone() for weight in net.parameters()], net(x).detach()
    assert spikes.mean() > 0.05
    for dt in (PEER_STEP, 1.0):
        assert np.array_equal(run(stored(devsim.to_nir(net, dt=dt), tmp_path), x, dt), spikes)
    assert all(map(torch.equal, before, net.parameters()))


@pytest.mark.parametrize("name", ["vo2_rc", "offset, reset and spread", "cuba_lif", "own cuba"])
def test_snntorchs_neurons_give_the_same_spikes(name, x):
    """They are built as its importer builds them, which insists on the form that is asserted here."""
    snntorch = pytest.importorskip("snntorch")
    net = network(NEURONS[name], x)[:2]
    weights, node = list(devsim.to_nir(net, dt="0.1 ms").nodes.values())[1:3]
    tau = node.tau if isinstance(node, nir.LIF) else node.tau_mem
    assert np.allclose([node.v_leak, node.v_reset], 0) and np.allclose(node.r, tau / PEER_STEP)
    [threshold] = np.unique(node.v_threshold)
    options = {"threshold": threshold, "reset_mechanism": "zero", "reset_delay": False, "init_hidden": True}
    if isinstance(node, nir.LIF):
        theirs = snntorch.Leaky(1 - PEER_STEP / tau, **options)
    else:
        assert np.allclose(node.w_in, node.tau_syn / PEER_STEP)
        theirs = snntorch.Synaptic(1 - PEER_STEP / node.tau_syn, 1 - PEER_STEP / tau, **options)
    spikes = [theirs(torch.tensor(advance(weights, x_t, None, 0, True))) for x_t in x.numpy()]
    assert np.array_equal(torch.stack(spikes), net(x).detach())


def test_the_command_names_the_peers_step(cli, x, tmp_path):
    devsim.save_network(net := network("vo2_rc", x), path := tmp_path / "net.safetensors")
    rates = []
    for name, flags in (("own.nir", ()), ("peer.nir", ("--dt", "0.1ms"))):
        code, out, err = cli(
            "export", str(path), "--to", "nir", "--out", str(tmp_path / name), "--json", *flags
        )
        assert code == 0, err
        assert ("time step" in json.loads(out)["lost"]) == (not flags)
        with np.errstate(all="ignore"):
            rates.append(run(nir.read(tmp_path / name), x).mean())
    assert rates[1] == net(x).mean().item() == pytest.approx(0.2, abs=0.03) and abs(rates[0] - 0.2) > 0.05
    for flags in (("nir", "--dt", "1V"), ("nir", "--dt", "0"), ("spice", "--dt", "1ms")):
        code, _, err = cli("export", str(path), "--to", *flags)
        assert code != 0 and "--dt" in err


def test_a_current_based_neuron_keeps_its_physical_values():
    def node(device):
        return devsim.to_nir(nn.Sequential(nn.Linear(2, 1), devsim.Neurons(device))).nodes["cubalif2"]

    names = ("tau_syn", "tau_mem", "r", "w_in", "v_leak", "v_threshold", "v_reset")
    found = node(profile("cuba_lif").replace(I_dc="10 pA"))
    expected = [5e-3, 20e-3, 1e8, 1e-9, -59e-3, -50e-3, -60e-3]
    np.testing.assert_allclose([getattr(found, name)[0] for name in names], expected, rtol=1e-12)
    found = node(own_cuba())  # its membrane is a charge, whose sign is turned
    expected = [3e-6, 8e-6, 8e-6, 1e-3, 0, 1.6e-9, 0]
    np.testing.assert_allclose([getattr(found, name)[0] for name in names], expected, rtol=1e-12)


@pytest.mark.parametrize("dt", [None, PEER_STEP])
def test_under_euler_the_membrane_sees_the_last_current(dt, x):
    net = network(own_cuba("euler"), x)
    graph = devsim.to_nir(net, dt=dt)
    assert np.array_equal(run(graph, x, dt or 1e-6, newest=False), net(x).detach())
    assert ("lags its synaptic current" in graph.metadata["lost"]) == bool(dt)


def test_substeps_are_lost_but_no_charge_is():
    net = nn.Sequential(nn.Linear(5, 7), devsim.Neurons("cuba_lif"))
    graph = devsim.to_nir(net, dt=PEER_STEP)
    assert "the 4 substeps" in graph.metadata["lost"]
    node, weights = graph.nodes["cubalif2"], graph.nodes["affine1"]
    assert np.array_equal(weights.weight, net[0].weight.detach())
    np.testing.assert_allclose(node.v_threshold / (node.r * node.w_in), 10e-3 / (1e8 * 1e-9))  # the rheobase
    np.testing.assert_allclose(1 - PEER_STEP / node.tau_mem, np.exp(-2 / 20))


def test_neurons_without_weights_in_front_or_with_spread_in_a_channel_keep_their_own_values(tmp_path):
    device, x = NEURONS["offset, reset and spread"], -torch.rand(30, 2, 2, 4, 4, dtype=torch.float64)
    first, second = (devsim.Neurons(device, (2, 4, 4), backend="reference") for _ in range(2))
    net = nn.Sequential(first, devsim.PerStep(nn.Conv2d(2, 2, 3, padding=1)), second).double()
    devsim.initialize(net, x, 0.2)
    graph = stored(devsim.to_nir(net, (2, 4, 4), dt=PEER_STEP), tmp_path)
    assert net(x).any() and np.array_equal(run(graph, x), net(x).detach())


def spike(when="y < e", then=("q = 0",), **more):
    return {"spike": {"when": when, "then": list(then), **more}}


@pytest.mark.parametrize(
    ("device", "reason"),
    [
        (CUBA.replace(t_ref="4 ms"), "refractory"),
        (own_cuba(events=spike("abs(y) > -e")), "spike condition is not linear"),
        (own_cuba(events=spike("y + u < e")), "follows q and u"),
        (own_cuba(events=spike(then=["q = 0", "j = 0"])), "does not just set q"),
        (own_cuba(events=spike(**{"while": "j > 0"})), "waits for more"),
        (
            own_cuba(equations=["y = q / c", "dj/dt = (u + y) / l", "dq/dt = -j", "dcharge/dt = j"]),
            "follows q and u",
        ),
        (own_cuba(equations=["y = q / c", "dj/dt = u / l", "dq/dt = -j", "dcharge/dt = j"]), "states leak"),
        (
            own_cuba(
                equations=["y = q / c", "dj/dt = where(u > 0, -e, e) / l", "dq/dt = -j", "dcharge/dt = j"]
            ),
            "dj/dt is not linear",
        ),
    ],
)
def test_a_refusal_says_what_sets_the_model_apart(device, reason):
    with pytest.raises(devsim.DevsimError, match=reason):
        devsim.to_nir(nn.Sequential(nn.Linear(2, 2), devsim.Neurons(device)))


def check_equal(layer, shape, folder):
    x = torch.randn(2, *shape, dtype=torch.float64)
    graph, expected = stored(devsim.to_nir(layer.double(), shape), folder), layer(x).detach()
    assert tuple(graph.nodes["output"].output_type["output"]) == expected.shape[1:]
    np.testing.assert_allclose(run(graph, x[None])[0], expected, atol=1e-12)


def pairs(least, most):
    return st.tuples(*[st.integers(least, most)] * 2)


@given(
    pairs(1, 5),
    pairs(1, 3),
    pairs(0, 2) | st.sampled_from(["same", "valid"]),
    pairs(1, 2),
    st.sampled_from([1, 2, 4]),
)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_any_convolution_gives_equal_output_or_is_refused(
    tmp_path, kernel, stride, padding, dilation, groups
):
    layer = nn.Conv2d(4, 8, kernel, 1 if padding == "same" else stride, padding, dilation, groups)
    try:
        check_equal(layer, (4, 11, 12), tmp_path)
    except devsim.DevsimError as error:
        assert sum(kernel) % 2 and "square" in str(error)


@given(pairs(2, 4), pairs(1, 3), pairs(0, 1), st.booleans(), st.booleans(), st.sampled_from([None, 1, 7]))
def test_any_pooling_gives_equal_output_or_is_refused(
    tmp_path, kernel, stride, padding, ceil, count, divisor
):
    try:
        check_equal(nn.AvgPool2d(kernel, stride, padding, ceil, count, divisor), (2, 7, 8), tmp_path)
    except devsim.DevsimError as error:
        assert ceil and "ceil_mode" in str(error)


def test_an_oblong_grouped_convolution_and_odd_pooling_in_a_row(tmp_path):
    layers = nn.Conv2d(4, 6, (3, 5), groups=2), nn.AvgPool2d(3, 2, 1, count_include_pad=False)
    tail = nn.AvgPool2d(2, divisor_override=1), nn.Flatten(), nn.Linear(12, 3)
    check_equal(nn.Sequential(*layers, *tail), (4, 9, 9), tmp_path)


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([Residual(nn.Conv2d(2, 2, 1))], "forward of its own"),
        ([nn.Conv2d(2, 2, 3, padding=1, padding_mode="reflect")], "pads with zeros"),
        ([nn.Conv2d(3, 2, 1)], "Check input_shape"),
        ([nn.Linear(4, 2)], "put a Flatten"),
        ([nn.Flatten(1, 2)], "all of a sample's axes"),
        ([devsim.Neurons("ideal_if", 5)], "Check input_shape"),
        ([devsim.Rate(), devsim.Repeat(3), devsim.Neurons("ideal_if")], "after a mean"),
    ],
)
def test_layers_that_nir_would_change_are_refused(layers, message):
    with pytest.raises(devsim.DevsimError, match=message):
        devsim.to_nir(nn.Sequential(*layers), (2, 4, 4))


@pytest.mark.parametrize("name", ["ideal_if", "ideal_lif", "vo2_rc"])
def test_nir_equations_give_the_same_spikes(name, tmp_path):
    device = profile(name).replace(
        integrator="exponential", V_th={"spread": 0.1}, input_offset=0.1 * (name == "vo2_rc")
    )
    net = nn.Sequential(
        nn.Linear(5, 7), devsim.Repeat(40), devsim.Neurons(device, backend="reference")
    ).double()
    devsim.initialize(net, x := torch.rand(6, 5, dtype=torch.float64), 0.2)
    with pytest.warns(devsim.DevsimWarning, match="NIR does not hold.*held for 40 steps.*time step"):
        nir.write(tmp_path / "net.nir", devsim.to_nir(net))
    nodes = nir.read(tmp_path / "net.nir").nodes
    affine, cell = nodes["affine1"], nodes["if2" if name == "ideal_if" else "lif2"]
    current, v, spikes = x.numpy() @ affine.weight.T + affine.bias, 0, []
    for _ in range(40):
        if name == "ideal_if":
            v = v + cell.r * current * device.dt
        else:
            v = v - (cell.v_leak + cell.r * current - v) * np.expm1(-device.dt / cell.tau)
        spikes.append(v > cell.v_threshold)
        v = np.where(spikes[-1], cell.v_reset, v)
    assert np.any(spikes) and np.array_equal(spikes, net(x).detach())


@pytest.mark.parametrize(
    "device", [profile("vo2_switch"), profile("vo2_alif"), profile("ideal_lif").replace(reset="soft")]
)
def test_nir_refuses_what_it_has_no_counterpart_for(device):
    with pytest.raises(devsim.DevsimError, match="neither NIR's IF nor its LIF"):
        devsim.to_nir(nn.Sequential(nn.Linear(2, 2), devsim.Neurons(device)))


def test_nir_takes_an_unknown_only_if_it_is_linear():
    with pytest.raises(devsim.DevsimError, match=r"NIR cannot solve for unknowns \(w\)"):
        devsim.to_nir(nn.Sequential(nn.Linear(2, 2), devsim.Neurons(profile("diode"))))
    divider = edited("diode", "expm1(w / V_T)", "w / V_T").replace(I_s=0.026 / 8e3, dt="0.1 us")
    with pytest.warns(devsim.DevsimWarning, match="NIR does not hold"):
        cell = devsim.to_nir(nn.Sequential(nn.Linear(2, 2), devsim.Neurons(divider))).nodes["lif2"]
    np.testing.assert_allclose([cell.tau[0], cell.v_threshold[0]], [5e-6, 0.59 / 0.8], rtol=1e-9)


def integrator(*equations):
    model = {
        "input": {"i": "A"},
        "parameters": {"C": {"unit": "F"}, "R": {"unit": "ohm"}, "E": {"unit": "V"}},
        "states": {"v": {"unit": "V"}},
        "equations": ["leak = (v - E) / R", "heat = v * leak", *equations],
    }
    values = {"C": "1 nF", "R": {"value": "10 kohm", "spread": 0.1}, "E": "0 V"}
    settings = {"dt": "2 us", "substeps": 3, "input_scale": "0.1 mA", "input_offset": "10 uA"}
    return devsim.load_profile({"model": model, "parameters": values, **settings})


LEAKY = integrator("dv/dt = (i - leak) / C")


@pytest.mark.parametrize(
    ("device", "output", "kind"),
    [
        (LEAKY, "v", "LI"),
        (LEAKY, "leak", "LI"),
        (integrator("dv/dt = i / C"), "v", "I"),
        (own_cuba(events={}), "y", "CubaLI"),
        (CUBA, "I", "LI"),  # which the spike leaves alone
    ],
)
def test_a_linear_analogue_output_is_an_integrator(device, output, kind, x, tmp_path):
    net = nn.Sequential(nn.Linear(5, 3), devsim.Neurons(device, output=output, backend="reference")).double()
    graph = stored(devsim.to_nir(net, dt=PEER_STEP), tmp_path)
    assert {kind} == {type(node).__name__ for node in graph.nodes.values()} - {"Input", "Affine", "Output"}
    assert graph.metadata["lost"] == "the circuit's energy"
    np.testing.assert_allclose(run(graph, x), net(x).detach(), rtol=1e-9)


@pytest.mark.parametrize(
    ("device", "output", "reason"),
    [
        (LEAKY, "heat", "output heat is not linear"),
        ("vo2_rc", "v", "spike resets v"),
        ("vo2_switch", "v", ""),
    ],
)
def test_other_analogue_outputs_are_refused(device, output, reason):
    with pytest.raises(devsim.DevsimError, match=f"neither NIR's I nor its LI.*{reason}"):
        devsim.to_nir(nn.Sequential(nn.Linear(2, 2), devsim.Neurons(device, output=output)))


def test_a_network_on_sequences_with_a_drive_range(cli, x, tmp_path):
    device = profile("ideal_lif").replace(drive_range=["-5 mA", "5 mA"])
    net = nn.Sequential(TimeFirst(), devsim.PerStep(nn.Flatten()), *network(device, x))
    write_network(net, path := tmp_path / "net.safetensors", input_shape=[40, 5])
    flags = "--to", "nir", "--dt", "0.1ms", "--out", str(tmp_path / "a.nir"), "--json"
    code, out, err = cli("export", str(path), *flags)
    assert code == 0, err
    assert "the drive range, -5 mA to 5 mA" in json.loads(out)["lost"]
    assert np.array_equal(run(nir.read(tmp_path / "a.nir"), x), net(x.transpose(0, 1)).detach())


def test_a_reservoir_is_read_at_its_last_step(x):
    reservoir, amplifier = devsim.Recurrent(LEAKY, 3, output="leak", backend="reference"), Standardize([3])
    time = devsim.Chunked(nn.Linear(5, 3), reservoir, amplifier, readout="last")
    net = nn.Sequential(time, nn.Linear(3, 2)).double()
    amplifier.calibrate(time[:2](x))
    graph = devsim.to_nir(net, dt=PEER_STEP)
    assert "only the last step" in graph.metadata["lost"]
    np.testing.assert_allclose(run(graph, x)[-1], net(x).detach(), rtol=1e-9)
