"""The commands. Each imports its own machinery, so that `--help` answers at once."""

from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

import devsim
from devsim.cli.output import ProgressBar, print_json, print_table

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)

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
_DRIVES = (
    "5V, step:FROM:TO:TIME, ramp:FROM:TO, pulse:LOW:HIGH:WIDTH:PERIOD, sine:OFFSET:AMPLITUDE:FREQUENCY, "
    "or a file of time and value."
)


def _carry_out(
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


def _check_new(out: Path | None) -> None:
    if out is not None and out.exists():
        raise devsim.DevsimError(f"{out}: the file exists. Give --out a new name.")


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


@app.command()
def run(
    experiment: Annotated[
        str, typer.Argument(help="A built-in experiment, or a YAML file.")
    ] = "permuted_digits",
    changes: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="Such as profile=ideal_lif, C_m=2uF or training.epochs=2."
        ),
    ] = None,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUES", help="Such as spread=0%,10%,20% or C_m=1nF:1uF:4:log."),
    ] = None,
    scheduler: Scheduler = None,
    device: Annotated[
        str | None, typer.Option(help="Such as cpu or cuda:1. By default a GPU, if there is one.")
    ] = None,
    out: Out = None,
    resume: Resume = False,
    json: Json = False,
) -> None:
    """Carry out an experiment file. The default trains device neurons on one task after another."""
    from devsim.experiment.document import load_document

    changes = [
        *(changes or ()),
        *(f"vary.{text}" for text in vary or ()),
        *[f"scheduler={scheduler}"] * bool(scheduler),
    ]
    _carry_out(load_document(experiment, changes), out, json, resume, device)


@app.command()
def simulate(
    profile: Device,
    drive: Annotated[str, typer.Option(help=_DRIVES)],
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
    _carry_out(from_flags("simulate", profile, changes, **flags, seed=seed, tolerance=tolerance), out, json)


@app.command()
def sweep(
    profile: Device,
    duration: Annotated[str, typer.Option(help="Of each point, such as 1ms.")],
    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUES", help="Such as drive=2V:12V:100, R_s=1k:1M:50:log or C_m=1nF,2nF."
        ),
    ] = None,
    drive: Annotated[str | None, typer.Option(help=f"Unless it is varied: {_DRIVES}")] = None,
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
    _carry_out(from_flags("sweep", profile, changes, **flags), out, json, resume)


@app.command()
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

    _check_new(out)
    table = read_table(file, columns, sheet, decimal)
    for note in table.notes:
        warn_once(f"{file}: {note}")
    if out is not None:
        RunFolder(out.parent).write_table(out.name, table.labelled_frame())
    print_json(table.summary()) if json else print_columns(table.summary())


@app.command()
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
    _carry_out(
        from_flags("fit", profile, changes, **flags, **fit_data(files, hold_out or [], drive or [])),
        out,
        json,
    )


@app.command()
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
    from devsim.files import write_text
    from devsim.lab.export import spice_netlist

    check_choice("--to", to, ["spice", "nir"])
    _check_new(out)
    foreign = (
        {"--head": head}
        if to == "spice"
        else {"--drive": drive, "--duration": duration, "--set": changes or None}
    )
    for flag in (flag for flag, value in foreign.items() if value is not None):
        raise devsim.DevsimError(f"{flag}: it means nothing to {to}. Leave it out.")
    if to == "nir":
        from devsim.learn.nir_graph import write_nir

        _check_new(out := out or Path(Path(source).name).with_suffix(".nir"))
        lost = write_nir(Path(source), out, head)
        return print_json({"path": str(out), "lost": lost}) if json else print(f"NIR: {out}")
    netlist = spice_netlist(from_flags("export", source, changes).profile(), drive, duration)
    if out is not None:
        write_text(out, netlist)
    if json:
        return print_json({"netlist": netlist, "path": out and str(out)})
    return print(netlist, end="") if out is None else print(f"Netlist: {out}")


@app.command()
def profiles(
    profile: Annotated[str | None, typer.Argument(help="A name or file to check and show in full.")] = None,
    json: Json = False,
) -> None:
    """List the built-in device profiles, or check and show one."""
    from devsim.files import shipped
    from devsim.physics.profile import PROFILES, load_profile

    if profile is None:
        found = [load_profile(name) for name in shipped(PROFILES)]
        if json:
            return print_json({"profiles": [each.to_dict() | {"model": each.model.name} for each in found]})
        return print_table(
            ("profile", "model", "source"), [(each.name, each.model.name, each.source) for each in found]
        )
    loaded = load_profile(profile)
    if json:
        return print_json(loaded.to_dict())
    print(f"{loaded.name} (model {loaded.model.name}): {loaded.source}\n")
    return print_table(("", "", ""), loaded.rows())


@app.command()
def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")],
    out: Annotated[
        Path | None, typer.Option(help="A new folder for the report. By default DIR itself.")
    ] = None,
    json: Json = False,
) -> None:
    """Draw a run's figures and report.html again, from its tables."""
    from devsim.report.page import write_report
    from devsim.runs.folder import RunFolder

    run_folder = RunFolder(folder)
    run_folder.read_record()
    path = write_report(run_folder, out and RunFolder.create(out, "report").path)
    return print_json({"report": str(path)}) if json else print(f"Report: {path}")


@app.command()
def doctor(json: Json = False) -> None:
    """Build and check a kernel on each backend, and say what to do about any problem."""
    from devsim.experiment.doctor import examine

    found = examine()
    if json:
        return print_json(found)
    rows = [(name, version or "not installed") for name, version in found["versions"].items()]
    rows += [(key, str(found[key])) for key in ("platform", "threads", "cache")]
    rows += [("GPU", ", ".join(found["gpus"]) or "none")]
    rows += [
        (f"backend {n}", f"{'ok' if b['ok'] else 'unavailable'}: {b['detail']}")
        for n, b in found["backends"].items()
    ]
    return print_table(("", ""), [*rows, *(("warning", text) for text in found["warnings"])])
