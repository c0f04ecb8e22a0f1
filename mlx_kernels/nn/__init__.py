"""Layers on our ops, and `accelerate` for models that are already built."""

from mlx_kernels.nn._accelerate import accelerate
from mlx_kernels.nn._rotation import HadamardRotation
from mlx_kernels.nn._signal import FFTConv1d, LogMel
from mlx_kernels.nn._sparse import BlockSparseLinear

__all__ = ["BlockSparseLinear", "FFTConv1d", "HadamardRotation", "LogMel", "accelerate"]
