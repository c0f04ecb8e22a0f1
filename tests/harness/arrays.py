"""Dtypes and random arrays that many tests use."""

import mlx.core as mx

INTEGERS = [mx.bool_, mx.uint8, mx.uint16, mx.uint32, mx.uint64]
INTEGERS += [mx.int8, mx.int16, mx.int32, mx.int64]
INEXACT = [mx.float16, mx.bfloat16, mx.float32, mx.float64, mx.complex64]
BF16, F32, COMPLEX = (mx.bfloat16,), (mx.float32,), (mx.complex64,)


def normal(*shape, dtype=mx.float32):
    return mx.random.normal(shape, key=mx.random.key(0)).astype(dtype)


def zeros(*shape, dtype=mx.bfloat16):
    """With memory of their own, which `mx.zeros` may lack."""
    return mx.contiguous(mx.zeros(shape, dtype))


def packed_zeros(*shape):
    """At 4 bits, in groups of 64."""
    groups = zeros(*shape[:-1], shape[-1] // 64)
    return zeros(*shape[:-1], shape[-1] // 8, dtype=mx.uint32), groups, groups
