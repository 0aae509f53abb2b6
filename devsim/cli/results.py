"""Each kind of result, as text for a terminal."""

from __future__ import annotations

from typing import Any

from devsim.cli.output import print_table
from devsim.physics.units import format_quantity


def print_result(kind: str, result: dict[str, Any]) -> None:
    {"train": _training, "simulate": _simulation, "sweep": _sweep}[kind](result)
    print()
    for key in ("backend", "table", "profile", "report"):
        if key in result:
            print(f"{key.capitalize()}: {result[key]}")


def _training(result: dict[str, Any]) -> None:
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


def _simulation(result: dict[str, Any]) -> None:
    rows = [("regime", result["regime"]), ("spikes", str(result["spike_count"]))]
    units = {"frequency": "Hz", "amplitude": result["amplitude_unit"], "energy_per_spike": "J"}
    rows += [(n.replace("_", " "), format_quantity(result[n], u, 6)) for n, u in units.items() if result[n]]
    print_table(("", ""), rows)


def _sweep(result: dict[str, Any]) -> None:
    rows = [(name, f"{count:,} points") for name, count in result["regimes"].items() if count]
    if "frequency" in result:
        rows.append(
            ("frequency", " to ".join(format_quantity(f, "Hz") for f in result["frequency"].values()))
        )
    rows += [
        (key.replace("_", " "), f"{count:,}") for key, count in result.items() if key.endswith("devices")
    ]
    print_table(("", ""), rows)
