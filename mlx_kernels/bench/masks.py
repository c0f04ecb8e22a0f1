"""Block masks and dense peers for the benchmarks of masked products."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import mlx.core as mx
import numpy as np

from mlx_kernels._arguments import on_gpu
from mlx_kernels.bench.job import Peer
from mlx_kernels.bench.torch_peer import has_torch, to_torch


def block_mask(rows: int, columns: int, pattern: float | str) -> mx.array:
    """A share of blocks kept at random, or "causal", or "banded": a quarter, along the diagonal."""
    row, column = np.ogrid[:rows, :columns]
    distance = (row + 0.5) / rows - (column + 0.5) / columns
    kept: Any
    if pattern == "causal":
        kept = distance >= 0
    elif pattern == "banded":
        kept = abs(distance) < 0.134
    else:
        ranks = np.random.default_rng(0).permutation(rows * columns).reshape(rows, columns)
        kept = ranks < round(float(pattern) * rows * columns)
    return mx.array(kept)


def pattern_name(pattern: float | str) -> str:
    return pattern if isinstance(pattern, str) else f"{pattern:.0%}"


def dense_peers(dtype: mx.Dtype) -> dict[str, Peer]:
    """On a GPU the dense peer is mx.matmul."""

    def numpy(a: mx.array, b: mx.array) -> Callable[[], object]:
        return functools.partial(np.matmul, np.array(a, order="K"), np.array(b, order="K"))

    def torch(a: mx.array, b: mx.array) -> Callable[[], object]:
        return functools.partial(operator.matmul, to_torch(a), to_torch(b))

    peers: dict[str, Peer] = {}
    if not on_gpu() and dtype == mx.float32:
        peers["dense NumPy"] = numpy
    if not on_gpu() and has_torch():
        peers["dense PyTorch"] = torch
    return peers
