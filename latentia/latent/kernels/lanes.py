"""Four floats in one vector register.

The compiler does not vectorise across neighbouring entries, nor dependably where a loop reads and writes the
same array. Message passing does both, so it says what it wants. With tuples of four floats in place of these
intrinsics, EM took 1.2 times as long on election and 1.4 times on coil_42, and a Gibbs sweep 1.1 to 1.2 times.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

LANES = 4
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_LANES = _LanesType()


def _address(context: Any, builder: Any, array_type: Any, array: Any, position: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [position]), _VECTOR.as_pointer())


def _lowered(operation: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's form of a function that builds LLVM instructions from its arguments."""
    return lambda context, builder, signature, arguments: operation(builder, *arguments)


def _vector(builder: Any, *values: Any) -> Any:
    vector = ir.Constant(_VECTOR, None)
    for position, value in enumerate(values):
        vector = builder.insert_element(vector, value, ir.IntType(32)(position))
    return vector


@intrinsic
def lanes(typing_context: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """A vector of these four numbers."""
    return _LANES(*[types.float64] * LANES), _lowered(_vector)


@intrinsic
def spread(typing_context: Any, value: Any) -> Any:
    """The same number in every lane."""
    return _LANES(types.float64), _lowered(lambda builder, number: _vector(builder, *[number] * LANES))


@intrinsic
def lane(typing_context: Any, vector: Any, position: Any) -> Any:
    """One number of a vector."""
    return types.float64(_LANES, types.int64), _lowered(ir.IRBuilder.extract_element)


def _elementwise(operation: Callable[[Any, Any, Any], Any]) -> Any:
    def typed(typing_context: Any, first: Any, second: Any) -> Any:
        return _LANES(_LANES, _LANES), _lowered(operation)

    return intrinsic(typed)


add = _elementwise(ir.IRBuilder.fadd)
subtract = _elementwise(ir.IRBuilder.fsub)
multiply = _elementwise(ir.IRBuilder.fmul)
divide = _elementwise(ir.IRBuilder.fdiv)
larger = _elementwise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@intrinsic
def load(typing_context: Any, array: Any, position: Any) -> Any:
    """Four entries of a contiguous float64 array, from the flat `position` on."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=8, typ=_VECTOR)

    return _LANES(array, types.int64), lower


@intrinsic
def store(typing_context: Any, array: Any, position: Any, vector: Any) -> Any:
    """Write a vector to where `load` would read it."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, array, *arguments[:2]), align=8)
        return context.get_dummy_value()

    return types.void(array, types.int64, _LANES), lower
