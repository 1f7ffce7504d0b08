"""A `numba` SIMD type: LANES numbers that are processed together in the processor's vector registers.

`numba` vectorises long loops by itself, but keeps their running sums in memory, which triples Sinkhorn's time.
"""

import operator
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

LANES = 32
VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class LanesType(types.Type):
    pass


register_model(LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, VECTOR))
lanes = LanesType("lanes")


@numba.njit
def rows_of_lanes(count: int) -> np.ndarray:
    """Zeros [count, LANES], beginning at a cache line."""
    room = np.zeros(count * LANES + 8)
    start = -np.int64(room.ctypes.data) % 64 // 8
    return room[start : start + count * LANES].reshape((count, LANES))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    start = builder.mul(arguments[1], arguments[1].type(LANES))
    return builder.bitcast(builder.gep(data, [start]), VECTOR.as_pointer())


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """A row of a contiguous float64 array [rows, LANES]."""
    return lanes(array, types.intp), lambda *call: call[1].load(_address(*call), align=8)


@intrinsic
def store(_: Any, array: Any, row: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.none(array, types.intp, lanes), generate


@intrinsic
def each(_: Any, number: Any) -> Any:
    """The same number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(VECTOR(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return lanes(types.float64), generate


@intrinsic
def if_positive(_: Any, test: Any, then: Any, otherwise: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", arguments[0], VECTOR(None)), *arguments[1:])

    return lanes(lanes, lanes, lanes), generate


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return lanes(lanes, lanes), lambda _, builder, __, pair: getattr(builder, instruction)(
            *pair, flags=["contract"]
        )

    overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == lanes else None)


for _operation in (operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul"), (operator.truediv, "fdiv"):
    _define(*_operation)
