"""The devices that an experiment's network is made of."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from devsim.analysis.bias_point import BiasSearch, NoBias, is_bare
from devsim.analysis.input_scale import analogue_mapping, input_mapping
from devsim.analysis.oscillation_window import window_of
from devsim.analysis.time_step import check_oscillates, no_neuron, with_time_step
from devsim.compiler.roots import explicit
from devsim.config.field import Field
from devsim.errors import warn_once
from devsim.experiment.document import Document, long_form
from devsim.nn.cells import Cells
from devsim.nn.model_checks import check_neuron
from devsim.nn.synapses import UPDATES
from devsim.physics.expression import evaluate
from devsim.physics.model import SPIKE
from devsim.physics.profile import Profile, read_profile
from devsim.physics.roles import specimen_parameters
from devsim.physics.spread import read_share
from devsim.physics.synapse import is_synapse


@dataclass(frozen=True)
class Hardware:
    neurons: Profile  # with its time step and input scale
    chosen: tuple[str, ...]  # the settings that devsim filled in
    synapses: Profile | None
    update: str

    def ideal(self) -> Hardware:
        """Return it with identical, noiseless neurons and plain weights."""
        return replace(self, neurons=replace(self.neurons, spread={}, threshold_noise=None), synapses=None)

    def settings(self) -> dict[str, Any] | None:
        return {"profile": self.synapses.to_dict(), "update": self.update} if self.synapses else None

    def surrogate_scale(self) -> float | None:
        """A device that is biased to just below a narrow window moves little, and needs a surrogate to match."""
        profile, window = self.neurons, window_of(self.neurons)
        if not window or (share := abs((profile.input_scale or 0) / window.onset)) >= 1:
            return None
        resting = evaluate(explicit(profile.model).at_rest(profile.model.spike_margin()), profile.parameters)
        return float(f"{abs(resting) * share:.3g}")


def read_hardware(document: Document) -> Hardware:
    given = document.settings.get
    named, profile = long_form(given("network")).get("output"), document.profile()
    output = None if named.value is None or named.text() == SPIKE else named.text()
    if not output or SPIKE in profile.model.events:  # one that cannot fire stays on the source that it has
        profile = profile.driven_by(None)
    profile = _with_spread(profile, given("spread"))
    if is_synapse(profile.model):
        raise given("profile").error(
            f"model {profile.model.name!r} never fires. Name a neuron; synapses have their own key."
        )
    with given("profile").blame():
        bench = _missing_bench(profile)
        benched = profile.replace(**bench).driven_by(None) if bench else profile
        check_neuron(benched.model, output)
        if not output:
            check_oscillates(benched)
        stepped = with_time_step(benched)
        scale, offset = (analogue_mapping if output else input_mapping)(stepped)
    if reason := profile.provenance.get("no_bias"):
        warn_once(f"profile {profile.name!r}: the measured device may not fire as this model does: {reason}.")
    neurons = stepped.replace(input_scale=scale, input_offset=offset)
    chosen = [*bench] + [
        n
        for n in ("dt", "substeps", "input_scale", "input_offset")
        if getattr(profile, n) != getattr(neurons, n)
    ]

    section = long_form(given("synapses"))
    update, synapses = section.get("update", UPDATES[0]).choice(UPDATES), None
    if section.value is not None:
        changes = {key: entry for key, entry in section.mapping().items() if key not in ("profile", "update")}
        synapses = read_profile(section.get("profile", "reram_synapse")).changed(
            replace(section, value=changes)
        )
        with section.blame():
            Cells(synapses, (1,), seed=0)
    return Hardware(neurons, tuple(chosen), synapses, update)


def _missing_bench(profile: Profile) -> dict[str, float]:
    """Return the parts that make an oscillator of a bare switch. A fit's proposal goes first, as it saw the data."""
    if not is_bare(profile) or SPIKE not in profile.model.events or profile.dt or profile.input_scale:
        return {}
    search, fitted = BiasSearch(profile), profile.provenance
    if "no_bias" in fitted:
        raise no_neuron(profile, str(fitted["no_bias"]))
    proposed = fitted.get("proposed_bench")
    if isinstance(proposed, dict) and proposed.keys() == search.added.keys():
        return proposed
    try:
        return {name: size for name, size in search.find().bench.items() if name in search.added}
    except NoBias as reason:
        raise no_neuron(profile, str(reason)) from None


def _with_spread(profile: Profile, section: Field) -> Profile:
    """A lone share goes to every parameter that tells one specimen from another."""
    specs = profile.model.parameters
    if isinstance(section.value, dict | None):
        shares = {name: read_share(entry) for name, entry in section.mapping(specs).items()}
    else:
        shares = {name: read_share(section) for name in specimen_parameters(profile.model)}
    return replace(
        profile, spread={name: share for name, share in {**profile.spread, **shares}.items() if share}
    )
