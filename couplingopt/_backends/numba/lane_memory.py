"""Lanes as eight neighbouring entries of a plain array, read without checks."""

from typing import Any

from llvmlite import ir
from numba import types

from .compilation import intrinsic
from .lanes import _DOUBLES, _INDEX, WIDTH, _lanes


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _DOUBLES.as_pointer())


@intrinsic
def load(typing: Any, array: Any, start: Any) -> Any:
    """Read the entries of a contiguous array from ``start`` on."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=8)

    return _lanes(array, types.intp), lower


@intrinsic
def store(typing: Any, array: Any, start: Any, value: Any) -> Any:
    """Write the entries of a contiguous array from ``start`` on."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args), align=8)
        return context.get_dummy_value()

    return types.none(array, types.intp, _lanes), lower


@intrinsic
def lane_numbers(typing: Any) -> Any:
    """Return 0, 1, ..., 7."""
    return _lanes(), lambda *_: _DOUBLES([float(k) for k in range(WIDTH)])


@intrinsic
def largest(typing: Any, value: Any) -> Any:
    """Return the largest lane."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        best = args[0]
        for distance in (4, 2, 1):
            order = ir.VectorType(_INDEX, WIDTH)([k ^ distance for k in range(WIDTH)])
            other = builder.shuffle_vector(best, best, order)
            best = builder.select(builder.fcmp_ordered(">", other, best), other, best)
        return builder.extract_element(best, _INDEX(0))

    return types.float64(_lanes), lower
