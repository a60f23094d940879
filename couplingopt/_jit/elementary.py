"""Branch-free ``exp`` and ``log`` for floats and for lanes.

Unlike the C library's, they run as vector instructions. Each is good to a few units
in the last place on the domain that it states.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba import types

from .._base.precision import LEAST_EXPONENT
from .compilation import inlined, intrinsic

if TYPE_CHECKING:
    from .lanes import BaseContext, Context, Intrinsic, Signature, Values

Number = Any  # a float or lanes; numba infers which

_LOG2_E = 1.4426950408889634
# log 2 in two parts; the first has enough trailing zeros for exact multiples.
_LOG_2_HIGH = 0.6931471803691238
_LOG_2_LOW = 1.9082149292705877e-10
# Adding this rounds to an integer, which then sits in the low bits of the sum.
_ROUNDER = 1.5 * 2.0**52
_ROUNDER_BITS = 0x4338000000000000
_ONE_BITS = 0x3FF0000000000000
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


def _integers_like(value: ir.Value) -> ir.Type:
    word = ir.IntType(64)
    is_vector = isinstance(value.type, ir.VectorType)
    return ir.VectorType(word, value.type.count) if is_vector else word


@intrinsic
def _power_of_two(typing: Context, shifted: types.Type) -> Intrinsic:
    """Return 2ⁿ, given n plus the rounder."""

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        words = _integers_like(args[0])
        exponent = builder.shl(builder.bitcast(args[0], words), words(52))
        return builder.bitcast(builder.add(exponent, words(_ONE_BITS)), args[0].type)

    return shifted(shifted), lower


@intrinsic
def _split_float(typing: Context, x: types.Type) -> Intrinsic:
    """Write x as m·2ⁿ with m in [√½, √2); return m, and n + 1023 plus the rounder."""

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        words = _integers_like(args[0])
        bits = builder.bitcast(args[0], words)
        offset = builder.add(bits, words(_ONE_BITS - _SQRT_HALF_BITS))
        exponent = builder.lshr(offset, words(52))
        fraction = builder.sub(bits, builder.shl(exponent, words(52)))
        parts = [
            builder.bitcast(builder.add(part, words(base)), args[0].type)
            for part, base in ((fraction, _ONE_BITS), (exponent, _ROUNDER_BITS))
        ]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(x, 2)(x), lower


@inlined
def _split_exp(x: Number) -> tuple[Number, Number]:
    """Return 2ⁿ and ``expm1(x − n·log 2)``, for the nearest integer n."""
    x = min(max(x, LEAST_EXPONENT), 709.0)
    shifted = x * _LOG2_E + _ROUNDER
    n = shifted - _ROUNDER
    f = (x - n * _LOG_2_HIGH) - n * _LOG_2_LOW
    f2 = f * f
    f4 = f2 * f2
    # Taylor's series, grouped so that the products do not wait for each other.
    low = (1 / 2 + f * (1 / 6)) + f2 * (1 / 24 + f * (1 / 120))
    middle = (1 / 720 + f * (1 / 5040)) + f2 * (1 / 40320 + f * (1 / 362880))
    high = (1 / 3628800 + f * (1 / 39916800)) + f2 * (
        1 / 479001600 + f * (1 / 6227020800)
    )
    return _power_of_two(shifted), f + f2 * (low + f4 * (middle + f4 * high))


@inlined
def exp(x: Number) -> Number:
    """Return eˣ, with x held within [−708, 709]. NaN stays NaN."""
    scale, rest = _split_exp(x)
    return scale * rest + scale


@inlined
def expm1(x: Number) -> Number:
    """Return eˣ − 1, with x held within [−708, 709]. NaN stays NaN."""
    scale, rest = _split_exp(x)
    return scale * rest + (scale - 1.0)


@inlined
def log(x: Number) -> Number:
    """Return log x for a positive normal x; about −709 at zero."""
    mantissa, exponent = _split_float(x)
    n = exponent - (_ROUNDER + 1023.0)
    # log m = 2·artanh(u), and m in [√½, √2) keeps |u| under 0.172.
    u = (mantissa - 1.0) / (mantissa + 1.0)
    u2 = u * u
    u4 = u2 * u2
    u8 = u4 * u4
    low = (2 / 3 + u2 * (2 / 5)) + u4 * (2 / 7 + u2 * (2 / 9))
    high = (2 / 11 + u2 * (2 / 13)) + u4 * (2 / 15 + u2 * (2 / 17))
    series = low + u8 * (high + u8 * (2 / 19))
    return n * _LOG_2_HIGH + (2.0 * u + (u * u2 * series + n * _LOG_2_LOW))


@inlined
def log1p(x: Number) -> Number:
    """Return log(1 + x) for x > −1."""
    total = 1.0 + x
    return log(total) + (x - (total - 1.0)) / total
