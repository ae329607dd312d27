"""Adding to several neighbouring floats in one instruction, which Numba does not do by itself."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic  # type: ignore[untyped-decorator]
def add_lanes(_context: Any, array: Any, group: Any, addends: Any) -> Any:
    """`array[group * n : (group + 1) * n] += addends`, for a tuple of n float32 values."""
    vector = ir.VectorType(ir.FloatType(), len(addends))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        floats = context.make_array(array)(context, builder, arguments[0]).data
        index = context.cast(builder, arguments[1], group, types.uint64)
        address = builder.gep(builder.bitcast(floats, vector.as_pointer()), [index])
        packed = vector(ir.Undefined)
        for lane, value in enumerate(cgutils.unpack_tuple(builder, arguments[2])):
            single = context.cast(builder, value, addends[lane], types.float32)
            packed = builder.insert_element(packed, single, ir.IntType(32)(lane))
        builder.store(builder.fadd(builder.load(address, align=4), packed), address, align=4)

    return types.void(array, group, addends), generate
