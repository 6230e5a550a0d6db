"""A numba type that holds 16 floats and does arithmetic on all at once.

It lowers to LLVM's portable vectors: one AVX-512 register, two of AVX2 or four of NEON. Kernels written with it are
vectorised by construction, and round alike whether the lanes hold 16 beats or 16 nodes.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

intrinsic: Any = extending.intrinsic  # its type hints count the typing context as a caller's argument

WIDTH = 16
_INT, _LONG = ir.IntType(32), ir.IntType(64)
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_INDICES = ir.VectorType(_INT, WIDTH)


class _Lanes(types.Type):
    """Registered below as LLVM's <16 x float>."""


_LANES = _Lanes("Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _lanewise(emit: Callable[..., Any], *argument_types: Any, result: Any = _LANES) -> Any:
    """An intrinsic's signature and code, where `emit` receives vectors: a scalar is copied to every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def as_vector(value: Any, value_type: Any) -> Any:
            if value_type == _LANES:
                return value
            scalar = context.cast(builder, value, value_type, types.float32)
            first = builder.insert_element(_VECTOR(ir.Undefined), scalar, _INT(0))
            return builder.shuffle_vector(first, first, _INDICES(None))

        return emit(builder, *map(as_vector, arguments, signature.args))

    return result(*argument_types), generate


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(vectors))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32"), vectors)


def _address(context: Any, builder: Any, array_type: Any, array: Any, start: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), _VECTOR.as_pointer())


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        return _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b), left, right)

    @overload(function)
    def choose(left, right):  # type: ignore[no-untyped-def]  # numba wants the lambda's exact signature
        return (lambda left, right: apply(left, right)) if _LANES in (left, right) else None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """`value` in every lane."""
    return _lanewise(lambda builder, vector: vector, value)


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, in one instruction where the processor has it."""
    return _lanewise(lambda builder, *vectors: _call(builder, "fmuladd", *vectors), a, b, c)


@intrinsic
def _magnitude(_: Any, a: Any) -> Any:
    return _lanewise(lambda builder, vector: _call(builder, "fabs", vector), a)


@overload(abs)
def _abs(a):  # type: ignore[no-untyped-def]
    return (lambda a: _magnitude(a)) if a == _LANES else None


@intrinsic
def where_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a < b, `otherwise` in the rest."""
    return _lanewise(
        lambda builder, a, b, x, y: builder.select(builder.fcmp_ordered("<", a, b), x, y), a, b, then, otherwise
    )


@intrinsic
def lanes_less(_: Any, a: Any, b: Any) -> Any:
    """An integer whose bit i is set when a < b in lane i."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        return builder.zext(builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(WIDTH)), _LONG)

    return _lanewise(emit, a, b, result=types.int64)


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """array[start : start + WIDTH] of a contiguous float32 array, unchecked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=4, typ=_VECTOR)

    return _LANES(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, start: Any, value: Any) -> Any:
    """The reverse of `load`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, array, *arguments[:2]), align=4)

    return types.void(array, types.intp, value), generate


@intrinsic
def gather(_: Any, array: Any, indices: Any, start: Any) -> Any:
    """array[indices[start : start + WIDTH]], unchecked. Plain loads beat the gather instruction on many processors."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = context.make_array(array)(context, builder, arguments[0]).data
        first = builder.gep(context.make_array(indices)(context, builder, arguments[1]).data, [arguments[2]])
        result = _VECTOR(ir.Undefined)
        for lane in range(0, WIDTH, 2):  # two 32-bit indices at a time, since loads are the bottleneck
            pair = builder.load(builder.bitcast(builder.gep(first, [_INT(lane)]), _LONG.as_pointer()), align=4)
            for offset, index in enumerate([builder.and_(pair, _LONG(2**32 - 1)), builder.lshr(pair, _LONG(32))]):
                result = builder.insert_element(result, builder.load(builder.gep(values, [index])), _INT(lane + offset))
        return result

    return _LANES(array, indices, types.intp), generate


def aligned(size: int, value: float = 0.0) -> np.ndarray:
    """A float32 array on a cache line, inside a larger one, so that a load may overhang either end."""
    buffer = np.full(size + 3 * WIDTH, value, np.float32)
    start = WIDTH + -buffer.ctypes.data // buffer.itemsize % WIDTH
    return buffer[start : start + size]
