"""What the commands share."""

from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from devsim.analysis.commands import SET
from devsim.cli.flags import typer_option
from devsim.cli.output import ProgressBar, print_json
from devsim.sweeps.commands import SCHEDULER

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object, with numbers in SI.")]
Changes = Annotated[list[str] | None, typer_option(SET)]
Out = Annotated[Path | None, typer.Option(help="The run folder. By default a new one under runs/.")]
Resume = Annotated[
    bool, typer.Option("--resume", help="Continue the run in --out, or the newest under runs/.")
]
Scheduler = Annotated[str | None, typer_option(SCHEDULER)]


def carry_out_and_print(
    document: Any, out: Path | None, json: bool, resume: bool = False, device: str | None = None
) -> None:
    from devsim.cli.results import print_result
    from devsim.experiment.kinds import carry_out

    with closing(ProgressBar()) as bar:
        result = carry_out(document, out, resume, bar, device)
    if result is not None:
        print_json(result) if json else print_result(
            "train_sweep" if document.varies else document.kind, result
        )
