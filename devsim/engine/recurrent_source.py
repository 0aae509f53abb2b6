"""Source text of the CPU kernels for neurons that feed their output back to each other.

Samples are independent, so a thread claims a group of them and takes it through all of time, with no barrier. Its
scratch memory is a stack of planes [group, pitch]. Forward keeps the states at the start of each window of steps,
and backward recomputes a window at a time, so that it stays in cache. All offsets, strides and sizes are in bytes.
"""

from __future__ import annotations

from devsim.compiler.printer import block
from devsim.compiler.program import Program
from devsim.engine.cpu_source import Writer

# The int64 fields of a job. A null address means "not given" or "not wanted".
JOB = (
    "next_group", "next_thread",  # counters that start at 0
    "steps", "batch", "group", "size",  # counts: of time steps, all samples, those in a group, and neurons
    "pitch", "scratch", "scratch_size",  # between the samples of a plane; per thread
    "coefficients",  # [K], or [K, pitch]
    "product", "matrix", "offset",  # see `recurrent_products`
    "inputs", "input_stride",  # forward: the input; backward: the drives
    "first",  # [S + 1, B, N]: the states and the output before the first step; backward: its gradient
    "spikes", "spike_stride",  # forward: the output; backward: its gradient
    "last",  # [S + 1, B, N]; forward: the output; backward: its gradient
    "drives",  # [T, B, N]; forward: input plus feedback; backward: its gradient
    "borders",  # [windows, S, B, N]
    "g_coefficients",  # [K, B, N]
)  # fmt: skip

_WINDOW = 8  # substeps
# The first planes: what the product takes, what it gives, and its lists (of int32, so one plane holds them).
_VALUES, _SUMS, _LISTS, _STATES = range(4)


