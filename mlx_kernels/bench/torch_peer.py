"""PyTorch as a peer, where it is installed."""

import importlib.util
from typing import Any

import mlx.core as mx
import numpy as np

from mlx_kernels._arguments import on_gpu
from mlx_kernels.bench.job import dtype_name


def has_torch() -> bool:
    if not importlib.util.find_spec("torch"):
        return False
    import torch

    return not on_gpu() or bool(torch.cuda.is_available())


def to_torch(a: mx.array) -> Any:
    """With the same dtype and, for a matrix, the same order in memory."""
    import torch

    exact = a if a.dtype == mx.complex64 else a.astype(mx.float32)
    tensor = torch.from_numpy(np.array(exact, order="K"))
    return tensor.to("cuda" if on_gpu() else "cpu", getattr(torch, dtype_name(a.dtype)))
