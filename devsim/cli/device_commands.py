"""The commands on one device. Each imports its own machinery, so that `--help` answers at once."""

import gc
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from devsim.cli.flags import assignments, settings_of, with_options
from devsim.cli.options import Changes, Json, Out, Resume, carry_out_and_print
from devsim.cli.output import print_json
from devsim.config.field import Field
from devsim.config.options import options_of
from devsim.errors import DevsimError, quote
from devsim.experiment.commands import COMMANDS, Command
from devsim.files import check_new
from devsim.instruments import commands as instruments


def _read(
    out: Annotated[
        Path | None, typer.Option(help="A new .csv or .parquet file for the table, in SI.")
    ] = None,
    report: Annotated[Path | None, typer.Option(help="A new .html file that draws each column.")] = None,
    json: Json = False,
    **flags: Any,
) -> None:
    from devsim.cli.results import print_columns
    from devsim.instruments.reader import read_from
    from devsim.runs.folder import RunFolder

    check_new(out)
    check_new(report, "Give --report a new name.")
    if report is not None and (report.suffix.lower() not in (".html", ".htm") or report == out):
        raise DevsimError(f"--report: got {quote(str(report))}. Write a name of its own that ends in .html.")
    table = read_from(settings_of("read", options_of(instruments.read), flags))
    if out is not None:
        RunFolder(out.parent).write_table(out.name, table.labelled_frame())
    summary = table.summary()
    if report is not None:
        from devsim.report.page import write_columns_report

        write_columns_report(table, report)
        summary["report"] = str(report)
    print_json(summary) if json else print_columns(summary)


def _as_experiment(kind: str, command: Command) -> Callable[..., None]:
    """Return the command that carries out the experiment which its flags spell out."""

    def body(out: Out = None, resume: Resume = False, json: Json = False, **flags: Any) -> None:
        gc.set_threshold(20_000)  # most of a short run is imports, which make many objects and no garbage
        from devsim.experiment.document import Document

        document = Document(Path(flags["profile"]).stem, kind, settings_of(kind, command.options, flags))
        carry_out_and_print(document, out, json, resume)

    return with_options(
        command.function, command.options, body, without=() if command.resumes else ("resume",)
    )


read = with_options(instruments.read, options_of(instruments.read), _read)
experiments = [_as_experiment(kind, command) for kind, command in COMMANDS.items()]


def export(
    source: Annotated[
        str,
        typer.Argument(help="A profile, for spice and verilog-a; a network's .safetensors file, for nir."),
    ],
    to: Annotated[str, typer.Option(help="The format: spice, verilog-a or nir.")],
    drive: Annotated[str | None, typer.Option(help="As for simulate. It adds a test bench.")] = None,
    duration: Annotated[str | None, typer.Option(help="Of the test bench.")] = None,
    changes: Changes = None,
    head: Annotated[int | None, typer.Option(help="Which of a network's output heads, from 0.")] = None,
    dt: Annotated[
        str | None, typer.Option(help="The time step of the simulator that will run the NIR graph.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="A new file. By default a netlist or module is printed.")
    ] = None,
    json: Json = False,
) -> None:
    """Write a device or a circuit for SPICE or as Verilog-A, or a trained network as NIR."""
    from devsim.errors import check_choice
    from devsim.export.spice_bench import spice_netlist
    from devsim.export.verilog_a import verilog_a_module
    from devsim.files import write_text
    from devsim.physics.profile import read_profile

    taken = {"spice": ("--set", "--drive", "--duration"), "verilog-a": ("--set",), "nir": ("--head", "--dt")}
    check_choice("--to", to, list(taken))
    check_new(out)
    given = {"--drive": drive, "--duration": duration, "--set": changes or None, "--head": head, "--dt": dt}
    for flag in (flag for flag, value in given.items() if value is not None and flag not in taken[to]):
        raise DevsimError(f"{flag}: it means nothing to {to}. Leave it out.")
    if to == "nir":
        from devsim.export.nir_graph import write_nir

        check_new(out := out or Path(Path(source).name).with_suffix(".nir"))
        step = None if dt is None else Field(dt, "--dt").quantity("s", positive=True)
        lost = write_nir(Path(source), out, head, step)
        return print_json({"path": str(out), "lost": lost}) if json else print(f"NIR: {out}")
    changed = Field.of(assignments("--set", changes), "--set")
    profile = read_profile(Field(source, "export", "profile")).changed(changed)
    kind = "netlist" if to == "spice" else "module"
    text = spice_netlist(profile, drive, duration) if to == "spice" else verilog_a_module(profile)
    if out is not None:
        write_text(out, text)
    if json:
        return print_json({kind: text, "path": out and str(out)})
    return print(text, end="") if out is None else print(f"{kind.capitalize()}: {out}")
