"""Gather a training's scores, accurate check and warnings, as run.json holds them."""

from __future__ import annotations

from typing import Any

from devsim.analysis.time_step import step_advice
from devsim.errors import DevsimError
from devsim.experiment.training.accurate_check import accurate_check, check_warnings
from devsim.experiment.training.controls import finding
from devsim.experiment.training.scores import summary
from devsim.experiment.training.selection import Outcome
from devsim.experiment.training.tasks import flattening_warning
from devsim.experiment.training.trials import TrialRunner

_STEP = ("dt", "substeps", "input_scale", "input_offset", "drive_range")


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
