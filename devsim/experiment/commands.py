"""The commands that are also kinds of experiment. Each gets its flags and its YAML keys from its function."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from devsim.analysis.commands import iv, simulate
from devsim.config.options import Option, options_of
from devsim.fitting.commands import fit
from devsim.sweeps.commands import sweep


@dataclass(frozen=True)
class Command:
    function: Callable[..., Any]
    runner: str  # "module:function" that keeps it as a run folder
    resumes: bool = False
    of_folder: tuple[Option, ...] = ()  # options that the function lacks, since it writes no folder

    @property
    def options(self) -> list[Option]:
        return [*options_of(self.function), *self.of_folder]


TABLE = Option("The results' format: parquet or csv.", name="table", default="parquet")
COMMANDS = {
    command.function.__name__: command
    for command in (
        Command(fit, "devsim.experiment.fit_each:run_fits", resumes=True),
        Command(iv, "devsim.experiment.iv:run_iv"),
        Command(simulate, "devsim.experiment.simulate:run_simulation"),
        Command(sweep, "devsim.experiment.sweep:run_sweep", resumes=True, of_folder=(TABLE,)),
    )
}
