"""The commands. Each imports its own machinery, so that `--help` answers at once."""

from pathlib import Path
from typing import Annotated, Any

import typer

import devsim
from devsim.cli.output import print_json, print_table, progress_bar

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object, with numbers in SI.")]
Changes = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Such as C_m=2nF.")]


def _changed_profile(profile: str, changes: list[str] | None) -> Any:
    from devsim.physics.field import Field, split_assignment

    return devsim.load_profile(profile).changed(Field.of(dict(map(split_assignment, changes or ())), "--set"))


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
    device: Annotated[
        str | None, typer.Option(help="Such as cpu or cuda:1. By default a GPU, if there is one.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The run folder. By default a new one under runs/.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Keep the finished trials in the run folder.")
    ] = False,
    json: Json = False,
) -> None:
    """Train a network of device neurons on one task after another, and write a report."""
    from devsim.experiment.run import run_experiment, total_epochs
    from devsim.experiment.settings import load_experiment
    from devsim.experiment.team import joined_team

    loaded = load_experiment(experiment, changes or ())
    with joined_team() as team, progress_bar(total_epochs(loaded), shown=team.rank == 0) as advance:
        result = run_experiment(loaded, out, device, resume, advance, team)
    if result is None:
        return None
    if json:
        return print_json(result)
    rows = [
        (
            name,
            f"{m['final_accuracy']:.1%}",
            f"{m['forgetting']:.1%}",
            f"{m['strength']:g}" if m["strength"] else "",
        )
        for name, m in result["methods"].items()
    ]
    print_table(("method", "final accuracy", "forgetting", "strength"), rows)
    return print(f"\nBackend: {result['backend']}\nReport: {result['report']}")


@app.command()
def simulate(
    profile: Annotated[str, typer.Argument(help="A built-in profile, or a YAML file.")],
    drive: Annotated[
        str,
        typer.Option(
            help="5V, step:FROM:TO:TIME, ramp:FROM:TO, pulse:LOW:HIGH:WIDTH:PERIOD, "
            "sine:OFFSET:AMPLITUDE:FREQUENCY, or a CSV file of time and value."
        ),
    ],
    duration: Annotated[str, typer.Option(help="Such as 1ms.")],
    changes: Changes = None,
    noise: Annotated[str | None, typer.Option(help="Standard deviation of noise on the drive.")] = None,
    noise_interval: Annotated[str | None, typer.Option(help="How long each noise value is held.")] = None,
    seed: Annotated[int, typer.Option(help="Of the noise.")] = 0,
    tolerance: Annotated[float, typer.Option(help="Relative error of each step.")] = 1e-9,
    out: Annotated[
        Path | None, typer.Option(help="The run folder. By default a new one under runs/.")
    ] = None,
    json: Json = False,
) -> None:
    """Simulate one device accurately: its waveforms, frequency and regime."""
    from devsim.experiment.simulation import save_simulation
    from devsim.physics.units import format_quantity

    device = _changed_profile(profile, changes)
    settings = {
        "drive": drive,
        "duration": duration,
        "noise": noise,
        "noise_interval": noise_interval,
        "seed": seed,
        "tolerance": tolerance,
    }
    simulation = devsim.simulate(device, **settings)
    result = simulation.summary() | save_simulation(simulation, settings, out)
    if json:
        return print_json(result)
    rows = [("regime", result["regime"]), ("spikes", str(result["spike_count"]))]
    figures = {
        "frequency": "Hz",
        "amplitude": "V" if "voltage" in device.model.outputs else "1",
        "energy_per_spike": "J",
    }
    rows += [
        (name.replace("_", " "), format_quantity(result[name], u, 6))
        for name, u in figures.items()
        if result[name]
    ]
    print_table(("", ""), rows)
    return print(f"\nReport: {result['report']}")


@app.command()
def export(
    profile: Annotated[str, typer.Argument(help="A built-in profile, or a YAML file.")],
    to: Annotated[str, typer.Option(help="The format: spice.")],
    drive: Annotated[str | None, typer.Option(help="As for simulate. It adds a test bench.")] = None,
    duration: Annotated[str | None, typer.Option(help="Of the test bench.")] = None,
    changes: Changes = None,
    out: Annotated[Path | None, typer.Option(help="A new file. By default the netlist is printed.")] = None,
    json: Json = False,
) -> None:
    """Write a device as a SPICE subcircuit, or as a whole test bench for ngspice."""
    from devsim.errors import DevsimError, check_choice
    from devsim.files import write_text
    from devsim.lab.export import spice_netlist

    check_choice("--to", to, ["spice"])
    if out is not None and out.exists():
        raise DevsimError(f"{out}: the file exists. Give --out a new name.")
    netlist = spice_netlist(_changed_profile(profile, changes), drive, duration)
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
