"""Explicit SIMD vectors for Numba, on raw addresses.

LLVM's auto-vectoriser gives up on loops with many arrays or a library call, and so on most models.
These operations are vector instructions by construction, and round exactly as PyTorch's do.
"""

from __future__ import annotations

import math
import operator
import platform
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from devsim.compiler.printer import calls
from devsim.private_api.numba import cgutils

VECTOR_BYTES = 64  # one AVX-512 register; LLVM splits it on narrower processors

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_X86 = platform.machine().lower() in ("x86_64", "amd64")


class Vector(types.Type):
    """`VECTOR_BYTES` of floats of `bits` each or, if `mask`, one truth value for each of them."""

    def __init__(self, bits: int, mask: bool = False) -> None:
        self.bits, self.mask, self.lanes = bits, mask, VECTOR_BYTES * 8 // bits
        super().__init__(name=f"{'Mask' if mask else 'Vector'}{bits}")

    @property
    def ir(self) -> ir.VectorType:
        element = ir.IntType(1) if self.mask else ir.FloatType() if self.bits == 32 else ir.DoubleType()
        return ir.VectorType(element, self.lanes)

    @property
    def suffix(self) -> str:
        return f"v{self.lanes}f{self.bits}"


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, kind.ir)


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _llvm(builder: Any, kind: Vector, name: str, *args: Any) -> Any:
    return _call(builder, f"llvm.{name}.{kind.suffix}", kind.ir, *args)


def _filled(vector_type: Any, value: float) -> Any:
    return ir.Constant(vector_type, [ir.Constant(vector_type.element, value)] * vector_type.count)


def _splat(builder: Any, scalar: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, lanes), ir.Undefined)
    first = builder.insert_element(empty, scalar, _I32(0))
    return builder.shuffle_vector(first, empty, _filled(ir.VectorType(_I32, lanes), 0))


def _define_operator(function: Any, emit: Callable[..., Any], arity: int = 2, compares: bool = False) -> None:
    def result(a: Any, b: Any) -> Vector | None:
        return Vector(a.bits, a.mask or compares) if isinstance(a, Vector) and a == b else None

    type_callable(function)(lambda _: (lambda a: result(a, a)) if arity == 1 else result)
    lower_builtin(function, *[Vector] * arity)(lambda _, builder, __, args: emit(builder, *args))


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: (builder.fcmp_unordered if sign == "!=" else builder.fcmp_ordered)(
        sign, a, b
    )


for _name, _method in {"add": "fadd", "sub": "fsub", "mul": "fmul", "and_": "and_", "or_": "or_"}.items():
    _define_operator(getattr(operator, _name), getattr(ir.IRBuilder, _method))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define_operator(getattr(operator, _name), _comparison(_sign), compares=True)
_define_operator(operator.neg, ir.IRBuilder.fneg, arity=1)
_define_operator(operator.invert, lambda builder, a: builder.xor(a, _filled(a.type, 1)), arity=1)


def _function(emit: Callable[..., Any], arity: int = 1) -> Any:
    """Make a Numba function from `emit(context, builder, kind, *vectors)`."""

    def typed(*kinds: Vector) -> Any:
        return kinds[-1](*kinds), lambda context, builder, _, args: emit(context, builder, kinds[-1], *args)

    return intrinsic(
        [lambda _, a: typed(a), lambda _, a, b: typed(a, b), lambda _, a, b, c: typed(a, b, c)][arity - 1]
    )


def _per_lane(function: Any, arity: int = 1) -> Any:
    def emit(context: Any, builder: Any, kind: Vector, *args: Any) -> Any:
        scalar = types.float32 if kind.bits == 32 else types.float64
        compute = context.get_function(function, scalar(*[scalar] * arity))
        result = args[0]
        for lane in map(_I32, range(kind.lanes)):
            value = compute(builder, [builder.extract_element(arg, lane) for arg in args])
            result = builder.insert_element(result, value, lane)
        return result

    return _function(emit, arity)


