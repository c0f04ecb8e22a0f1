"""Fast Metal, CUDA and SIMD kernels for MLX."""

# First, so that a missing or mismatched MLX is explained before anything trips over it.
from mlx_kernels import _requirements  # noqa: F401

# isort: split
from mlx_kernels import fast, fft, nn
from mlx_kernels._patch import patch
from mlx_kernels._quantize import quantize
from mlx_kernels._routing import route
from mlx_kernels.activations import swiglu
from mlx_kernels.cpu import set_simd, set_thread_count, simd, simd_variants, thread_count
from mlx_kernels.hadamard import hadamard_matrix, hadamard_transform
from mlx_kernels.products import block_masked_mm, gather_mm, masked_gemv, matmul
from mlx_kernels.quantized import gather_qmm, quantized_matmul
from mlx_kernels.reduce import (
    absmax,
    all,
    any,
    argmax,
    argmin,
    log_softmax,
    logsumexp,
    max,
    mean,
    min,
    prod,
    softmax,
    stats,
    std,
    sum,
    var,
)
from mlx_kernels.selection import argpartition, keep_top, median, partition, quantile, topk

__all__ = [
    "absmax",
    "all",
    "any",
    "argmax",
    "argmin",
    "argpartition",
    "block_masked_mm",
    "fast",
    "fft",
    "gather_mm",
    "gather_qmm",
    "hadamard_matrix",
    "hadamard_transform",
    "keep_top",
    "log_softmax",
    "logsumexp",
    "masked_gemv",
    "matmul",
    "max",
    "mean",
    "median",
    "min",
    "nn",
    "partition",
    "patch",
    "prod",
    "quantile",
    "quantize",
    "quantized_matmul",
    "route",
    "set_simd",
    "set_thread_count",
    "simd",
    "simd_variants",
    "softmax",
    "stats",
    "std",
    "sum",
    "swiglu",
    "thread_count",
    "topk",
    "var",
]
