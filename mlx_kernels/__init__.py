"""Fast Metal, CUDA and SIMD kernels for MLX."""

# First, so that a missing or mismatched MLX is explained before anything trips over it.
from mlx_kernels import _requirements  # noqa: F401

# isort: split
from mlx_kernels.cpu import set_simd, set_thread_count, simd, simd_variants, thread_count
from mlx_kernels.hadamard import hadamard_matrix, hadamard_transform

__all__ = [
    "hadamard_matrix",
    "hadamard_transform",
    "set_simd",
    "set_thread_count",
    "simd",
    "simd_variants",
    "thread_count",
]
