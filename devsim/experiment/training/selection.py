"""Train every method of an experiment with every seed, and score the outcome."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from devsim.analysis.time_step import step_advice
from devsim.errors import DevsimError
from devsim.experiment.training.accurate_check import accurate_check, check_warnings
from devsim.experiment.training.controls import CONTROLS, finding
from devsim.experiment.training.scores import summary, validation_score
from devsim.experiment.training.settings import Experiment
from devsim.experiment.training.subjects import is_silent, network_of
from devsim.experiment.training.tasks import flattening_warning
from devsim.experiment.training.trials import Trial, TrialRunner
from devsim.sweeps.resumable import ProcessGroup

_STEP = ("dt", "substeps", "input_scale", "input_offset", "drive_range")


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


def results_of(runner: TrialRunner, outcome: Outcome) -> dict[str, Any]:
    experiment, profile = runner.experiment, runner.experiment.hardware.neurons
    warnings = [step_advice(profile, profile.parameters)] if experiment.has_neurons else []
    if experiment.own.network is None:
        warnings.append(flattening_warning(experiment, runner.tasks))
    if profile.provenance.get("verdict") == "poor":
        warnings.append(
            f"The profile {profile.name!r} comes from a poor fit, so the network is only roughly of that device."
        )
    for name, method in experiment.methods.items():
        best, tried = outcome.chosen[name][0].strength, method.strengths
        if len(tried) > 1 and best in (min(tried), max(tried)):
            warnings.append(
                f"The best {name} strength, {best:g}, is at the end of those tried. Try beyond it."
            )
    check: dict[str, Any] | None = None
    if experiment.check:
        trainer = runner.trained(outcome.best)
        try:
            check = {"trial": outcome.best.name} | accurate_check(
                trainer, runner.tasks, experiment.check, experiment.network.steps
            )
        except DevsimError as error:
            warnings.append(
                f"The accurate solver could not run the network, so there is no energy either: {error}"
            )
    warnings += check_warnings(check, profile) if check else []
    methods = {name: summary(trials) for name, trials in outcome.chosen.items()}
    found = (
        finding(methods[outcome.best.method], outcome.controls, len(experiment.seeds))
        if outcome.controls
        else None
    )
    warnings.append(found)
    return {
        "setting": experiment.tasks.setting if experiment.tasks.count > 1 else None,
        "methods": methods,
        "controls": outcome.controls or None,
        "finding": found,
        "step": {name: getattr(profile, name) for name in _STEP} if experiment.has_neurons else None,
        "check": check,
        "warnings": [warning for warning in warnings if warning],
    }
