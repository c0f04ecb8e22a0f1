"""Reductions that read their input once."""

from mlx_kernels.reduce._extremes import absmax, argmax, argmin, max, min
from mlx_kernels.reduce._logical import all, any
from mlx_kernels.reduce._softmax import log_softmax, softmax
from mlx_kernels.reduce._spreads import std, var
from mlx_kernels.reduce._stats import stats
from mlx_kernels.reduce._sums import logsumexp, mean, prod, sum

__all__ = [
    "absmax",
    "all",
    "any",
    "argmax",
    "argmin",
    "log_softmax",
    "logsumexp",
    "max",
    "mean",
    "min",
    "prod",
    "softmax",
    "stats",
    "std",
    "sum",
    "var",
]
