"""Whole mlx-lm models under the patch: python -m mlx_kernels.bench.language_model."""

from mlx_kernels.bench.language_model.measure import (
    DEFAULT_MODEL,
    TEXT,
    long_text,
    perplexity,
    speeds,
)

__all__ = ["DEFAULT_MODEL", "TEXT", "long_text", "perplexity", "speeds"]
