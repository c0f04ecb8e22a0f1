"""A rotation spreads outliers over a row, so that 4-bit quantization loses far less."""

import mlx.core as mx

import mlx_kernels as mk

WIDTH = 576


def quantized(x: mx.array) -> mx.array:
    step = mx.abs(x).max(axis=-1, keepdims=True) / 7
    return mx.round(x / step) * step


def error(approximation: mx.array, x: mx.array) -> float:
    return (mx.linalg.norm(approximation - x) / mx.linalg.norm(x)).item()


mx.random.seed(0)
activations = mx.random.normal((256, WIDTH))
activations[:, 7] *= 20
signs = mx.sign(mx.random.normal((WIDTH,)))

rotated = mk.hadamard_transform(activations, signs=signs)
restored = mk.hadamard_transform(quantized(rotated), signs=signs, inverse=True)

plain, with_rotation = error(quantized(activations), activations), error(restored, activations)
print(f"4-bit error: {plain:.2f} as it is, {with_rotation:.2f} rotated")
assert with_rotation < plain / 2
