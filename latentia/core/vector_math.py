"""exp, log and binary scaling as plain arithmetic, so that a loop over them vectorises.

A call to the C library's exp or log keeps a loop scalar, and would take most of an EM iteration. In a
vectorised loop, this `exp` is 3 times as fast as `math.exp`.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from latentia.core.compile import kernel

LOG_TWO = 0.6931471805599453


_EXPONENT = 0x7FF0000000000000
_BITS_OF_ONE = 0x3FF0000000000000
_BITS_OF_ROOT_HALF = 0x3FE6A09E667F3BCD


def _reinterpret(source: Any, target: Any) -> Any:
    def typed(typing_context: Any, value: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(target))

        return target(source), lower

    return intrinsic(typed)


_to_bits = _reinterpret(types.float64, types.int64)
_from_bits = _reinterpret(types.int64, types.float64)


@kernel
def _exponent(bits: int) -> float:
    # AVX2 can convert 32-bit integers to floats, but not 64-bit ones.
    return np.float64(np.int32(((bits >> 52) & 0x7FF) - 1023))


@kernel
def exp(x: float) -> float:
    """e**x to a relative 1e-13, for x below 700. Below -700 it gives e**-700."""
    x = x if x > -700.0 else -700.0
    rounded = _to_bits(x * (1 / LOG_TWO) + (4503599627370496.0 + 1023.0))
    power = rounded << 52
    k = _exponent(power)
    r = x - k * LOG_TWO
    tail = 1 / 5040 + r * (1 / 40320 + r * (1 / 362880 + r * (1 / 3628800 + r * (1 / 39916800))))
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720 + r * tail))))))
    return series * _from_bits(power)


@kernel
def log(x: float) -> float:
    """The logarithm of a positive, finite x. Zero gives about -709."""
    shifted = (_to_bits(x) + (_BITS_OF_ONE - _BITS_OF_ROOT_HALF)) & _EXPONENT
    mantissa = _from_bits(_to_bits(x) - shifted + _BITS_OF_ONE)
    s = (mantissa - 1) / (mantissa + 1)
    z = s * s
    tail = 1 / 11 + z * (1 / 13 + z * (1 / 15 + z * (1 / 17)))
    series = 1 + z * (1 / 3 + z * (1 / 5 + z * (1 / 7 + z * (1 / 9 + z * tail))))
    return _exponent(shifted) * LOG_TWO + 2 * s * series


@kernel
def binary_scale(x: float) -> tuple[float, float]:
    """The power of two that brings x into [1, 2), and the logarithm of its inverse."""
    bits = _to_bits(x) & _EXPONENT
    return _from_bits(2 * _BITS_OF_ONE - bits), _exponent(bits) * LOG_TWO
