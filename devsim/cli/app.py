"""The commands, in the order of a researcher's path."""

from typing import Annotated

import typer

import devsim
from devsim.cli.device_commands import export, fit, read, simulate, sweep
from devsim.cli.project_commands import doctor, new, profiles, report, run

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
for command in (new, read, fit, simulate, sweep, run, export, report, profiles, doctor):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"devsim {devsim.__version__}")
        raise typer.Exit


@app.callback()
def root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """From a device's equations to a spiking network that learns."""
