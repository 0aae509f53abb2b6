"""The figures of merit of continual learning, and the tables behind them."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from devsim.experiment.training.trials import Trial

_WRITES = ("cells", "writes", "most_writes", "write_energy", "failed_cells")


def validation_score(trial: Trial) -> float:
    return float(np.mean(trial.validation[-1]))


def _scores(trial: Trial) -> dict[str, float]:
    """Transfer is as Lopez-Paz and Ranzato (2017) define it."""
    matrix = np.array(trial.test)
    earlier = range(len(matrix) - 1)
    changes = {
        "forgetting": [matrix[task:-1, task].max() - matrix[-1, task] for task in earlier],
        "backward_transfer": [matrix[-1, task] - matrix[task, task] for task in earlier],
        "forward_transfer": [matrix[task, task + 1] - trial.untrained[task + 1] for task in earlier],
    }
    return {"final_accuracy": matrix[-1].mean()} | {
        name: float(np.mean(c)) if c else 0.0 for name, c in changes.items()
    }


def summary(trials: list[Trial]) -> dict[str, Any]:
    """Return means over the seeds, each with its standard deviation if there are several."""
    found: dict[str, Any] = {}
    for name, values in pd.DataFrame(map(_scores, trials)).items():
        found |= {name: float(values.mean()), f"{name}_std": float(values.std()) if len(trials) > 1 else None}
    for name in _WRITES:
        counts = [(trial.writes or {}).get(name) for trial in trials]
        found[name] = None if None in counts else float(np.mean(np.array(counts)))
    return found | {
        "accuracy_matrix": np.mean([trial.test for trial in trials], 0).tolist(),
        "strength": trials[0].strength,
        "seconds": float(np.mean([trial.seconds for trial in trials])),
    }


def tables(
    candidates: dict[str, list[Trial]], chosen: dict[str, list[Trial]], epochs: int
) -> dict[str, pd.DataFrame]:
    reported = [trial for trials in chosen.values() for trial in trials]
    accuracy = [
        (t.method, t.seed, i + 1, j + 1, value) for t in reported for (i, j), value in np.ndenumerate(t.test)
    ]
    losses = [
        (t.method, t.seed, n // epochs + 1, n % epochs + 1, x)
        for t in reported
        for n, x in enumerate(t.losses)
    ]
    tried = [
        (t.method, t.strength, validation_score(t)) for ts in candidates.values() if len(ts) > 1 for t in ts
    ]
    return {
        "accuracy.csv": pd.DataFrame(accuracy, columns=["method", "seed", "after_task", "task", "accuracy"]),
        "training.csv": pd.DataFrame(losses, columns=["method", "seed", "task", "epoch", "loss"]),
        "selection.csv": pd.DataFrame(tried, columns=["method", "strength", "validation_accuracy"]),
    }
