"""The kernels of the product of a matrix of bits [rows, depth] with one of floats [depth, columns].

A row of the result is the sum of the rows of floats that its bits select. The floats are taken a panel
at a time: `block` of their rows, `PANEL_BYTES` wide, which stays in the first cache while a `tile` of rows of
bits passes. A thread owns a tile's columns of one panel through all blocks, so no sum depends on the threads.

Every thread runs the same kernel on one job, whose int64 fields `JOBS` names. Strides are in bytes, or in
bits for bits. Bit 0 of a byte comes first, and `SPARE_BYTES` must be readable after the last.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir

from devsim.compiler.llvm.builder import I1, I8, I16, I32, I64, Function, Value

VECTOR_BYTES = 64
PANEL_BYTES = 4 * VECTOR_BYTES
LONGEST_BLOCK = 240  # a place in a panel must fit in 16 bits
SPARE_BYTES = 48
LIST_SLACK = 16  # bytes after the lists of a tile and block, since they are written eight places at a time
WORDS_PER_TASK = 256

_COUNTERS = ("next_task", "next_thread", "total", "refused")  # start at 0; the last two are results
_SHAPE = ("rows", "depth", "tile", "block", "lists", "starts", "scratch", "scratch_size")
JOBS = {
    "pack": (*_COUNTERS, "values", "size", "bits", "words", "spacing"),
    "unpack": (*_COUNTERS, "values", "size", "bits", "words"),
    "transpose_bits": (*_COUNTERS, "bits", "rows", "columns", "target", "stride", "scratch"),
    "make_lists": (*_COUNTERS, *_SHAPE, "bits", "stride", "room"),
    "product": (*_COUNTERS, *_SHAPE, "columns", "floats", "target", "by_column", "bias", "sums"),
}

_WORDS = ir.VectorType(I64, 4)  # a row's bits in one block
_PLACES = ir.VectorType(I16, 8)
_LENGTHS = LONGEST_BLOCK // 2 + 1


def lists_scratch(tile: int) -> int:
    """Return the bytes that a thread needs."""
    return 8 * _LENGTHS + 48 * tile


def product_scratch(tile: int, block: int) -> int:
    return (2 + block + 1 + tile) * PANEL_BYTES


def module_text(item: int) -> str:
    """Return all kernels, for floats of `item` bytes."""
    writer = _Writer(item)
    for name in JOBS:
        with Function(writer.module, name, 1) as code:
            getattr(writer, name)(code, *code.fields(JOBS[name]))
    return str(writer.module)


def _pieces(size: Value, piece: Any) -> Value:
    return (size + piece - 1) // piece


def _read_bits(code: Function, bits: Value, position: Value, kind: Any) -> Value:
    """Return a word, or a vector of words, that begins at any bit."""
    address, shift = bits + (position >> 3), position & 7
    if kind is not I64:
        shift = shift.splat(kind.count)
    return (code.load(address, kind) >> shift) | (
        code.load(address + 1, kind) << (code.value(8, kind) - shift)
    )


class _Writer:
    def __init__(self, item: int) -> None:
        self.module, self.item, self.lanes = ir.Module(), item, VECTOR_BYTES // item
        self.float = ir.FloatType() if item == 4 else ir.DoubleType()
        self.vector, self.panel_row = self.floats(self.lanes), self.floats(PANEL_BYTES // item)
        self.copy, self.transpose = self._copy(), self._transpose()
        self.add_rows = {
            vectors: self._add_rows(vectors) for vectors in range(1, PANEL_BYTES // VECTOR_BYTES + 1)
        }

    def floats(self, count: int) -> Any:
        return ir.VectorType(self.float, count)

    def pack(self, code: Function, job: Any, at: Any) -> None:
        """Make `words` words of 64 bits, from floats that lie `spacing` apart, and count the ones.

        All threads stop soon after a value that is neither 0 nor 1.
        """
        with code.tickets(at.next_task, _pieces(job.words, WORDS_PER_TASK)) as task:
            index, end = (
                code.variable(task * WORDS_PER_TASK),
                ((task + 1) * WORDS_PER_TASK).at_most(job.words),
            )
            others, total = code.variable(code.add_atomically(at.refused, 0)), code.variable(0)
            with code.repeat_while(lambda: (index.value < end) & others.value.equals(0)):
                begin, word = index.value * job.spacing, code.variable(0)
                source, left = job.values + begin * self.item, job.size - begin
                with code.either(left >= 64) as (whole, part):
                    with whole:
                        for line in range(0, 64 * self.item, VECTOR_BYTES):
                            code.prefetch(source + 16 * self.item * job.spacing + line)
                        values = code.load(source, self.floats(64))
                        word.value = values.equals(1).view(I64)
                        others.value = values.differs(0).view(I64) ^ word.value
                    with part, code.range(0, left) as lane:
                        value = code.load(source + lane * self.item, self.float)
                        word.value |= value.equals(1).to(I64) << lane
                        others.value |= (value.differs(0) ^ value.equals(1)).to(I64)
                code.store(job.bits + index.value * 8, word.value)
                total.value += word.value.bit_count()
                index.value += 1
            code.add_atomically(at.total, total.value)
            code.add_atomically(at.refused, others.value.differs(0).to(I64))

    def unpack(self, code: Function, job: Any, at: Any) -> None:
        with (
            code.tickets(at.next_task, _pieces(job.words, WORDS_PER_TASK)) as task,
            code.range(task * WORDS_PER_TASK, ((task + 1) * WORDS_PER_TASK).at_most(job.words)) as index,
        ):
            word = code.load(job.bits + index * 8)
            target, left = job.values + index * (64 * self.item), job.size - index * 64
            with code.either(left >= 64) as (whole, part):
                with whole:
                    code.store(target, code.emit("uitofp", word.view(ir.VectorType(I1, 64)), self.floats(64)))
                with part, code.range(0, left) as lane:
                    code.store(target + lane * self.item, code.emit("uitofp", (word >> lane) & 1, self.float))

    def transpose_bits(self, code: Function, job: Any, at: Any) -> None:
        """Work in squares of 64, so the target is padded to whole squares, with bits that mean nothing."""
        square, scratch = ir.VectorType(I64, 64), job.scratch + code.add_atomically(at.next_thread, 1) * 512
        with (
            code.tickets(at.next_task, _pieces(job.columns, 64)) as task,
            code.range(0, job.rows, 64) as first,
        ):
            with code.range(0, 64) as i:
                position = (first + i).at_most(job.rows - 1) * job.columns + task * 64
                code.store(scratch + i * 8, _read_bits(code, job.bits, position, I64))
            words = code.load(scratch, square)
            for size in (32, 16, 8, 4, 2, 1):  # swap the off-diagonal quarters of ever smaller squares
                low = sum(1 << bit for bit in range(64) if not bit & size)
                kept = [~low if row & size else low for row in range(64)]
                partners = [row - size + 64 if row & size else row + size for row in range(64)]
                moved = (words << size).shuffled(partners, words >> size)
                words = (words & kept) | (moved & [~mask for mask in kept])
            code.store(scratch, words)
            with code.range(0, 64) as i:
                code.store(
                    job.target + (((task * 64 + i) * job.stride + first) >> 3), code.load(scratch + i * 8)
                )

    def make_lists(self, code: Function, job: Any, at: Any) -> None:
        """Write, for each tile and block, its rows as uint16: (row, pairs, 2 x pairs places in the panel).

        They are sorted by length, since a mispredicted end of a list costs as much as adding it up.
        An odd list is filled up with the place of a row of zeros. Beyond `room` bytes, the job is refused.
        """
        ones = [[bit * PANEL_BYTES for bit in range(8) if octet >> bit & 1] for octet in range(256)]
        places = code.table("places", _PLACES, [(each + [0] * 8)[:8] for each in ones])
        ranks = job.scratch + code.add_atomically(at.next_thread, 1) * job.scratch_size
        words = ranks + 8 * _LENGTHS
        lengths, order = words + 32 * job.tile, words + 40 * job.tile
        blocks = _pieces(job.depth, job.block)

        def count_up(length: Value) -> Value:
            before = code.load(ranks + length * 8)
            code.store(ranks + length * 8, before + 1)
            return before

        with code.tickets(at.next_task, _pieces(job.rows, job.tile) * blocks) as task:
            first, begin = task // blocks * job.tile, task % blocks * job.block
            rows, depth = (job.rows - first).at_most(job.tile), (job.depth - begin).at_most(job.block)
            bit_numbers = code.value(list(range(256)), ir.VectorType(I16, 256))
            inside, total = (bit_numbers < depth.to(I16).splat(256)).view(_WORDS), code.variable(0)
            with code.range(0, _LENGTHS) as length:
                code.store(ranks + length * 8, 0)
            with code.range(0, rows) as row:
                found = _read_bits(code, job.bits, (first + row) * job.stride + begin, _WORDS) & inside
                length = (code.intrinsic("vector.reduce.add.v4i64", I64, found.bit_count()) + 1) >> 1
                code.store(words + row * 32, found)
                code.store(lengths + row * 8, length)
                count_up(length)
                total.value += length
            shorter = code.variable(0)
            with code.range(0, _LENGTHS) as length:
                count = code.load(ranks + length * 8)
                code.store(ranks + length * 8, shorter.value)
                shorter.value += count
            with code.range(0, rows) as row:
                code.store(order + count_up(code.load(lengths + row * 8)) * 8, row)

            size = (rows + total.value) * 4 + LIST_SLACK
            used = code.add_atomically(at.total, size)
            cursor, full = code.variable(job.lists + used), job.room < used + size
            code.add_atomically(at.refused, full.to(I64))
            code.store(job.starts + task * 8, cursor.value)
            with code.range(0, code.where(full, 0, rows)) as rank:
                row = code.load(order + rank * 8)
                length = code.load(lengths + row * 8)
                code.store(cursor.value, row.to(I16))
                code.store(cursor.value + 2, length.to(I16))
                end, base = code.variable(cursor.value + 4), code.variable(code.value(0, _PLACES))
                with code.range(words + row * 32, words + row * 32 + _pieces(depth, 8), 2) as address:
                    for offset in range(2):
                        octet = code.load(address + offset, I8).to(I64)
                        code.store(end.value, code.load(places + octet * 16, _PLACES) + base.value)
                        end.value += octet.bit_count() * 2
                        base.value += 8 * PANEL_BYTES
                code.store(end.value, (job.block * PANEL_BYTES).to(I16))
                cursor.value += (length + 1) * 4

    def product(self, code: Function, job: Any, at: Any) -> None:
        """With `by_column` the floats are given transposed, and otherwise the target is written so.

        `sums` receives the sum of all rows of floats. If that is not finite the job is refused, since
        0 x inf is not 0.
        """
        item, across = self.item, PANEL_BYTES // self.item
        bias = job.scratch + code.add_atomically(at.next_thread, 1) * job.scratch_size
        sums, panel = bias + PANEL_BYTES, bias + 2 * PANEL_BYTES
        results, zeros = panel + (job.block + 1) * PANEL_BYTES, code.value(0, self.panel_row)
        blocks, panels = _pieces(job.depth, job.block), _pieces(job.columns, across)
        by_column, pitch = job.by_column.differs(0), job.columns * item
        stride = code.where(by_column, job.depth * item, pitch)
        downwards, sideways = code.where(by_column, item, stride), code.where(by_column, stride, item)
        with code.tickets(at.next_task, _pieces(job.rows, job.tile) * panels) as task:
            first, column = task // panels * job.tile, task % panels * across
            rows, width = (job.rows - first).at_most(job.tile), (job.columns - column).at_most(across)
            with code.range(bias, results, PANEL_BYTES) as address:
                code.store(address, zeros)
            with code.when(job.bias.differs(0)):
                code.call(self.copy, job.bias + column * item, 0, bias, 0, 1, width)
            with code.range(0, blocks) as block:
                depth, source = (
                    (job.depth - block * job.block).at_most(job.block),
                    job.floats + column * sideways,
                )
                source += block * job.block * downwards
                with code.either(by_column) as (then, otherwise):
                    with then:
                        code.call(self.transpose, source, stride, panel, PANEL_BYTES, width, depth)
                    with otherwise:
                        code.call(self.copy, source, stride, panel, PANEL_BYTES, depth, width)
                with code.when(first.equals(0)):
                    total = code.variable(zeros)
                    with code.range(0, depth) as row:
                        total.value += code.load(panel + row * PANEL_BYTES, self.panel_row)
                    code.store(sums, code.load(sums, self.panel_row) + total.value)
                lists, later = code.load(job.starts + (task // panels * blocks + block) * 8), block.differs(0)
                before = (code.where(later, results, bias), code.where(later, PANEL_BYTES, 0))
                following = (
                    source + job.block * downwards,
                    stride,
                    stride * code.where(by_column, width, depth),
                )
                for vectors, add_rows in self.add_rows.items():
                    with code.when(_pieces(width, self.lanes).equals(vectors)):
                        code.call(add_rows, lists, rows, panel, results, *before, *following)
            with code.either(by_column) as (then, otherwise):
                with then:
                    target = job.target + first * pitch + column * item
                    code.call(self.copy, results, PANEL_BYTES, target, pitch, rows, width)
                with otherwise:
                    target = job.target + (column * job.rows + first) * item
                    code.call(self.transpose, results, PANEL_BYTES, target, job.rows * item, rows, width)
            with code.when(first.equals(0)):
                found = code.load(sums, self.panel_row)
                unbounded = (found - found).differs(0).view(ir.IntType(across)).differs(0)
                code.add_atomically(at.refused, unbounded.to(I64))
                with code.when(job.sums.differs(0)):
                    code.call(self.copy, sums, 0, job.sums + column * item, 0, 1, width)

    def _add_rows(self, vectors: int) -> Function:
        """Add each list's rows of the panel to `before`. Meanwhile fetch the `following` panel, a line a list."""
        kind = self.floats(vectors * self.lanes)
        with Function(self.module, f"add_rows{vectors}", 9) as code:
            lists, rows, panel, results, before, before_stride, following, stride, span = code.arguments
            cursor, ahead = code.variable(lists), code.variable(0)
            with code.range(0, rows):
                head = code.load(cursor.value, I32).to(I64)
                row, end = head & 0xFFFF, cursor.value + ((head >> 16) + 1) * 4
                code.prefetch(following + ahead.value)
                ahead.value += stride
                ahead.value = code.where(ahead.value < span, ahead.value, ahead.value - span + VECTOR_BYTES)
                total = code.variable(code.value(0, kind))
                with code.range(cursor.value + 4, end, 4) as address:
                    pair = code.load(address, I32).to(I64)
                    # In pairs, or each sum would wait for the last.
                    total.value += code.load(panel + (pair & 0xFFFF), kind) + code.load(
                        panel + (pair >> 16), kind
                    )
                code.store(
                    results + row * PANEL_BYTES, code.load(before + row * before_stride, kind) + total.value
                )
                cursor.value = end
        return code

    def _copy(self) -> Function:
        with Function(self.module, "copy", 6) as code:
            source, source_stride, target, target_stride, rows, columns = code.arguments
            rest = columns % self.lanes
            whole = (columns - rest) * self.item
            with code.range(0, rows) as row:
                start, goal = source + row * source_stride, target + row * target_stride
                with code.range(0, whole, VECTOR_BYTES) as offset:
                    code.prefetch(start + offset + 16 * source_stride)
                    code.prefetch(goal + offset + 16 * target_stride)
                    code.store(goal + offset, code.load(start + offset, self.vector))
                with code.when(rest.differs(0)):
                    code.copy_lanes(start + whole, goal + whole, self.vector, rest)
        return code

    def _transpose(self) -> Function:
        """The source is [rows, columns]."""
        lanes, half, item = self.lanes, self.lanes // 2, self.item
        woven = [[begin + lane // 2 + lane % 2 * lanes for lane in range(lanes)] for begin in (0, half)]
        with Function(self.module, "transpose", 6) as code:
            source, source_stride, target, target_stride, rows, columns = code.arguments
            with code.range(0, rows, lanes) as row, code.range(0, columns, lanes) as column:
                start = source + row * source_stride + column * item
                goal = target + column * target_stride + row * item
                height, width = (rows - row).at_most(lanes), (columns - column).at_most(lanes)
                with code.either((height + width).equals(2 * lanes)) as (whole, part):
                    with whole:
                        square = [code.load(start + i * source_stride, self.vector) for i in range(lanes)]
                        for _ in range(half.bit_length()):
                            square = [
                                square[i].shuffled(w, square[i + half]) for i in range(half) for w in woven
                            ]
                        for i, vector in enumerate(square):
                            code.store(goal + i * target_stride, vector)
                    with part, code.range(0, height) as down, code.range(0, width) as along:
                        value = code.load(start + down * source_stride + along * item, self.float)
                        code.store(goal + along * target_stride + down * item, value)
        return code
