"""Each kind of result, as text for a terminal."""

from __future__ import annotations

from typing import Any

from devsim.cli.output import print_table
from devsim.config.units import format_quantity
from devsim.report.fit_words import beside_measured, error_text, how_close


def print_result(kind: str, result: dict[str, Any]) -> None:
    printers = {
        "train": _training,
        "train_sweep": _variations,
        "unsupervised": _unsupervised,
        "fit": _fit_each if "yield" in result else _fit,
    }
    (printers | {"iv": _iv, "simulate": _simulation, "sweep": _sweep})[kind](result)
    print()
    for key in ("backend", "table", "profile", "report"):
        if key in result:
            print(f"{key.capitalize()}: {result[key]}")


def print_columns(table: dict[str, Any]) -> None:
    def span(column: dict[str, Any]) -> str:
        if column["min"] is None:
            return "empty"
        unit, ends = column["unit"], (column["min"], column["max"])
        known = column["role"] and unit in ("s", "V", "A", "ohm", "S", "Hz")
        text = " to ".join(
            format_quantity(end, unit) if known else f"{end:.5g} {unit}".strip() for end in ends
        )
        return text + f", {column['missing']:,} missing" * bool(column["missing"])

    print(f"{table['rows']:,} rows\n")
    rows = [(c["name"], c["role"] or "?", span(c), c["basis"]) for c in table["columns"]]
    print_table(("column", "taken for", "range", ""), rows)
    if not any(column["role"] for column in table["columns"]):
        print(
            "\nThe file does not say what its columns are. Name them in turn, as in --columns time:ms,voltage."
        )
    if "report" in table:
        print(f"\nReport: {table['report']}")


_CONTROLS = {"non_spiking": "non-spiking control", "memoryless": "memoryless control"}


def _training(result: dict[str, Any]) -> None:
    controls = {_CONTROLS[name]: each for name, each in (result.get("controls") or {}).items()}
    rows = [
        (
            name,
            f"{m['final_accuracy']:.1%}",
            f"{m['forgetting']:.1%}",
            f"{m['strength']:g}" if m["strength"] else "",
        )
        for name, m in (result["methods"] | controls).items()
    ]
    print_table(("method", "final accuracy", "forgetting", "strength"), rows)
    if pulsed := [
        (name, *_writing(m)) for name, m in result["methods"].items() if m.get("writes") is not None
    ]:
        print()
        print_table(("method", "writes", "write energy", "failed cells"), pulsed)
    if result["setting"]:
        print(f"\nSetting: {result['setting']}-incremental")
    if check := result["check"]:
        _print_check(check["trial"], check)


def _unsupervised(result: dict[str, Any]) -> None:
    scores = {"learned by STDP": result, "untrained": result["untrained"]}
    rows = [(name, f"{each['accuracy']:.1%}", f"{each['silent']:.1%}") for name, each in scores.items()]
    print_table(("weights", "test accuracy", "no answer"), rows)
    if result["writes"] is not None:
        print()
        print_table(("writes", "write energy", "failed cells"), [_writing(result)])
    if check := result["check"]:
        _print_check("The first seed", check)


def _writing(sums: dict[str, Any]) -> tuple[str, str, str]:
    energy = "unknown" if sums["write_energy"] is None else format_quantity(sums["write_energy"], "J", 3)
    return f"{sums['writes']:,.0f}", energy, f"{sums['failed_cells']:,.0f}"


def _print_check(network: str, check: dict[str, Any]) -> None:
    accuracy, energy = check["accuracy"], check["energy"]
    print(
        f"\n{network} on {accuracy['samples']} test samples: {accuracy['fixed_step']:.1%} with the fixed "
        f"step, {accuracy['accurate']:.1%} solved accurately"
    )
    for kind in (kind for kind in ("neurons", "synapses") if energy[kind] is not None):
        print(f"Energy of the {kind} for each inference: {format_quantity(energy[kind], 'J', 3)}")
    for key, title, unit in (("mean_power", "Mean power", "W"), ("peak_current", "Peak current", "A")):
        if check.get(key) is not None:
            print(f"{title}: {format_quantity(check[key], unit, 3)}")
    if check.get("reverse_biased") is not None:
        print(f"Reverse-biased neurons: {check['reverse_biased']:.1%}")


def _variations(result: dict[str, Any]) -> None:
    from devsim.report.variation_figures import shown

    rows = [
        (
            *(shown(row[key], unit) for key, unit in result["units"].items()),
            row["method"],
            f"{row['final_accuracy']:.1%}",
        )
        for row in result["points"]
    ]
    print_table((*result["units"], "method", "final accuracy"), rows)


def _iv(result: dict[str, Any]) -> None:
    rows = [(f"values of {result['source']}", f"{result['points']:,}")]
    rows += [
        (
            point["kind"],
            f"{format_quantity(point['voltage'], 'V', 6)} at {format_quantity(point['current'], 'A')}",
        )
        for point in result["switching_points"]
    ]
    absent = "none at this speed" if result["duration"] else "none in this sweep"
    rows += [(kind, absent) for kind in ("threshold", "hold") if result[kind] is None]
    flags = {"limited": "at compliance", "oscillating": "oscillating"}
    print_table(("", ""), rows + [(text, f"{result[key]:,}") for key, text in flags.items() if result[key]])


