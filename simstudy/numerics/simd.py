"""Explicit vectors for numba kernels.

A vector is an LLVM vector of any length, which the compiler cuts to the registers that the
processor has: 32 floats are two AVX-512 registers, four of AVX2 or eight of NEON. Vectors take
`+ - * /` and `> < !=`, and a scalar operand counts for every lane. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from simstudy.contracts import Array

# numba supplies each intrinsic's first argument, which its type stubs do not know.
intrinsic: Any = extending.intrinsic

_INT32 = ir.IntType(32)
_FUSE = ("contract",)  # may fuse a product with a sum; keeps their order, NaN and infinity


def aligned(size: int, dtype: Any) -> Array:
    """Zeros that start on a cache line, so that no vector of them straddles two."""
    padded = np.zeros(size + 64, dtype)
    start = -padded.ctypes.data % 64 // padded.itemsize
    return padded[start : start + size]


class Vector(types.Type):
    """The numba type of `lanes` numbers, or truth values, held in registers."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def _shuffle(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    """Pick lanes from a followed by b."""
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INT32, len(lanes)), lanes))


def _spread(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    """Turn an operand into a `vector`: a scalar goes to every lane."""
    if isinstance(kind, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    scalar = context.cast(builder, value, kind, vector.dtype)
    first = builder.insert_element(empty, scalar, _INT32(0))
    return _shuffle(builder, first, empty, [0] * vector.lanes)


def _address(context: Any, builder: Any, signature: Any, args: Any, pointee: Any) -> Any:
    """Point at element args[1] of the contiguous array args[0]."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [index], inbounds=True), pointee.as_pointer())


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _math(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *args: Any) -> Any:
        kind = args[0].type
        return _call(
            builder, f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}", kind, *args
        )

    return emit


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Read `lanes` elements, a constant count, from flat position `index` on."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(array.dtype, lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = context.get_value_type(vector)
        return builder.load(_address(context, builder, signature, args, kind), align=1, typ=kind)

    return vector(array, index, lanes), generate


@intrinsic
def item(_: Any, array: Any, index: Any) -> Any:
    """Read one element, without the test for a negative index that `array[index]` makes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = context.get_value_type(array.dtype)
        return builder.load(_address(context, builder, signature, args, kind), typ=kind)

    return array.dtype(array, index), generate


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector from flat position `index` on."""
    if vector.dtype != array.dtype:
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, args[2].type), align=1)

    return types.void(array, index, vector), generate


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, lanes: Any) -> Any:
    """Repeat a scalar in `lanes` lanes, a constant count."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(types.unliteral(value), lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _spread(context, builder, args[0], value, vector)

    return vector(value, lanes), generate


def _lanewise(emit: Callable[..., Any], operands: tuple[Any, ...], compares: bool = False) -> Any:
    """Type and generate `emit(builder, *vectors)`, where at least one operand is a vector."""
    vector = next(kind for kind in operands if isinstance(kind, Vector))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, operands, strict=True)
        return emit(builder, *(_spread(context, builder, *pair, vector) for pair in pairs))

    return (Vector(types.boolean, vector.lanes) if compares else vector)(*operands), generate


def _define(symbol: Callable[..., Any], emit: Callable[..., Any], compares: bool = False) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _lanewise(emit, (a, b), compares)

    @overload(symbol)
    def resolve(a, b):  # type: ignore[no-untyped-def]  # numba wants both signatures alike
        if isinstance(a, Vector) or isinstance(b, Vector):
            return lambda a, b: apply(a, b)
        return None


def _differ(builder: Any, a: Any, b: Any) -> Any:
    if isinstance(a.type.element, ir.IntType):
        return builder.icmp_unsigned("!=", a, b)
    return builder.fcmp_unordered("!=", a, b)


_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FUSE))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FUSE))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FUSE))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_define(operator.or_, lambda builder, a, b: builder.or_(a, b))
_define(operator.gt, lambda builder, a, b: builder.fcmp_ordered(">", a, b), compares=True)
_define(operator.lt, lambda builder, a, b: builder.fcmp_ordered("<", a, b), compares=True)
_define(operator.ne, _differ, compares=True)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, in one instruction where the processor has one."""
    return _lanewise(_math("fmuladd"), (a, b, c))


