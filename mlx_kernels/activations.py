"""Gated activations. One kernel has them all: metal/elementwise/gate.h gives their form."""

import math

import mlx.core as mx
from mlx.core import array

from mlx_kernels import _ext
from mlx_kernels._arguments import FLOATS, Stream, real, typed

_REALS = (*FLOATS, mx.float64)
# The tanh form of GELU is x * sigmoid(a x + b x^3).
_GELU = (math.sqrt(8 / math.pi), 0.044715 * math.sqrt(8 / math.pi))


def swiglu(gate: mx.array, x: mx.array, *, stream: Stream = None) -> mx.array:
    """Compute `gate * sigmoid(gate) * x` in one pass, and round once.

    Args:
        gate: A real floating array.
        x: A real floating array that broadcasts with `gate`.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        An array with the shape that the two broadcast to, and the dtype that they promote to.

    Example:
        >>> mk.swiglu(mx.array([0.0, 30.0]), mx.array([5.0, 2.0])).tolist()
        [0.0, 60.0]
    """
    # The usual arguments skip their checks' function calls, which decoding would feel.
    if not (type(gate) is type(x) is array and gate.dtype == x.dtype in _REALS):
        _check(gate, x)
    return _ext.gate(gate, x, 1.0, 0.0, math.inf, 0.0, None, stream)


# The rest stand in for their namesakes in mlx.nn and mlx-lm, under a patch.


def silu(x: mx.array) -> mx.array:
    return swiglu(x, _one_for(x))


def gelu_approx(x: mx.array) -> mx.array:
    return _ext.gate(x, _one_for(x), *_GELU, math.inf, 0.0, None, None)


def precise_swiglu(h: mx.array, gate: mx.array, x: mx.array) -> mx.array:
    _check(gate, x)
    return _ext.gate(gate, x, 1.0, 0.0, math.inf, 0.0, typed("swiglu", "h", h, FLOATS).dtype, None)


def swiglu_oai(gate: mx.array, x: mx.array, alpha: float = 1.702, limit: float = 7.0) -> mx.array:
    _check(gate, x)
    if not (0.01 < real("swiglu", "alpha", alpha) < 100 and real("swiglu", "limit", limit) > 0):
        raise ValueError("[swiglu] alpha must be between 0.01 and 100, and limit must be positive.")
    return _ext.gate(gate, x, alpha, 0.0, limit, 1.0, None, None)


def _one_for(x: mx.array) -> mx.array:
    return mx.array(1, typed("swiglu", "x", x, FLOATS).dtype)


def _check(gate: object, x: object) -> None:
    typed("swiglu", "gate", gate, _REALS)
    typed("swiglu", "x", x, _REALS)
