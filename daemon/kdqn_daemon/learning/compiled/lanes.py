"""Sixteen floats that numba treats as one value, so that sixteen hosts are scored at once.

LLVM's own vectoriser gives up on a loop with as many rows as ours. With this type the formulas of
placement/formulas.py compile, unchanged, to whatever vector instructions the CPU has.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import (
    lower_builtin,
    models,
    overload,
    register_model,
    type_callable,
)

WIDTH = 16
intrinsic: Any = extending.intrinsic  # its callers leave out the first parameter
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_FAST = ("contract", "nnan", "nsz")
Emit = Callable[..., Any]
# For code that allocates nothing, and so can do without numba's reference counts.
_OPTIONS: Any = {"error_model": "numpy", "forceinline": True, "_nrt": False}
inline = numba.njit(**_OPTIONS)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


LANES = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _widened(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == LANES:
        return value
    scalar, undefined = context.cast(builder, value, kind, types.float32), _VECTOR(ir.Undefined)
    first = builder.insert_element(undefined, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, undefined, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _define_binary(function: Any, emit: Emit) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pairs = zip(values, signature.args, strict=True)
            return emit(builder, *(_widened(context, builder, *pair) for pair in pairs))

        return LANES(left, right), generate

    @overload(function)
    def choose(left: Any, right: Any) -> Any:
        def call(left: Any, right: Any) -> Any:
            return apply(left, right)

        return call if LANES in (left, right) else None


def _define_unary(function: Any, name: str) -> None:
    @type_callable(function)
    def choose(_: Any) -> Any:
        return lambda value: LANES if value == LANES else None

    @lower_builtin(function, _LanesType)
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        llvm = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32")
        return builder.call(llvm, values)


_define_binary(operator.add, lambda b, x, y: b.fadd(x, y, flags=_FAST))
_define_binary(operator.sub, lambda b, x, y: b.fsub(x, y, flags=_FAST))
_define_binary(operator.mul, lambda b, x, y: b.fmul(x, y, flags=_FAST))
_define_binary(operator.truediv, lambda b, x, y: b.fdiv(x, y, flags=_FAST))
_define_binary(np.minimum, lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))
_define_binary(np.maximum, lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))
_define_binary(operator.ge, lambda b, x, y: b.uitofp(b.fcmp_ordered(">=", x, y), _VECTOR))  # 1 or 0
_define_unary(np.sqrt, "sqrt")
_define_unary(abs, "fabs")
_define_unary(np.floor, "floor")


@overload(np.reciprocal)
def _reciprocal(value: Any) -> Any:
    def call(value: Any) -> Any:
        return 1 / value

    return call if value == LANES else None


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.bitcast(builder.gep(array.data, [values[1]]), _VECTOR.as_pointer())


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """load(array, offset) reads from a contiguous float32 array, as if flat. Not bounds-checked."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4, typ=_VECTOR)

    return LANES(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """store(array, offset, lanes) is the reverse of load."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, signature, values), align=4)
        return context.get_dummy_value()

    return types.void(array, types.intp, LANES), generate


@intrinsic
def store_all(_: Any, array: Any, rows: Any) -> Any:
    """store_all(array, rows) stores a tuple of lanes. A loop would pick each through a switch."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        for row, lanes in enumerate(cgutils.unpack_tuple(builder, values[1])):
            offset = context.get_constant(types.intp, row * WIDTH)
            builder.store(
                lanes, _address(context, builder, signature, (values[0], offset)), align=4
            )
        return context.get_dummy_value()

    return types.void(array, rows), generate


@intrinsic
def fill(_: Any, value: Any) -> Any:
    """fill(value) has that number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _widened(context, builder, values[0], signature.args[0])

    return LANES(value), generate


@intrinsic
def highest(_: Any, lanes: Any) -> Any:
    """highest(lanes) is the largest of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [_VECTOR])
        name = f"llvm.vector.reduce.fmax.v{WIDTH}f32"
        llvm = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(llvm, values, fastmath=_FAST)

    return types.float32(LANES), generate


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """total(lanes) is their sum."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _VECTOR])
        name = f"llvm.vector.reduce.fadd.v{WIDTH}f32"
        llvm = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(llvm, [ir.FloatType()(0), *values], fastmath=("reassoc",))

    return types.float32(LANES), generate
