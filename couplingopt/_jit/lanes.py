"""A number type that holds one value for each of eight samples.

Kernels read like code for one sample, and every operation on ``Lanes`` is a vector
instruction: LLVM fits the width to the machine. Lanes never mix, so a sample's answer
cannot depend on its neighbours. Comparisons give a mask, which :func:`where` takes
in place of an ``if``. Everything here works inside kernels only.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    lower_builtin,
    models,
    register_model,
    type_callable,
)

from .compilation import helper, inlined, intrinsic

if TYPE_CHECKING:
    from numba.core.base import BaseContext
    from numba.core.datamodel import DataModelManager
    from numba.core.typing import Context, Signature

    Values = Sequence[ir.Value]
    Emit = Callable[..., ir.Value]
    Typer = Callable[..., types.Type | None]
    Intrinsic = tuple[Signature, Emit]

WIDTH = 8

# The names used in annotations; numba infers the real types.
Lanes = Any
LaneMask = Any
LaneArray = Any

_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_BITS = ir.VectorType(ir.IntType(1), WIDTH)
_INDEX = ir.IntType(32)
_ARITHMETIC = {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}
_STORAGE = types.Array(types.float64, 1, "C")


class _LanesType(types.Type):
    pass


class _MaskType(types.Type):
    pass


class _ArrayType(types.Type):
    pass


_lanes = _LanesType("couplingopt.Lanes")
_mask = _MaskType("couplingopt.LaneMask")
_array = _ArrayType("couplingopt.LaneArray")

register_model(_LanesType)(lambda dmm, t: models.PrimitiveModel(dmm, t, _DOUBLES))
register_model(_MaskType)(lambda dmm, t: models.PrimitiveModel(dmm, t, _BITS))


@register_model(_ArrayType)
class _ArrayModel(models.StructModel):
    def __init__(self, dmm: DataModelManager, fe_type: types.Type) -> None:
        members = [("storage", _STORAGE), ("data", types.CPointer(types.float64))]
        super().__init__(dmm, fe_type, members)


def _is_number(kind: types.Type) -> bool:
    return isinstance(kind, _LanesType | types.Float | types.Integer)


def _pack(builder: ir.IRBuilder, scalars: Values) -> ir.Value:
    packed = ir.Constant(_DOUBLES, ir.Undefined)
    for position, scalar in enumerate(scalars):
        packed = builder.insert_element(packed, scalar, _INDEX(position))
    return packed


def _widen(
    context: BaseContext, builder: ir.IRBuilder, value: ir.Value, kind: types.Type
) -> ir.Value:
    if kind == _lanes:
        return value
    return _pack(builder, [context.cast(builder, value, kind, types.float64)] * WIDTH)


def _call(builder: ir.IRBuilder, name: str, value: ir.Value) -> ir.Value:
    signature = ir.FunctionType(_DOUBLES, [_DOUBLES])
    name = f"llvm.{name}.v{WIDTH}f64"
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, [value])


def _define_binary(
    function: Callable[..., object], result: types.Type, emit: Emit
) -> None:
    @type_callable(function)
    def typer(context: Context) -> Typer:
        return lambda a, b: (
            result if _lanes in (a, b) and _is_number(a) and _is_number(b) else None
        )

    @lower_builtin(function, _LanesType, _LanesType)
    @lower_builtin(function, _LanesType, types.Number)
    @lower_builtin(function, types.Number, _LanesType)
    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        pairs = zip(args, signature.args, strict=True)
        return emit(builder, *(_widen(context, builder, *pair) for pair in pairs))


def _define_closed(
    function: Callable[..., object], kind: types.Type, emit: Emit
) -> None:
    """Define an operator whose arguments and result are all of one type."""
    unary = function in (operator.neg, operator.invert, abs)

    @type_callable(function)
    def typer(context: Context) -> Typer:
        if unary:
            return lambda a: kind if a == kind else None
        return lambda a, b: kind if a == b == kind else None

    @lower_builtin(function, *[type(kind)] * (1 if unary else 2))
    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        return emit(builder, *args)


def _arithmetic(name: str) -> Emit:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])


def _comparison(symbol: str) -> Emit:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


def _choice(symbol: str) -> Emit:
    return lambda builder, a, b: builder.select(
        builder.fcmp_ordered(symbol, b, a), b, a
    )


for _word, _name in _ARITHMETIC.items():
    _define_binary(getattr(operator, _word), _lanes, _arithmetic(_name))
    _define_binary(getattr(operator, f"i{_word}"), _lanes, _arithmetic(_name))
for _word, _name in _COMPARISONS.items():
    _define_binary(getattr(operator, _word), _mask, _comparison(_name))
# As in Python, max and min return their first argument if either is NaN.
_define_binary(max, _lanes, _choice(">"))
_define_binary(min, _lanes, _choice("<"))
_define_closed(operator.neg, _lanes, lambda builder, a: builder.fneg(a))
_define_closed(abs, _lanes, lambda builder, a: _call(builder, "fabs", a))
_define_closed(operator.and_, _mask, lambda builder, a, b: builder.and_(a, b))
_define_closed(operator.or_, _mask, lambda builder, a, b: builder.or_(a, b))
_define_closed(operator.invert, _mask, lambda builder, a: builder.not_(a))


@intrinsic
def full(typing: Context, value: types.Type) -> Intrinsic:
    """Return one number in every lane."""
    return _lanes(value), lambda c, b, s, args: _widen(c, b, args[0], s.args[0])


@intrinsic
def sqrt(typing: Context, value: types.Type) -> Intrinsic:
    """Return the square root of each lane."""
    return _lanes(_lanes), lambda c, builder, s, args: _call(builder, "sqrt", args[0])


@intrinsic
def where(
    typing: Context, mask: types.Type, chosen: types.Type, otherwise: types.Type
) -> Intrinsic:
    """Choose lane by lane."""

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        pairs = zip(args[1:], signature.args[1:], strict=True)
        return builder.select(args[0], *(_widen(context, builder, *p) for p in pairs))

    return _lanes(_mask, chosen, otherwise), lower


@intrinsic
def any_lane(typing: Context, mask: types.Type) -> Intrinsic:
    """Tell whether the mask holds in at least one lane."""

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        word = ir.IntType(WIDTH)
        return builder.icmp_unsigned("!=", builder.bitcast(args[0], word), word(0))

    return types.boolean(_mask), lower


@intrinsic
def lane(typing: Context, value: types.Type, position: types.Type) -> Intrinsic:
    """Return one lane as a number."""
    signature = types.float64(_lanes, types.intp)
    return signature, lambda c, builder, s, args: builder.extract_element(*args)


@intrinsic
def read_column(
    typing: Context, table: types.Array, first: types.Type, column: types.Type
) -> Intrinsic | None:
    """Read one column of eight rows; past the table's end, its last row repeats."""
    if table.layout != "C" or table.ndim != 2 or table.dtype != types.float64:
        return None

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        array = cgutils.create_struct_proxy(table)(context, builder, args[0])
        n_rows, n_columns = cgutils.unpack_tuple(builder, array.shape)
        last = builder.sub(n_rows, n_rows.type(1))
        scalars = []
        for offset in range(WIDTH):
            row = builder.add(args[1], last.type(offset))
            row = builder.select(builder.icmp_signed("<", row, last), row, last)
            start = builder.gep(array.data, [builder.mul(row, n_columns)])
            scalars.append(builder.load(builder.gep(start, [args[2]])))
        return _pack(builder, scalars)

    return _lanes(table, types.intp, types.intp), lower


