"""Products with a matrix of spikes on the CPU, which add up only what the spikes select.

Tensors are contiguous, and float32 or float64. No result depends on the number of threads.
"""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from devsim.compiler.llvm import builder, jit
from devsim.engine import sparse_source
from devsim.engine.buffers import empty
from devsim.engine.sparse_source import (
    JOBS,
    LIST_SLACK,
    LONGEST_BLOCK,
    PANEL_BYTES,
    SPARE_BYTES,
    VECTOR_BYTES,
)
from devsim.engine.threads import run_on_threads

DTYPES = (torch.float32, torch.float64)

_TALLEST_TILE = 1024  # rows, whose sums stay in the second cache
_BLOCK = 144  # rows of a panel that stay in the first cache
_FEW_SPIKES = 0.06  # below this share, passing over the sums costs more than missing that cache
_WORK_PER_THREAD = 32_768  # vectors, below which waking a thread costs more than it saves
_SAMPLED_WORDS = 48
_SLOTS = {kernel: {name: index for index, name in enumerate(names)} for kernel, names in JOBS.items()}
_Job = ctypes.c_int64 * max(map(len, JOBS.values()))


class Spikes(NamedTuple):
    """A flattened tensor as uint8 with eight spikes in each, lowest bit first; and how many are 1."""

    bits: Tensor
    fired: int


@functools.cache
def _kernels(item: int) -> tuple[dict[str, int], jit.Library]:
    sources = b"".join(Path(str(module.__file__)).read_bytes() for module in (sparse_source, builder))
    code = jit.cached(sources + bytes([item]), lambda: jit.object_code(sparse_source.module_text(item), True))
    library = jit.Library(code)
    return {name: library.address(name) for name in JOBS}, library


