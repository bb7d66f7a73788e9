"""Exponentials and logarithms of many numbers at once.

The C library's take one number at a time. These have no branch and no call, so they
vectorise, and run several times as fast. They are right to a few units in the last
place, and sum polynomials in pairs (Estrin's scheme), so that few steps wait on others.
"""

import math

import numpy as np
from numpy.typing import NDArray

from skpref._compile._kernel import fused_kernel

# log(2) in two parts, of which the first has exact products with any exponent.
_LOG_2, _LOG_2_REST = 0.6931471803691238, 1.9082149292705877e-10
# Adding this rounds a float to a whole number, and leaves that in the lowest bits.
_ROUNDER = 1.5 * 2.0**52
_MANTISSA_BITS, _BIAS = 52, 1023
# Exponentials beyond these are not normal floats.
_LEAST, _GREATEST = -708.0, 709.0
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_EXP = tuple(1 / math.factorial(n) for n in range(14))
_ATANH = tuple(2 / n for n in range(1, 21, 2))


@fused_kernel
def exp_in_place(values: NDArray) -> None:
    """Exponentiate a 1-D array. Below -708 the result is 0, and above 709 infinite."""
    for i in range(len(values)):
        x, c = values[i], _EXP
        rounded = x * (1 / (_LOG_2 + _LOG_2_REST)) + _ROUNDER
        exponent = rounded - _ROUNDER
        r = x - exponent * _LOG_2 - exponent * _LOG_2_REST
        r2 = r * r
        r4 = r2 * r2
        tail = c[10] + c[11] * r + (c[12] + c[13] * r) * r2
        tail = c[6] + c[7] * r + (c[8] + c[9] * r) * r2 + tail * r4
        tail = c[2] + c[3] * r + (c[4] + c[5] * r) * r2 + tail * r4
        bits = (np.float64(rounded).view(np.int64) + _BIAS) << _MANTISSA_BITS
        result = (1 + (r + tail * r2)) * np.int64(bits).view(np.float64)
        result = np.inf if x > _GREATEST else result
        values[i] = 0.0 if x < _LEAST else result


@fused_kernel
def log_in_place(values: NDArray) -> None:
    """Take the logarithms of a 1-D array of positive normal floats. NaN stays NaN."""
    for i in range(len(values)):
        x, c = values[i], _ATANH
        bits = np.float64(x).view(np.int64)
        exponent = (bits - _ROOT_HALF_BITS) >> _MANTISSA_BITS
        mantissa = np.int64(bits - (exponent << _MANTISSA_BITS)).view(np.float64)
        s = (mantissa - 1) / (mantissa + 1)  # Its logarithm is 2 * atanh(s).
        s2 = s * s
        s4 = s2 * s2
        tail = c[6] + c[7] * s2 + (c[8] + c[9] * s2) * s4
        tail = c[2] + c[3] * s2 + (c[4] + c[5] * s2 + tail * s4) * s4
        tail = c[0] + c[1] * s2 + tail * s4
        values[i] = np.int32(exponent) * (_LOG_2 + _LOG_2_REST) + tail * s + (x - x)
