"""Train every method of an experiment with every seed, and choose each method's strength."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from devsim.experiment.training.controls import CONTROLS
from devsim.experiment.training.scores import summary, validation_score
from devsim.experiment.training.settings import Experiment
from devsim.experiment.training.trial_network import is_silent, network_of
from devsim.experiment.training.trials import Trial, TrialRunner
from devsim.sweeps.resumable import ProcessGroup


@dataclass(frozen=True)
class Outcome:
    candidates: dict[str, list[Trial]]  # by method: each strength with the first seed
    chosen: dict[str, list[Trial]]  # by method: the best strength with each seed
    controls: dict[str, dict[str, Any]] = field(default_factory=dict)  # their scores

    @property
    def best(self) -> Trial:
        """Joint training is a bound, and no way to learn continually."""
        firsts = [trials[0] for trials in self.chosen.values()]
        return max(firsts, key=lambda trial: (trial.method != "joint", validation_score(trial)))


def total_epochs(experiment: Experiment) -> int:
    trials = [max(len(m.strengths), 1) + len(experiment.seeds) - 1 for m in experiment.methods.values()]
    controls = len(CONTROLS) * max(trials) * experiment.controls
    return (sum(trials) + controls) * experiment.tasks.count * experiment.training.epochs


def train(runner: TrialRunner, group: ProcessGroup) -> Outcome:
    outcome = _train_methods(runner, group)
    names = CONTROLS if runner.experiment.controls else ()
    return replace(
        outcome, controls={name: _control(runner, name, outcome.best.method, group) for name in names}
    )


def _control(runner: TrialRunner, name: str, method: str, group: ProcessGroup) -> dict[str, Any]:
    """It learns by the best method, with a strength chosen for itself. Without a memory, the full gradient is exact."""
    experiment = runner.experiment
    training = replace(experiment.training, gradient="full", window=None)
    control = replace(
        experiment, control=name, methods={method: experiment.methods[method]}, training=training
    )
    runner = replace(runner, experiment=control, folder=runner.folder.subfolder(f"controls/{name}"))
    trials = _train_methods(runner, group).chosen[method]
    silent = is_silent(network_of(control, runner.tasks, trials[0].seed, runner.device), runner.tasks[0])
    return summary(trials) | {"method": method, "silent": silent}


def _train_methods(runner: TrialRunner, group: ProcessGroup) -> Outcome:
    """The strength is chosen on the first seed's validation samples; the test samples have no say."""
    methods, (first_seed, *other_seeds) = runner.experiment.methods, runner.experiment.seeds
    planned = [
        Trial(name, strength, first_seed) for name, m in methods.items() for strength in m.strengths or [None]
    ]
    candidates = runner.complete(planned, group)
    best = {name: max(trials, key=validation_score) for name, trials in candidates.items()}
    repeats = runner.complete(
        [Trial(name, best[name].strength, seed) for name in methods for seed in other_seeds], group
    )
    return Outcome(candidates, {name: [best[name], *repeats.get(name, [])] for name in methods})