def _threads(work: float) -> int:
    return max(1, min(torch.get_num_threads(), int(work) // _WORK_PER_THREAD))


def _launch(kernel: str, item: int, threads: int, **fields: Any) -> int | None:
    """Return the job's total, or None if the kernel refused it."""
    job, slots = _Job(), _SLOTS[kernel]
    for name, value in fields.items():
        if value is not None:
            job[slots[name]] = value if isinstance(value, int) else value.data_ptr()
    addresses, _library = _kernels(item)  # held, since threads that race to load it each get their own
    run_on_threads(addresses[kernel], ctypes.addressof(job), threads)
    return None if job[slots["refused"]] else job[slots["total"]]


def _bytes(count: int) -> Tensor:
    return torch.empty(count, dtype=torch.uint8, device="cpu")


def _pieces(size: int, piece: int) -> int:
    return -(-size // piece)


def _even_piece(size: int, pieces: int) -> int:
    """Return the length, in whole vectors, that cuts `size` into at most so many pieces."""
    return _pieces(size, pieces * 16) * 16


def _readable(bits: Tensor) -> Tensor:
    """Return the bits with room to read past their end, which a hook on saved tensors may have cut off."""
    room = bits.untyped_storage().nbytes() - bits.storage_offset() - len(bits)
    return bits if room >= SPARE_BYTES and bits.is_contiguous() else torch.cat([bits, _bytes(SPARE_BYTES)])


def pack(x: Tensor) -> Spikes | None:
    """Return None at the first value that is neither 0 nor 1."""
    size, item = x.numel(), x.itemsize
    bits, threads = _bytes(_pieces(size, 8) + SPARE_BYTES), _threads(size / 8)
    fired = _launch(
        "pack", item, threads, values=x, size=size, bits=bits, words=_pieces(size, 64), spacing=64
    )
    return None if fired is None else Spikes(bits[:-SPARE_BYTES], fired)


def sampled_share(x: Tensor) -> float | None:
    """Estimate the share of ones from a few thousand values. Return None if some are neither 0 nor 1."""
    size = x.numel()
    words = min(_SAMPLED_WORDS, _pieces(size, 64))
    spacing = max(64, (size // words - 1) | 1)  # odd, so as not to meet the same inputs in every row
    bits = (ctypes.c_int64 * words)()
    fired = _launch(
        "pack", x.itemsize, 1, values=x, size=size, bits=ctypes.addressof(bits), words=words, spacing=spacing
    )
    return None if fired is None else fired / min(size, 64 * words)


def unpack(bits: Tensor, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    values, size = empty(tuple(shape), dtype), math.prod(shape)
    fields = {"values": values, "size": size, "bits": _readable(bits), "words": _pieces(size, 64)}
    _launch("unpack", dtype.itemsize, _threads(size / 8), **fields)
    return values


def block_rows(depth: int, share: float) -> int:
    return _even_piece(depth, _pieces(depth, LONGEST_BLOCK if share < _FEW_SPIKES else _BLOCK))


def _product(
    spikes: Spikes, stride: int, rows: int, depth: int, columns: int, floats: Tensor, **fields: Any
) -> bool:
    """Multiply bits [rows, depth], whose rows begin `stride` bits apart. Return whether that was done.

    It is not if a float is not finite, or if more bits are set than `fired` says, as after a recomputation
    that came out otherwise.
    """
    item, block = floats.itemsize, block_rows(depth, spikes.fired / (rows * depth))
    blocks, panels = _pieces(depth, block), _pieces(columns * item, PANEL_BYTES)
    threads = _threads((spikes.fired + 4 * rows * blocks) * 4 * panels)
    tiles = max(_pieces(rows, _TALLEST_TILE), _pieces(threads, panels))
    tile = _even_piece(rows, tiles)
    cells = _pieces(rows, tile) * blocks
    needed = max(sparse_source.lists_scratch(tile), sparse_source.product_scratch(tile, block))
    scratch_size = _pieces(needed, VECTOR_BYTES) * VECTOR_BYTES
    room = LIST_SLACK * cells + 6 * rows * blocks + 2 * spikes.fired
    memory = _bytes(threads * scratch_size + 8 * cells + room)
    starts = memory.data_ptr() + threads * scratch_size
    shared = {"rows": rows, "depth": depth, "tile": tile, "block": block, "scratch_size": scratch_size}
    shared |= {"scratch": memory.data_ptr(), "starts": starts, "lists": starts + 8 * cells}
    if _launch("make_lists", item, threads, bits=spikes.bits, stride=stride, room=room, **shared) is None:
        return False
    return _launch("product", item, threads, columns=columns, floats=floats, **shared, **fields) is not None


def linear(spikes: Spikes, shape: Sequence[int], weight: Tensor, bias: Tensor | None) -> Tensor | None:
    """Return `x @ weight.T + bias` for spikes x of `shape`, or None to leave it to the dense product."""
    (outputs, inputs), rows = weight.shape, math.prod(shape[:-1])
    y, spikes = empty((*shape[:-1], outputs), weight.dtype), Spikes(_readable(spikes.bits), spikes.fired)
    return (
        y
        if _product(spikes, inputs, rows, inputs, outputs, weight, target=y, by_column=1, bias=bias)
        else None
    )


def weight_gradient(spikes: Spikes, inputs: int, gradient: Tensor) -> tuple[Tensor, Tensor] | None:
    """Return `gradient.T @ x` and `gradient.sum(0)` for spikes x [rows, inputs], or None as `linear` does."""
    (rows, outputs), threads = gradient.shape, _threads(len(gradient) * inputs / 16)
    stride = _pieces(rows, 64) * 64
    flipped = Spikes(_bytes(_pieces(inputs, 64) * 8 * stride + SPARE_BYTES), spikes.fired)
    fields = {"rows": rows, "columns": inputs, "stride": stride, "scratch": _bytes(512 * threads)}
    _launch(
        "transpose_bits",
        gradient.itemsize,
        threads,
        bits=_readable(spikes.bits),
        target=flipped.bits,
        **fields,
    )
    g_weight, g_bias = empty((outputs, inputs), gradient.dtype), gradient.new_empty(outputs)
    finite = _product(flipped, stride, inputs, rows, outputs, gradient, target=g_weight, sums=g_bias)
    return (g_weight, g_bias) if finite else None
