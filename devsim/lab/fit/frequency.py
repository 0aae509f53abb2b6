"""Frequency against a constant drive."""

from __future__ import annotations

import numpy as np

from devsim.compiler.phases import phases_of
from devsim.errors import DevsimError
from devsim.lab.fit.evidence import Axis, Evidence, Landmark, Series, Values
from devsim.lab.fit.measurement import Measurement
from devsim.lab.fit.response import bearing_on
from devsim.lab.regime import judge
from devsim.physics.model import Model
from devsim.solver.drive import UNIT_DRIVE
from devsim.solver.solve import solver_of

_PERIODS = 20  # simulated, of the slowest measured oscillation


class Frequencies(Evidence):
    kind = "frequency"
    advice = "Frequencies alone fix few values. Add an oscillation trace or an I-V loop."

    def __init__(self, model: Model, data: Measurement, drive_role: str) -> None:
        super().__init__(model, data)
        self.drive, self.frequency = data.take(drive_role, "frequency")
        if self.frequency.min() < 0 or np.count_nonzero(self.frequency) < 3:
            raise DevsimError(
                "got fewer than three frequencies above 0, or a negative one. Write 0 where it is silent."
            )
        self.phases = phases_of(model)

    def parameters(self) -> set[str]:
        return bearing_on(self.model) - {self.model.input}

    def _frequencies(self, values: Values) -> np.ndarray:
        if self.phases:
            return self.phases.frequency({**values, self.model.input: self.drive[:, None]})
        duration = _PERIODS / self.frequency[self.frequency > 0].min()
        outcome = solver_of(self.model).many(
            values, UNIT_DRIVE, self.drive, duration, 1e-9, most_steps=1_000_000
        )
        found = judge(self.model, values, outcome, duration, steady=True)["frequency"]
        return np.where(outcome.summaries["status"], np.nan, found)

    def rough(self, values: Values) -> np.ndarray:
        found, typical = self._frequencies(values), self.frequency.max() / 3
        return np.arcsinh(np.where(self.frequency > 0, found, np.maximum(found, 0)) / typical) - np.arcsinh(
            self.frequency / typical
        )

    def compare(self, values: Values) -> tuple[list[Series], list[Landmark]]:
        drive = Axis("drive", self.model.input_unit, self.drive)
        return [
            Series("frequency", "Hz", drive, self.frequency, np.maximum(self._frequencies(values), 0))
        ], []
