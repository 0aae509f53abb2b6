"""The commands on experiments, run folders and the installation."""

from pathlib import Path
from typing import Annotated

import typer

from devsim.cli.options import (
    Json,
    Out,
    Resume,
    Scheduler,
    carry_out_and_print,
)
from devsim.cli.output import print_json, print_table


def new(
    kind: Annotated[
        str,
        typer.Argument(help="profile, device, circuit, model, experiment, sweep, fit, measurement or loop."),
    ] = "profile",
    profile: Annotated[str | None, typer.Option(help="The profile to copy or to use; vo2_switch.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="A new file. By default it is named after its kind.")
    ] = None,
    json: Json = False,
) -> None:
    """Write a commented file to start from, or a synthetic measurement to try fitting on."""
    from devsim.cli.starter import write_starter

    path = write_starter(kind, out, profile)
    return print_json({"path": str(path)}) if json else print(f"Wrote {path}")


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
    carry_out_and_print(load_document(experiment, changes), out, json, resume, device)


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")],
    out: Annotated[
        Path | None, typer.Option(help="A new folder for the report. By default DIR itself.")
    ] = None,
    json: Json = False,
    figures: Annotated[
        str | None,
        typer.Option(
            metavar="FORMAT", help="Also write figures for print: pdf, png or svg, or such as pdf,png."
        ),
    ] = None,
    width: Annotated[
        str | None,
        typer.Option(metavar="LENGTH", help="Their width, such as 183mm or 3.5in. By default 89mm."),
    ] = None,
) -> None:
    """Draw a run's report.html again from its tables, and figures for print with their numbers as CSV."""
    from devsim.report.page import write_report
    from devsim.report.printing import COLUMN, read_formats, read_width, write_figures
    from devsim.runs.folder import RunFolder

    formats = [] if figures is None and width is None else read_formats("pdf" if figures is None else figures)
    inches, run_folder = read_width("--width", COLUMN if width is None else width), RunFolder(folder)
    run_folder.read_record()
    path = write_report(run_folder, out and RunFolder.create(out, "report").path, figures=not formats)
    printed = write_figures(run_folder, path.parent, formats, inches) if formats else []
    if json:
        return print_json({"report": str(path)} | ({"figures": list(map(str, printed))} if formats else {}))
    return print("\n".join([f"Report: {path}", *(f"Figure: {each}" for each in printed)]))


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
    model = loaded.model
    kind = "circuit" if model.circuit else f"{'device' if model.device else 'model'} {model.name}"
    print(f"{loaded.name} ({kind}): {loaded.source}\n")
    unset = [
        (name, "not set", f"{p.doc} (bench)")
        for name, p in loaded.settable.items()
        if name not in loaded.parameters
    ]
    return print_table(("", "", ""), [*loaded.rows(), *unset])


def doctor(json: Json = False) -> None:
    """Build and check a kernel on each backend, and say what to do about any problem."""
    from devsim.cli.doctor import examine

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
