"""Take a network's fixed steps under many constant drives. It is written in the Python of `compiler.llvm.language`."""

from __future__ import annotations

from devsim.compiler.llvm.language import Floats, Table, call, lane

LANES = 8


class FixedStepRun:
    advance: int  # from the states, the drive and the coefficients, to the next states and the spike
    states: int
    size: int  # of all that it takes
    blocks: int  # of drives, one for each lane
    steps: float
    substeps: int
    enough: float  # spikes, after which a drive needs no more steps
    given: Table  # what `advance` takes at the start
    drives: Table
    found: Table  # for each drive: its spikes, the steps with any, and the substeps between the first two
    now: Floats
    out: Floats


def count_spikes(run: FixedStepRun) -> None:
    place = lane()
    for _ in range(run.blocks):
        for i in range(run.size):
            run.now[i] = run.given[i]
        run.now[run.states] = run.drives[place]
        step = spikes = firing = between = 0.0
        while step < run.steps and spikes < run.enough:
            before = spikes
            for _substep in range(run.substeps):
                call(run.advance, run.now, run.out)
                for i in range(run.states):
                    run.now[i] = run.out[i]
                between += 1.0 if spikes == 1.0 else 0.0
                spikes += 1.0 if run.out[run.states] == 1.0 else 0.0
            step, firing = step + 1.0, firing + (1.0 if spikes > before else 0.0)
        run.found[3.0 * place], run.found[3.0 * place + 1.0] = spikes, firing
        run.found[3.0 * place + 2.0] = between
        place += LANES
