"""SIMD vectors of floats, which kernels hold in registers, with `+`, `-`, `*` and `/`.

`&`, `|` and `^` work on the floats' bits.

A vector's length is fixed at compile time. LLVM splits it over whatever registers the CPU has.
Tables are two-dimensional and C-contiguous, and nothing here checks their bounds.
"""

import math
import operator
from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# Whether the CPU has room for 512 floats in registers. AVX2 and ARM have room for 128.
WIDE_REGISTERS: bool = "+avx512f" in _FEATURES

_FLOAT, _INTEGER = ir.FloatType(), ir.IntType(32)
_LONGEST_PIECE = 16
CACHE_LINE_BYTES = 64
_literal_intrinsic: Any = intrinsic(prefer_literal=True)


class _Vector(types.Type):  # type: ignore[misc]
    """An array of pieces, because LLVM handles a vector well only if its length is a power of 2."""

    def __init__(self, length: int) -> None:
        self.length = length
        self.piece = ir.VectorType(_FLOAT, math.gcd(length, _LONGEST_PIECE))
        self.whole = ir.ArrayType(self.piece, length // self.piece.count)
        super().__init__(f"Vector{length}")

    def pieces(self, context: Any, builder: Any, value: Any, kind: Any) -> list[Any]:
        """Those of a vector, or of a number that is repeated to make one."""
        if isinstance(kind, _Vector):
            return list(cgutils.unpack_tuple(builder, value, self.whole.count))
        number, empty = context.cast(builder, value, kind, types.float32), self.piece(ir.Undefined)
        first = builder.insert_element(empty, number, _INTEGER(0))
        everywhere = ir.VectorType(_INTEGER, self.piece.count)(None)
        return [builder.shuffle_vector(first, empty, everywhere)] * int(self.whole.count)


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, vector.whole)


def _define(operation: Any, instruction: str) -> None:
    def result_type(left: Any, right: Any) -> Any:
        return next((side for side in (left, right) if isinstance(side, _Vector)), None)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pieces = partial(signature.return_type.pieces, context, builder)
        emit = getattr(builder, instruction)

        def apply(left: Any, right: Any) -> Any:
            if instruction.startswith("f"):
                return emit(left, right, flags=["contract"])
            bits = ir.VectorType(_INTEGER, left.type.count)
            result = emit(builder.bitcast(left, bits), builder.bitcast(right, bits))
            return builder.bitcast(result, left.type)

        return cgutils.pack_array(
            builder, list(map(apply, *map(pieces, arguments, signature.args)))
        )

    type_callable(operation)(lambda _: result_type)
    for sides in ((_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)):
        lower_builtin(operation, *sides)(generate)


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.isub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
_define(operator.and_, "and_")
_define(operator.or_, "or_")
_define(operator.xor, "xor")


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Of `table[row, column]`, which are the first three arguments."""
    table = context.make_array(signature.args[0])(context, builder, arguments[0])
    row, column = (
        context.cast(builder, arguments[place], signature.args[place], types.intp)
        for place in (1, 2)
    )
    offset = builder.add(builder.mul(row, builder.extract_value(table.shape, 1)), column)
    return builder.gep(table.data, [offset])


def _is_table(table: Any, *kinds: Any) -> bool:
    return bool(table.ndim == 2 and table.layout == "C" and table.dtype in kinds)


def _call(builder: Any, name: str, returned: Any, *arguments: Any, **options: Any) -> Any:
    kind = ir.FunctionType(returned, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, arguments, **options)


@_literal_intrinsic  # type: ignore[untyped-decorator]
def zeros(_context: Any, length: Any) -> Any:
    def generate(context: Any, _builder: Any, signature: Any, _arguments: Any) -> Any:
        return context.get_value_type(signature.return_type)(None)

    return _Vector(length.literal_value)(length), generate


@_literal_intrinsic  # type: ignore[untyped-decorator]
def load(_context: Any, table: Any, row: Any, column: Any, length: Any) -> Any:
    """`table[row, column : column + length]`, from float32 or int16 values."""
    if not _is_table(table, types.float32, types.int16):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, address = signature.return_type, _address(context, builder, signature, arguments)
        stored = ir.VectorType(context.get_value_type(table.dtype), vector.piece.count)
        address = builder.bitcast(address, stored.as_pointer())
        pieces = [
            builder.load(builder.gep(address, [_INTEGER(place)]), align=1)
            for place in range(vector.whole.count)
        ]
        if table.dtype == types.int16:
            pieces = [builder.sitofp(piece, vector.piece) for piece in pieces]
        return cgutils.pack_array(builder, pieces)

    return _Vector(length.literal_value)(table, row, column, length), generate


@intrinsic  # type: ignore[untyped-decorator]
def store(_context: Any, table: Any, row: Any, column: Any, vector: Any) -> Any:
    """Write a vector from `table[row, column]` on, as far as the row goes."""
    if not _is_table(table, types.float32):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values, address = arguments[3], _address(context, builder, signature, arguments)
        shape = context.make_array(table)(context, builder, arguments[0]).shape
        first = context.cast(builder, arguments[2], column, types.intp)
        room = builder.sub(builder.extract_value(shape, 1), first)
        fits = builder.icmp_signed(">=", room, room.type(vector.length))
        with builder.if_else(fits, likely=True) as (whole, part):
            with whole:
                builder.store(values, builder.bitcast(address, values.type.as_pointer()), align=1)
            with part:
                spare = cgutils.alloca_once_value(builder, values)
                cgutils.raw_memcpy(builder, address, spare, room, 4)

    return types.void(table, row, column, vector), generate


@_literal_intrinsic  # type: ignore[untyped-decorator]
def prefetch(_context: Any, table: Any, row: Any, column: Any, length: Any) -> Any:
    """Start to fetch what `load` will soon read."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        per_line = CACHE_LINE_BYTES * 8 // table.dtype.bitwidth
        for offset in range(0, length.literal_value, per_line):
            line = builder.bitcast(builder.gep(address, [_INTEGER(offset)]), cgutils.voidptr_t)
            read_into_nearest_data_cache = map(_INTEGER, (0, 3, 1))
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), line, *read_into_nearest_data_cache)

    return types.void(table, row, column, length), generate


