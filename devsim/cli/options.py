"""What the commands share."""

from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from devsim.cli.output import ProgressBar, print_json

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object, with numbers in SI.")]
Changes = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Such as C_m=2nF.")]
Device = Annotated[str, typer.Argument(help="A built-in profile, or a YAML file.")]
Out = Annotated[Path | None, typer.Option(help="The run folder. By default a new one under runs/.")]
Resume = Annotated[
    bool, typer.Option("--resume", help="Continue the run in --out, or the newest under runs/.")
]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Of a Dask cluster to run on.")]
Columns = Annotated[
    str | None,
    typer.Option(
        metavar="ROLE=COLUMN,...", help="Which is what, such as time=1:ms,voltage=CH1,current=CH2:50ohm."
    ),
]
Sheet = Annotated[str | None, typer.Option(help="Of a workbook. By default the first with a table.")]
Decimal = Annotated[
    str | None, typer.Option(help="point or comma, for numbers that could be read either way.")
]
DRIVES = (
    "5V, step:FROM:TO:TIME, ramp:FROM:TO, pulse:LOW:HIGH:WIDTH:PERIOD, sine:OFFSET:AMPLITUDE:FREQUENCY, "
    "or a file of time and value."
)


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