def _simulation(result: dict[str, Any]) -> None:
    rows = [("regime", result["regime"]), ("spikes", str(result["spike_count"]))]
    units = {"frequency": "Hz", "amplitude": result["amplitude_unit"], "energy_per_spike": "J"}
    rows += [(n.replace("_", " "), format_quantity(result[n], u, 6)) for n, u in units.items() if result[n]]
    if (result["spikes_per_period"] or 0) > 1:
        rows.append(
            ("period", f"{format_quantity(result['period'], 's', 6)}, {result['spikes_per_period']} spikes")
        )
    if result["interval_scatter"] is not None:
        rows.append(("scatter of intervals", f"{result['interval_scatter']:.2%}"))
    print_table(("", ""), rows)
    if len(devices := result.get("devices", {})) > 1:
        lines = [
            (
                *(name, each["regime"], str(each["spike_count"])),
                format_quantity(each["frequency"], "Hz", 6) if each["frequency"] else "",
                "not locked" if each["phase"] is None else f"{each['phase']:.3f}",
            )
            for name, each in devices.items()
        ]
        print()
        print_table(("device", "regime", "spikes", "frequency", "phase"), lines)


def _fit(result: dict[str, Any]) -> None:
    for file in result["files"]:
        taken = ", ".join(f"{name!r} as {role}" for name, role in list(file["columns"].items())[:4])
        print(f"{file['name']}: {file['kind']}, with {taken}{', ...' * (len(file['columns']) > 4)}")
        if figures := [f"{name} {model} ({real} measured)" for name, model, real in beside_measured(file)]:
            print(f"  {', '.join(figures)}")
    fitted, held_out = ([f for f in result["files"] if f["held_out"] == held] for held in (False, True))
    best, *others = result["ranking"]
    if others:
        print()
        print_table(
            ("model", "error", "parameters", "score", ""),
            [
                (
                    row["profile"],
                    error_text(row["error"], fitted),
                    str(len(row["values"])),
                    "" if row["score"] is None else f"{row['score']:.1f}",
                    "short search" * row["screened"],
                )
                for row in result["ranking"]
            ],
        )
    print(f"\nRun freely, {best['profile']} {how_close(fitted)}.")
    for file in held_out:
        print(f"Held out, {file['name']}: it {how_close([file], 'predicts')} ({file['verdict']}).")
    rows = []
    for name, found in result["parameters"].items():
        value, low, high = (
            "open" if found[k] is None else format_quantity(found[k], found["unit"])
            for k in ("value", "low", "high")
        )
        spread = f"{result['spread'][name]:.1%} from cycle to cycle" if name in result["spread"] else ""
        rows.append(
            (name, value, f"{low} to {high}", "undetermined" if name in result["undetermined"] else spread)
        )
    print()
    print_table(("", "value", "95 % interval", ""), rows)
    print(f"\nVerdict: {result['verdict']}")
    for file in result["files"]:
        if near := file["figures"].get("R_off_near_threshold"):
            print(f"Off resistance near the threshold: {format_quantity(near, 'ohm')} ({file['name']})")
    if result["inherited"]:
        print(f"Inherited, not measured: {', '.join(result['inherited'])}")
    if proposal := result["proposal"]:
        bench = "".join(
            f" --set {name}={format_quantity(proposal[name], unit).replace(' ', '')}"
            for name, unit in result["proposal_units"].items()
        )
        print(f"It should oscillate with: --drive {proposal['drive']:g}{bench}")


def _fit_each(result: dict[str, Any]) -> None:
    counts, devices = dict(result["counts"]), result["devices"]
    print(
        f"{counts.pop('files'):,} files: {', '.join(f'{n:,} {status}' for status, n in counts.items() if n)}"
    )
    print(f"Yield: {result['yield']:.0%} ({devices['working']:,} of {devices['count']:,} devices)")
    print(f"Model: {result['model']}, with an error of {result['error']:.1%}\n")
    rows = [
        (
            name,
            *(
                "" if s[k] is None else format_quantity(s[k], s["unit"], 3)
                for k in ("mean", "devices", "cycles")
            ),
        )
        for name, s in result["spread"].items()
    ]
    rows += [(name, "undetermined", "", "") for name in result["undetermined"]]
    print_table(("", "mean", "s.d. between devices", "s.d. between cycles"), rows)
    print(f"\nVerdict: {result['verdict']}")


def _sweep(result: dict[str, Any]) -> None:
    rows = [(name, f"{count:,} points") for name, count in result["regimes"].items() if count]
    if "frequency" in result:
        rows.append(
            ("frequency", " to ".join(format_quantity(f, "Hz") for f in result["frequency"].values()))
        )
    rows += [
        (key.replace("_", " "), f"{count:,}") for key, count in result.items() if key.endswith("devices")
    ]
    if "uncertainty" in result:
        rows.append(("drawn from the fit", ", ".join(result["uncertainty"]["drawn"])))
        for name, band in result["uncertainty"].get("intervals", {}).items():
            ends = " to ".join(format_quantity(band[end], result["units"][name]) for end in ("low", "high"))
            rows.append((f"{name.replace('_', ' ')}, 95 % interval", ends))
    print_table(("", ""), rows)