@intrinsic  # type: ignore[untyped-decorator]
def dot(_context: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = ("reassoc", "contract", "nsz")
        sides = map(partial(left.pieces, context, builder), arguments, signature.args)
        products = map(partial(builder.fmul, flags=flags), *sides)
        sums = reduce(partial(builder.fadd, flags=flags), products)
        name = f"llvm.vector.reduce.fadd.v{left.piece.count}f32"
        return _call(builder, name, _FLOAT, _FLOAT(-0.0), sums, fastmath=flags)

    return types.float32(left, right), generate


@intrinsic  # type: ignore[untyped-decorator]
def reaching(_context: Any, line: Any, first: Any, threshold: Any) -> Any:
    """A bit for each of the 64 floats from `line[first]` on, set if it reaches the threshold."""
    if line.layout != "C" or line.dtype != types.float32:
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats, word = context.make_array(line)(context, builder, arguments[0]).data, ir.IntType(64)
        start = builder.gep(floats, [context.cast(builder, arguments[1], first, types.intp)])
        vector, bits = _Vector(64), word(0)
        start = builder.bitcast(start, vector.piece.as_pointer())
        for place, least in enumerate(vector.pieces(context, builder, arguments[2], threshold)):
            piece = builder.load(builder.gep(start, [_INTEGER(place)]), align=1)
            found = builder.fcmp_ordered(">=", piece, least)
            found = builder.zext(builder.bitcast(found, ir.IntType(vector.piece.count)), word)
            bits = builder.or_(bits, builder.shl(found, word(place * vector.piece.count)))
        return bits

    return types.int64(line, first, threshold), generate


@intrinsic  # type: ignore[untyped-decorator]
def lowest_bit(_context: Any, bits: Any) -> Any:
    """Its place. `bits &= bits - 1` then clears it."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.uint64(bits), generate


@intrinsic  # type: ignore[untyped-decorator]
def add_packed(_context: Any, array: Any, group: Any, addends: Any) -> Any:
    """`array[group * n : (group + 1) * n] += addends`, for a tuple of n float32 values."""
    vector = ir.VectorType(_FLOAT, len(addends))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        floats = context.make_array(array)(context, builder, arguments[0]).data
        index = context.cast(builder, arguments[1], group, types.uint64)
        address = builder.gep(builder.bitcast(floats, vector.as_pointer()), [index])
        packed = vector(ir.Undefined)
        for lane, value in enumerate(cgutils.unpack_tuple(builder, arguments[2])):
            single = context.cast(builder, value, addends[lane], types.float32)
            packed = builder.insert_element(packed, single, _INTEGER(lane))
        builder.store(builder.fadd(builder.load(address, align=4), packed), address, align=4)

    return types.void(array, group, addends), generate
