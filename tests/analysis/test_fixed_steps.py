"""The probes behind the time step's advice take the very steps that a layer takes."""

import numpy as np
import pytest
import torch

import devsim
from devsim.analysis.firing_range import firing_range
from devsim.analysis.fixed_steps import firing

pytestmark = pytest.mark.filterwarnings("ignore::devsim.DevsimWarning")


@pytest.mark.parametrize("name", ["vo2_rc", "vo2_alif", "cuba_lif", "adex"])
def test_a_probe_fires_as_the_reference_backend_does(name):
    profile = devsim.Neurons(name).profile.replace(input_scale=1, input_offset=0)
    drives = np.random.default_rng(0).uniform(0, firing_range(profile)[1], 13)
    spikes = devsim.Neurons(profile, backend="reference")(torch.tensor(drives).expand(30, 1, -1))
    found = firing(profile, drives, 30)
    assert found.steps.tolist() == spikes.sum((0, 1)).tolist() and found.steps.any()


def test_the_interval_is_that_of_the_closed_form():
    profile, drives = devsim.load_profile("vo2_rc"), np.array([0.5, 1, 2, 5])
    found = firing(profile, drives, 50_000, enough=2, step=(1e-9, "exponential"))
    expected = [np.nan, 7.2457e-6, 2.2989e-6, 0.78461e-6]
    assert found.interval == pytest.approx(expected, abs=1.1e-9, nan_ok=True)