@intrinsic
def sqrt(_: Any, a: Any) -> Any:
    return _lanewise(_math("sqrt"), (a,))


@intrinsic
def absolute(_: Any, a: Any) -> Any:
    return _lanewise(_math("fabs"), (a,))


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """The larger in each lane; a NaN in `a` stays."""
    return _lanewise(lambda ops, a, b: ops.select(ops.fcmp_ordered(">", b, a), b, a), (a, b))


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    """The smaller in each lane; a NaN in `a` stays."""
    return _lanewise(lambda ops, a, b: ops.select(ops.fcmp_ordered("<", b, a), b, a), (a, b))


@intrinsic
def keep(_: Any, condition: Any, vector: Any) -> Any:
    """The vector where the condition holds, and 0 elsewhere."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(args[0], args[1], ir.Constant(args[1].type, None))

    return vector(condition, vector), generate


@intrinsic
def anywhere(_: Any, condition: Any) -> Any:
    """Whether the condition holds in some lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], ir.IntType(condition.lanes))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(condition), generate


@intrinsic
def sums(_: Any, vectors: Any) -> Any:
    """Sum each run of k lanes in each of k vectors: lane k g + i is run g of vector i.

    k is a power of two. Pairs of vectors are merged as they are folded, so this takes k - 1
    additions, not k log k.
    """
    lanes = vectors.dtype.lanes

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = cgutils.unpack_tuple(builder, args[0])
        while (half := len(rows) // 2) > 0:
            own = [lane + lanes * bool(lane & half) for lane in range(lanes)]
            partner = [lane ^ half for lane in own]
            rows = [
                builder.fadd(_shuffle(builder, a, b, own), _shuffle(builder, a, b, partner))
                for a, b in zip(rows[:half], rows[half:], strict=True)
            ]
        return rows[0]

    return vectors.dtype(vectors), generate


@intrinsic
def join(_: Any, vectors: Any) -> Any:
    """Put a tuple of 2, 4, 8, ... vectors end to end."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = cgutils.unpack_tuple(builder, args[0])
        while len(rows) > 1:
            both = list(range(2 * rows[0].type.count))
            rows = [_shuffle(builder, rows[i], rows[i + 1], both) for i in range(0, len(rows), 2)]
        return rows[0]

    return Vector(vectors.dtype.dtype, vectors.dtype.lanes * vectors.count)(vectors), generate


def _mode_register(builder: Any) -> tuple[Callable[[], Any], Callable[[Any], Any], int]:
    """Reader and writer of this thread's floating-point mode, and the bits that flush denormals."""
    word, void = ir.IntType(64), ir.VoidType()
    processor = binding.get_process_triple().split("-")[0]
    if processor == "x86_64":
        slot = cgutils.alloca_once(builder, _INT32)
        pointer = builder.bitcast(slot, cgutils.voidptr_t)

        def read() -> Any:
            _call(builder, "llvm.x86.sse.stmxcsr", void, pointer)
            return builder.zext(builder.load(slot), word)

        def write(mode: Any) -> None:
            builder.store(builder.trunc(mode, _INT32), slot)
            _call(builder, "llvm.x86.sse.ldmxcsr", void, pointer)

        return read, write, 0x8040  # MXCSR: flush to zero, denormals are zero
    if processor in ("aarch64", "arm64"):
        return (
            lambda: _call(builder, "llvm.aarch64.get.fpcr", word),
            lambda mode: _call(builder, "llvm.aarch64.set.fpcr", void, mode),
            1 << 24,  # FPCR: flush to zero
        )
    return lambda: word(0), lambda mode: None, 0


@intrinsic
def flush_denormals(_: Any) -> Any:
    """Have this thread treat denormal numbers as 0; return the mode for `restore_mode`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        read, write, bits = _mode_register(builder)
        mode = read()
        write(builder.or_(mode, mode.type(bits)))
        return mode

    return types.int64(), generate


@intrinsic
def restore_mode(_: Any, mode: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _mode_register(builder)[1](args[0])

    return types.void(types.int64), generate