@intrinsic
def _as_lane_array(typing: Context, storage: types.Type) -> Intrinsic:
    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        data = cgutils.create_struct_proxy(_STORAGE)(context, builder, args[0]).data
        # Start on a cache line, so that no entry straddles two.
        word = ir.IntType(64)
        address = builder.add(builder.ptrtoint(data, word), word(63))
        array = cgutils.create_struct_proxy(_array)(context, builder)
        array.storage = args[0]
        array.data = builder.inttoptr(builder.and_(address, word(-64)), data.type)
        context.nrt.incref(builder, _STORAGE, args[0])
        return array._getvalue()

    return _array(_STORAGE), lower


def _entry(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
) -> ir.Value:
    data = builder.extract_value(args[0], 1)
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(data, _DOUBLES.as_pointer()), [index])


@type_callable(operator.getitem)
def _type_load(context: Context) -> Typer:
    return lambda array, index: _lanes if array == _array else None


@type_callable(operator.setitem)
def _type_store(context: Context) -> Typer:
    return lambda array, index, value: types.none if array == _array else None


@lower_builtin(operator.getitem, _ArrayType, types.Integer)
def _load(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
) -> ir.Value:
    return builder.load(_entry(context, builder, signature, args), align=8)


@lower_builtin(operator.setitem, _ArrayType, types.Integer, types.Any)
def _store(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
) -> ir.Value:
    value = _widen(context, builder, args[2], signature.args[2])
    builder.store(value, _entry(context, builder, signature, args), align=8)
    return context.get_dummy_value()


@helper
def empty(size: int) -> LaneArray:
    """Allocate a one-dimensional array of lanes, indexed from zero without checks."""
    return _as_lane_array(np.empty((size + 1) * WIDTH))


@inlined
def fill(array: LaneArray, size: int, value: float) -> None:
    """Set the first entries of an array."""
    for index in range(size):
        array[index] = value


@helper
def write_rows(array: LaneArray, table: np.ndarray, first: int) -> None:
    """Write each lane of an array to its row of a table, as far as the table goes."""
    for position in range(min(WIDTH, table.shape[0] - first)):
        for column in range(table.shape[1]):
            table[first + position, column] = lane(array[column], position)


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