def _clamp(builder: Any, x: Any, low: float, high: float) -> Any:
    for sign, bound in (("<", _filled(x.type, low)), (">", _filled(x.type, high))):
        x = builder.select(builder.fcmp_ordered(sign, x, bound), bound, x)
    return x


def _split_exp(builder: Any, kind: Vector, x: Any) -> tuple[Any, Any]:
    """Return (2^(n-1), p) with exp(x) = 2^n (1 + p). The first is exactly 0 at the lowest n."""
    fraction_bits, bias, degree = (23, 127, 7) if kind.bits == 32 else (52, 1023, 13)

    def fused(a: Any, factor: Any, addend: Any) -> Any:
        args = (_filled(kind.ir, arg) if isinstance(arg, float) else arg for arg in (a, factor, addend))
        return _llvm(builder, kind, "fmuladd", *args)

    # Adding this rounds to a whole number, and leaves the exponent field in the low bits.
    shifter = 1.5 * 2.0**fraction_bits + bias - 1
    x = _clamp(builder, x, (1 - bias) * math.log(2), (bias + 1.25) * math.log(2))
    shifted = fused(x, 1 / math.log(2), shifter)
    n = builder.fsub(shifted, _filled(kind.ir, shifter))
    ln2 = (
        (0.693359375, -2.12194440e-4)
        if kind.bits == 32
        else (6.93147180369123816490e-01, 1.90821492927058770e-10)
    )
    rest = fused(n, -ln2[1], fused(n, -ln2[0], x))
    series: Any = 1 / math.factorial(degree)
    for order in range(degree - 1, 0, -1):
        series = fused(rest, series, 1 / math.factorial(order))
    integers = ir.VectorType(ir.IntType(kind.bits), kind.lanes)
    exponent = builder.shl(builder.bitcast(shifted, integers), _filled(integers, fraction_bits))
    return builder.bitcast(exponent, kind.ir), builder.fmul(series, rest)


def _exp(_: Any, builder: Any, kind: Vector, x: Any) -> Any:
    half_power, p = _split_exp(builder, kind, x)
    two = _filled(kind.ir, 2.0)
    return builder.fmul(half_power, _llvm(builder, kind, "fmuladd", p, two, two))


def _expm1(_: Any, builder: Any, kind: Vector, x: Any) -> Any:
    # Far below 0 it is -1, and the factor 2 comes last so that only a true overflow is infinite.
    half_power, p = _split_exp(builder, kind, _clamp(builder, x, -40.0, math.inf))
    half = _llvm(builder, kind, "fmuladd", half_power, p, builder.fsub(half_power, _filled(kind.ir, 0.5)))
    return builder.fadd(half, half)


def _tanh(context: Any, builder: Any, kind: Vector, x: Any) -> Any:
    growth = _expm1(context, builder, kind, _clamp(builder, builder.fadd(x, x), -40.0, 40.0))
    return builder.fdiv(growth, builder.fadd(growth, _filled(kind.ir, 2.0)))


exp, expm1, tanh = _function(_exp), _function(_expm1), _function(_tanh)
sqrt = _function(lambda _, builder, kind, x: _llvm(builder, kind, "sqrt", x))
absolute = _function(lambda _, builder, kind, x: _llvm(builder, kind, "fabs", x))
nearest = _function(lambda _, builder, kind, x: _llvm(builder, kind, "rint", x))
divide = _function(lambda _, builder, kind, a, b: builder.fdiv(a, b), 2)
where = _function(lambda _, builder, kind, mask, a, b: builder.select(mask, a, b), 3)
power = _per_lane(math.pow, 2)
# Any other function goes to the maths library, lane by lane.
for _call_name, _name in calls("vector").items():
    if _call_name not in globals():
        globals()[_call_name] = _per_lane(getattr(math, _name))


@intrinsic
def anywhere(_: Any, mask: Vector) -> Any:
    """Does the mask hold in any lane?"""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        bits = ir.IntType(mask.lanes)
        return builder.icmp_unsigned("!=", builder.bitcast(args[0], bits), bits(0))

    return types.boolean(mask), emit


