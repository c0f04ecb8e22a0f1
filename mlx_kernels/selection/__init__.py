"""Selection without a sort: the largest values of each row, partitions and quantiles."""

from mlx_kernels.selection._quantiles import median, quantile
from mlx_kernels.selection._ranks import argpartition, keep_top, partition, topk

__all__ = ["argpartition", "keep_top", "median", "partition", "quantile", "topk"]
