"""The commands, in the order of a researcher's path."""

from collections.abc import Callable
from typing import Annotated

import typer

import devsim
from devsim.cli.device_commands import experiments, export, read
from devsim.cli.project_commands import doctor, new, profiles, report, run

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
_COMMANDS: list[Callable[..., None]] = [new, read, *experiments, run, export, report, profiles, doctor]
for command in _COMMANDS:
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
