"""The commands on one device. Each imports its own machinery, so that `--help` answers at once."""

from pathlib import Path
from typing import Annotated, Any

import typer

from devsim.cli.options import (
    DRIVES,
    Changes,
    Columns,
    Decimal,
    Device,
    Json,
    Out,
    Resume,
    Scheduler,
    Sheet,
    carry_out_and_print,
)
from devsim.cli.output import print_json
from devsim.errors import DevsimError
from devsim.files import check_new


def read(
    file: Annotated[Path, typer.Argument(help="CSV, text, LabVIEW, xlsx or xls.")],
    columns: Columns = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
    out: Annotated[
        Path | None, typer.Option(help="A new .csv or .parquet file for the table, in SI.")
    ] = None,
    json: Json = False,
) -> None:
    """Show what an instrument's file holds, and which column is taken for what."""
    from devsim.cli.results import print_columns
    from devsim.errors import warn_once
    from devsim.instruments.reader import read_table
    from devsim.runs.folder import RunFolder

    check_new(out)
    table = read_table(file, columns, sheet, decimal)
    for note in table.notes:
        warn_once(f"{file}: {note}")
    if out is not None:
        RunFolder(out.parent).write_table(out.name, table.labelled_frame())
    print_json(table.summary()) if json else print_columns(table.summary())


def fit(
    profile: Annotated[str, typer.Argument(help="A built-in profile or a YAML file, to start from.")],
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Measurements, fitted jointly.")],
    free: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME,...", help="By default all that the data bears on and that are not set."),
    ] = None,
    drive: Annotated[
        list[str] | None,
        typer.Option(help="As for simulate. Once for all files, or once for each, those held out last."),
    ] = None,
    changes: Changes = None,
    bounds: Annotated[
        list[str] | None, typer.Option(metavar="NAME=LOW:HIGH", help="Such as C_m=1pF:1nF.")
    ] = None,
    hold_out: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="To predict, and not to fit.")
    ] = None,
    columns: Columns = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
    drop_missing: Annotated[
        bool, typer.Option("--drop-missing", help="Drop rows with empty or NaN cells.")
    ] = False,
    max_steps: Annotated[int | None, typer.Option(help="Of the search; 200.")] = None,
    out: Out = None,
    json: Json = False,
) -> None:
    """Fit a device's parameters to measurements, judge the fit, and write the fitted profile."""
    from devsim.experiment.document import assignments, fit_data, from_flags

    flags: dict[str, Any] = {
        "free": free or None,
        "bounds": assignments("--bounds", bounds),
        "max_steps": max_steps,
    }
    flags |= {"columns": columns, "sheet": sheet, "decimal": decimal, "drop_missing": drop_missing}
    carry_out_and_print(
        from_flags("fit", profile, changes, **flags, **fit_data(files, hold_out or [], drive or [])),
        out,
        json,
    )


def simulate(
    profile: Device,
    drive: Annotated[str, typer.Option(help=DRIVES)],
    duration: Annotated[str, typer.Option(help="Such as 1ms.")],
    changes: Changes = None,
    noise: Annotated[str | None, typer.Option(help="Standard deviation of noise on the drive.")] = None,
    noise_interval: Annotated[str | None, typer.Option(help="How long each noise value is held.")] = None,
    seed: Annotated[int, typer.Option(help="Of the noise.")] = 0,
    tolerance: Annotated[float | None, typer.Option(help="Relative error of each step; 1e-9.")] = None,
    out: Out = None,
    json: Json = False,
) -> None:
    """Simulate one device accurately: its waveforms, frequency and regime."""
    from devsim.experiment.document import from_flags

    flags = {"drive": drive, "duration": duration, "noise": noise, "noise_interval": noise_interval}
    carry_out_and_print(
        from_flags("simulate", profile, changes, **flags, seed=seed, tolerance=tolerance), out, json
    )


def sweep(
    profile: Device,
    duration: Annotated[str, typer.Option(help="Of each point, such as 1ms.")],
    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUES", help="Such as drive=2V:12V:100, R_s=1k:1M:50:log or C_m=1nF,2nF."
        ),
    ] = None,
    drive: Annotated[str | None, typer.Option(help=f"Unless it is varied: {DRIVES}")] = None,
    samples: Annotated[
        int | None, typer.Option(help="Devices to draw from the spread, at each point.")
    ] = None,
    spread: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=SHARE", help="Such as V_th=5%, beside the profile's own."),
    ] = None,
    seed: Annotated[int, typer.Option(help="Of the draws.")] = 0,
    changes: Changes = None,
    tolerance: Annotated[float | None, typer.Option(help="Relative error of each step; 1e-6.")] = None,
    backend: Annotated[str, typer.Option(help="cpu, or gpu for fixed steps of the profile's dt.")] = "cpu",
    threads: Annotated[int | None, typer.Option(help="By default one for each core.")] = None,
    scheduler: Scheduler = None,
    table: Annotated[str, typer.Option(help="The results' format: parquet or csv.")] = "parquet",
    out: Out = None,
    resume: Resume = False,
    json: Json = False,
) -> None:
    """Map a device's regime and frequency over a grid of values, or over its spread."""
    from devsim.experiment.document import assignments, from_flags

    flags: dict[str, Any] = {"vary": assignments("--vary", vary), "spread": assignments("--spread", spread)}
    flags |= {"drive": drive, "duration": duration, "samples": samples, "seed": seed, "tolerance": tolerance}
    flags |= {"backend": backend, "threads": threads, "scheduler": scheduler, "table": table}
    carry_out_and_print(from_flags("sweep", profile, changes, **flags), out, json, resume)


def export(
    source: Annotated[
        str, typer.Argument(help="A profile, for spice; a network's .safetensors file, for nir.")
    ],
    to: Annotated[str, typer.Option(help="The format: spice or nir.")],
    drive: Annotated[str | None, typer.Option(help="As for simulate. It adds a test bench.")] = None,
    duration: Annotated[str | None, typer.Option(help="Of the test bench.")] = None,
    changes: Changes = None,
    head: Annotated[int | None, typer.Option(help="Which of a network's output heads, from 0.")] = None,
    out: Annotated[Path | None, typer.Option(help="A new file. By default a netlist is printed.")] = None,
    json: Json = False,
) -> None:
    """Write a device as a SPICE subcircuit or test bench, or a trained network as NIR."""
    from devsim.errors import check_choice
    from devsim.experiment.document import from_flags
    from devsim.export.spice_bench import spice_netlist
    from devsim.files import write_text

    check_choice("--to", to, ["spice", "nir"])
    check_new(out)
    foreign = (
        {"--head": head}
        if to == "spice"
        else {"--drive": drive, "--duration": duration, "--set": changes or None}
    )
    for flag in (flag for flag, value in foreign.items() if value is not None):
        raise DevsimError(f"{flag}: it means nothing to {to}. Leave it out.")
    if to == "nir":
        from devsim.export.nir_graph import write_nir

        check_new(out := out or Path(Path(source).name).with_suffix(".nir"))
        lost = write_nir(Path(source), out, head)
        return print_json({"path": str(out), "lost": lost}) if json else print(f"NIR: {out}")
    netlist = spice_netlist(from_flags("export", source, changes).profile(), drive, duration)
    if out is not None:
        write_text(out, netlist)
    if json:
        return print_json({"netlist": netlist, "path": out and str(out)})
    return print(netlist, end="") if out is None else print(f"Netlist: {out}")