def window_steps(program: Program) -> int:
    return max(_WINDOW // program.substeps, 1)


def forward_planes(program: Program) -> int:
    return _STATES + len(program.states)


def backward_planes(program: Program) -> int:
    return _history(program) + len(program.states) * window_steps(program) * program.substeps


def _history(program: Program) -> int:
    """In backward, the gradients of the states and coefficients come first, then the states before each substep."""
    return forward_planes(program) + len(program.coefficients)


def _load(plane: int | str) -> str:
    return f"load(here + ({plane}) * plane, FULL)"


def _store(plane: int | str, value: str) -> str:
    return f"store(here + ({plane}) * plane, FULL, {value})"


class RecurrentWriter(Writer):
    def over_groups(self, *body: str | list[str]) -> str:
        uniform = [f"c{k} = broadcast(coefficients + {k * self.bits // 8})" for k in self.coefficients]
        lines = block(
            "def kernel(job):",
            (f"{name} = job[{index}]" for index, name in enumerate(JOB) if index >= 2),
            "scratch += take_ticket(job, 1) * scratch_size",
            f"width = size * {self.bits // 8}",
            "row, plane = batch * width, group * pitch",
            "mode = flush_subnormals()",
            "zero = constant(0.0)",
            self.printer.constants(),
            [] if self.per_neuron else uniform,
            "begin = take_ticket(job, 0) * group",
            block(
                "while begin < batch:",
                "samples = min(group, batch - begin)",
                *body,
                "begin = take_ticket(job, 0) * group",
            ),
            "restore_float_mode(mode)",
        )
        return self.module(lines, "from devsim.engine.recurrent_products import call\n")

    def over_group(self, *body: str | list[str]) -> list[str]:
        """Loop over the group's vectors: `here` is the address in the first plane, `at` the offset in a step."""
        loads = [f"c{k} = load(coefficients + {k} * pitch + j, FULL)" for k in self.coefficients]
        head = ["here = scratch + b * pitch + j", "at = (begin + b) * width + j", "left = width - j"]
        vectors = block("for j in range(0, width, FULL):", head, loads * self.per_neuron, *body)
        return block("for b in range(samples):", vectors)

    def multiply(self) -> str:
        values, sums, lists = (f"scratch + {plane} * plane" for plane in (_VALUES, _SUMS, _LISTS))
        return f"call(product, ({values}, matrix, offset, {sums}, samples, size, pitch, {lists}))"

    def states_from(self, plane: int | str) -> list[str]:
        return [f"s{i} = {_load(f'{plane} + {i}')}" for i in self.states]

    def states_to(self, plane: int | str) -> list[str]:
        return [_store(f"{plane} + {i}", f"s{i}") for i in self.states]

    def forward(self) -> str:
        program, count, window = self.program, len(self.states), window_steps(self.program)
        names = [*(f"s{i}" for i in self.states), "spike"]
        at_rest = [*(f"c{k}" for k in program.start), "zero"]
        start = self.over_group(
            [
                f"{name} = load(first + {i} * row + at, left) if first else {at_rest[i]}"
                for i, name in enumerate(names)
            ],
            self.states_to(_STATES),
            _store(_VALUES, "spike"),
        )
        border = self.over_group(
            self.states_from(_STATES),
            [f"store(borders + (t // {window} * {count} + {i}) * row + at, left, s{i})" for i in self.states],
        )
        advance = self.over_group(
            "prefetch(inputs + (t + 1) * input_stride + at)",
            "prefetch(spikes + (t + 1) * row + at)",
            f"x = load(inputs + t * input_stride + at, left) + {_load(_SUMS)}",
            block(
                "if drives:", "prefetch(drives + (t + 1) * row + at)", "store(drives + t * row + at, left, x)"
            ),
            self.states_from(_STATES),
            self.step(),
            self.states_to(_STATES),
            _store(_VALUES, "spike"),
            "store(spikes + t * row + at, left, spike)",
        )
        finish = self.over_group(
            self.states_from(_STATES),
            f"spike = {_load(_VALUES)}",
            [f"store(last + {i} * row + at, left, {name})" for i, name in enumerate(names)],
        )
        return self.over_groups(
            start,
            block(
                "for t in range(steps):",
                block(f"if borders and t % {window} == 0:", border),
                self.multiply(),
                advance,
            ),
            finish,
        )

    def backward(self, learn: bool) -> str:
        program, count, substeps = self.program, len(self.states), self.program.substeps
        window, history = window_steps(program), _history(program)
        learned = list(self.coefficients) if learn else []
        shares = [f"c{k}" for k in learned if f"c{k}" in program.gradients]
        planes = {f"g_s{i}": _STATES + i for i in program.smooth}
        planes |= {f"g_c{k}": _STATES + count + k for k in learned}

        def load(names: list[str]) -> list[str]:
            return [f"{name} = {_load(planes[name])}" for name in names]

        def store(names: list[str]) -> list[str]:
            return [_store(planes[name], name) for name in names]

        seed = self.over_group(
            [f"{name} = zero" for name in [*planes, "g_spike"]],
            block(
                "if last:",
                (f"g_s{i} = load(last + {i} * row + at, left)" for i in program.smooth),
                f"g_spike = load(last + {count} * row + at, left)",
            ),
            store(list(planes)),
            _store(_SUMS, "g_spike"),
        )
        border = self.over_group(
            [f"s{i} = load(borders + (w * {count} + {i}) * row + at, left)" for i in self.states],
            self.states_to(history),
        )
        recompute = self.over_group(
            f"x = load(inputs + (since + n // {substeps}) * row + at, left)",
            self.states_from(f"{history} + n * {count}"),
            self.printer.assign([(f"s{i}", program.forward[i]) for i in self.states]),
            self.states_to(f"{history} + (n + 1) * {count}"),
        )

        before = self.states_from(f"{history} + ((t - since) * {substeps} + n) * {count}")
        step = self.adjoint_step(before, shares)
        carried = [*(f"g_s{i}" for i in program.smooth), *(f"g_{name}" for name in shares)]
        reverse = self.over_group(
            f"prefetch(inputs + (t - {window}) * row + at)",
            "prefetch(spikes + (t - 1) * spike_stride + at)",
            "prefetch(drives + (t - 1) * row + at)",
            "x = load(inputs + t * row + at, left)",
            f"g_spike = load(spikes + t * spike_stride + at, left) + {_load(_SUMS)}",
            load(carried),
            step,
            store(carried),
            _store(_VALUES, "g_x"),
            "store(drives + t * row + at, left, g_x)",
        )

        to_first = [*(f"g_s{i}" if i in program.smooth else "zero" for i in self.states), _load(_SUMS)]
        to_start = [
            f"g_c{program.start[i]} = g_c{program.start[i]} + g_s{i}" for i in program.smooth if learn
        ]
        finish = self.over_group(
            load(list(planes)),
            block("if first:", (f"store(first + {i} * row + at, left, {g})" for i, g in enumerate(to_first))),
            block("else:", to_start),
            [f"store(g_coefficients + {k} * row + at, left, g_c{k})" for k in learned],
        )
        return self.over_groups(
            seed,
            block(
                f"for w in range((steps - 1) // {window}, -1, -1):",
                f"since = w * {window}",
                f"until = min(since + {window}, steps)",
                border,
                block(f"for n in range((until - since) * {substeps} - 1):", recompute),
                block("for t in range(until - 1, since - 1, -1):", reverse, self.multiply()),
            ),
            finish,
        )
