"""Small models without units, written in a line."""

import devsim


def model(equations, states="u", events=None, outputs=None, unknowns=None, **parameters):
    """The input is x, and time is in seconds. `states` lists names, or maps them to their starts."""
    starts = dict.fromkeys(states.split(), 0) if isinstance(states, str) else states
    units = {"s": "s", "V": "V", "W": "W"}
    written = {
        "input": {"x": 1},
        "parameters": {name: {"unit": unit, "default": 1} for name, unit in units.items()}
        | {name: {"unit": 1, "default": float(value)} for name, value in parameters.items()},
        "states": {name: {"unit": 1, "start": start} for name, start in starts.items()},
        "unknowns": unknowns and {name: {"unit": 1, "start": start} for name, start in unknowns.items()},
        "equations": [_per_second(equation) for equation in equations],
        "events": events,
        "outputs": outputs,
    }
    return devsim.load_profile({"model": {key: value for key, value in written.items() if value}})


def _per_second(equation):
    left, right = equation.split(" = ", 1)
    return f"{left} = ({right}) / s" if left.endswith("/dt") else equation


def last(result, name):
    return result.traces[name][-1]


RESET = {"spike": {"when": "u >= 1", "then": "u = 0"}}