def _lanes_below(builder: Any, kind: Vector, size: Any) -> Any:
    offsets = ir.Constant(
        ir.VectorType(_I32, kind.lanes), [_I32(i * kind.bits // 8) for i in range(kind.lanes)]
    )
    return builder.icmp_signed("<", offsets, _splat(builder, builder.trunc(size, _I32), kind.lanes))


def _makers(kind: Vector) -> tuple[Any, Any, Any]:
    scalar, item = types.float32 if kind.bits == 32 else types.float64, kind.bits // 8

    def emit_load(_: Any, builder: Any, __: Any, args: Any) -> Any:
        pointer, size = builder.inttoptr(args[0], kind.ir.as_pointer()), args[1]
        result = cgutils.alloca_once(builder, kind.ir)
        with builder.if_else(builder.icmp_signed(">=", size, _I64(VECTOR_BYTES)), likely=True) as (
            whole,
            part,
        ):
            with whole:
                builder.store(builder.load(pointer, align=item), result)
            with part:
                masked = (pointer, _I32(item), _lanes_below(builder, kind, size), _filled(kind.ir, 0.0))
                builder.store(_call(builder, f"llvm.masked.load.{kind.suffix}.p0", kind.ir, *masked), result)
        return builder.load(result)

    def emit_broadcast(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return _splat(
            builder, builder.load(builder.inttoptr(args[0], kind.ir.element.as_pointer())), kind.lanes
        )

    def emit_constant(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return _splat(builder, args[0], kind.lanes)

    return (
        intrinsic(lambda _, address, size: (kind(types.int64, types.int64), emit_load)),
        intrinsic(lambda _, address: (kind(types.int64), emit_broadcast)),
        intrinsic(lambda _, value: (kind(scalar), emit_constant)),
    )


# load(address, size) reads at most `size` bytes; broadcast(address) and constant(value) fill all lanes.
load32, broadcast32, constant32 = _makers(Vector(32))
load64, broadcast64, constant64 = _makers(Vector(64))


@intrinsic
def store(_: Any, address: Any, size: Any, kind: Vector) -> Any:
    """store(address, size, vector) writes at most `size` bytes."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> None:
        pointer, size, value = builder.inttoptr(args[0], kind.ir.as_pointer()), args[1], args[2]
        with builder.if_else(builder.icmp_signed(">=", size, _I64(VECTOR_BYTES)), likely=True) as (
            whole,
            part,
        ):
            with whole:
                builder.store(value, pointer, align=kind.bits // 8)
            with part:
                masked = (value, pointer, _I32(kind.bits // 8), _lanes_below(builder, kind, size))
                _call(builder, f"llvm.masked.store.{kind.suffix}.p0", ir.VoidType(), *masked)

    return types.void(types.int64, types.int64, kind), emit


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Start fetching a cache line. Any address is safe."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> None:
        pointer = builder.inttoptr(args[0], cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, _I32(0), _I32(2), _I32(1))

    return types.void(types.int64), emit


@intrinsic
def take_ticket(_: Any, counters: Any, index: Any) -> Any:
    """Return `counters[index]` and add one to it, atomically."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", builder.gep(args[0], [args[1]]), _I64(1), "monotonic")

    return types.int64(counters, types.int64), emit


def _change_float_mode(new_mode: Callable[[Any, Any, Any], Any]) -> Any:
    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        if not _X86:
            return _I32(0)
        cell = cgutils.alloca_once(builder, _I32)
        pointer = builder.bitcast(cell, cgutils.voidptr_t)
        _call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), pointer)
        old = builder.load(cell)
        builder.store(new_mode(builder, old, args), cell)
        _call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), pointer)
        return old

    return emit


@intrinsic
def flush_subnormals(_: Any) -> Any:
    """Treat subnormal floats as 0 on this thread, and return the old mode.

    A decaying state ends among them, where x86 is about a hundred times slower.
    """
    return types.int32(), _change_float_mode(lambda builder, old, _: builder.or_(old, _I32(0x8040)))


@intrinsic
def restore_float_mode(_: Any, mode: Any) -> Any:
    return types.int32(types.int32), _change_float_mode(lambda _, __, args: args[0])
