"""Frequency against a constant drive."""

from __future__ import annotations

import numpy as np

from devsim.analysis.regime import judge
from devsim.analysis.relaxation import oscillator_of
from devsim.errors import DevsimError
from devsim.fitting.measurement import Measurement
from devsim.fitting.objectives.objective import Axis, Feature, Objective, Series, Values
from devsim.fitting.objectives.response import bearing_on
from devsim.physics.model import Model
from devsim.solver.drive import UNIT_DRIVE
from devsim.solver.solve import solver_of

_PERIODS = 20  # simulated, of the slowest measured oscillation


class Frequencies(Objective):
    kind = "frequency"
    advice = "Frequencies alone fix few values. Add an oscillation trace or an I-V loop."

    def __init__(self, model: Model, data: Measurement, drive_role: str) -> None:
        super().__init__(model, data)
        self.drive, self.frequency = data.take(drive_role, "frequency")
        if self.frequency.min() < 0 or np.count_nonzero(self.frequency) < 3:
            raise DevsimError(
                "got fewer than three frequencies above 0, or a negative one. Write 0 where it is silent."
            )
        self.oscillator = oscillator_of(model)

    def parameters(self) -> set[str]:
        return bearing_on(self.model) - {self.model.input}

    def _frequencies(self, values: Values) -> np.ndarray:
        if self.oscillator:
            return self.oscillator.frequency({**values, self.model.input: self.drive[:, None]})
        duration = _PERIODS / self.frequency[self.frequency > 0].min()
        outcome = solver_of(self.model).many(
            values, UNIT_DRIVE, self.drive, duration, 1e-9, max_steps=1_000_000
        )
        found = judge(self.model, values, outcome, duration, steady=True)["frequency"]
        return np.where(outcome.summaries["status"], np.nan, found)

    def rough(self, values: Values) -> np.ndarray:
        found, typical = self._frequencies(values), self.frequency.max() / 3
        return np.arcsinh(np.where(self.frequency > 0, found, np.maximum(found, 0)) / typical) - np.arcsinh(
            self.frequency / typical
        )

    def compare(self, values: Values) -> tuple[list[Series], list[Feature]]:
        drive = Axis("drive", self.model.input_unit, self.drive)
        return [
            Series("frequency", "Hz", drive, self.frequency, np.maximum(self._frequencies(values), 0))
        ], []
