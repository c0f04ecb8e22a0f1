"""A random rotation that takes n log n steps."""

import mlx.core as mx
from mlx.nn.layers.linear import Linear

from mlx_kernels._arguments import integer, wrong_kind
from mlx_kernels.hadamard import hadamard_transform
from mlx_kernels.nn._layer import Layer, size

_OP = "HadamardRotation"


class HadamardRotation(Layer):
    """Random signs and then the Hadamard transform, over the last axis or its blocks.

    It spreads outliers over a row and keeps its norm. The signs are saved, but not trained.
    """

    constants = ("signs",)

    def __init__(self, dims: int, *, seed: int = 0, block_size: int | None = None) -> None:
        super().__init__()
        self.dims, self.block_size = size(_OP, "dims", dims), block_size
        # Refuses a size that has no transform.
        hadamard_transform(mx.zeros((0, self.dims)), block_size=block_size)
        key = mx.random.key(integer(_OP, "seed", seed) % 2**64)
        # One row for each block, so that a checkpoint fits only the rotation that it was made with.
        block = block_size or self.dims
        shape = (block,) if block == self.dims else (self.dims // block, block)
        flipped = mx.random.bernoulli(shape=shape, key=key)
        self.signs = mx.where(flipped, -1.0, 1.0)

    def __call__(self, x: mx.array, inverse: bool = False) -> mx.array:
        self.check_input(x, self.dims)
        signs = self["signs"].flatten()
        return hadamard_transform(x, block_size=self.block_size, signs=signs, inverse=inverse)

    def fold_into(self, linear: Linear) -> Linear:
        """Changes `linear` in place, so that `linear(self(x))` is what `linear(x)` was."""
        if not isinstance(linear, Linear):
            raise wrong_kind(_OP, "linear", linear, "an nn.Linear")
        if "mask" in linear:
            raise ValueError(
                f"[{_OP}] A rotation would fill the dropped blocks of a BlockSparseLinear. "
                "Fold it into the dense layer first, and then prune that."
            )
        if (inputs := linear.weight.shape[1]) != self.dims:
            raise ValueError(f"[{_OP}] linear takes {inputs} inputs, but this rotates {self.dims}.")
        linear.weight = self(linear.weight)
        return linear

    def _extra_repr(self) -> str:
        return f"dims={self.dims}, block_size={self.block_size}"
