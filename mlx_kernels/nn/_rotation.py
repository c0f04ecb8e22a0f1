"""A random rotation that takes n log n steps."""

import mlx.core as mx
from mlx.nn.layers.linear import Linear

from mlx_kernels._arguments import integer, wrong_kind
from mlx_kernels.hadamard import hadamard_transform
from mlx_kernels.nn._layer import Layer, size

_OP = "HadamardRotation"


class HadamardRotation(Layer):
    """A random rotation of the last axis: random signs, and then the Hadamard transform.

    It spreads outliers over a row and keeps the norm of the row. `layer(x, inverse=True)` undoes
    it. The layer saves `signs`, of shape `(dims,)` or `(blocks, block_size)`, and never trains
    them.

    Args:
        dims: The length of the last axis.
        seed: The seed for the signs.
        block_size: If given, each run of this many elements is rotated by itself.

    Returns:
        A layer that maps `(..., dims)` to the same shape.

    Example:
        >>> rotation, x = mk.nn.HadamardRotation(4), mx.array([8.0, 0.0, 0.0, 0.0])
        >>> mx.abs(rotation(x)).tolist()
        [4.0, 4.0, 4.0, 4.0]
        >>> rotation(rotation(x), inverse=True)[0].item()
        8.0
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
        """Rotate a linear layer's weight, so that the layer takes rotated inputs.

        Args:
            linear: A dense `nn.Linear` with `dims` inputs, which is changed in place.

        Returns:
            The same layer. Now `linear(rotation(x))` is what `linear(x)` was.

        Example:
            >>> rotation, linear, x = mk.nn.HadamardRotation(8), nn.Linear(8, 2), mx.ones(8)
            >>> before = linear(x)
            >>> mx.allclose(rotation.fold_into(linear)(rotation(x)), before, atol=1e-2).item()
            True
        """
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
