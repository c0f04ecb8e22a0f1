"""A linear layer that skips pruned blocks of its weight."""

import math
from typing import Self

import mlx.core as mx
from mlx.nn.layers.linear import Linear

from mlx_kernels import reduce
from mlx_kernels._arguments import wrong_kind
from mlx_kernels._routing import STOCK, remembering, route
from mlx_kernels._routing.entry import Function
from mlx_kernels.nn._layer import Layer, StandIn, share, size
from mlx_kernels.products import MM_BLOCKS, block_masked_mm, checked_block, masked_gemv

_OP = "BlockSparseLinear"


class BlockSparseLinear(Layer, Linear, metaclass=StandIn):
    """A linear layer that skips the dropped blocks of its weight.

    It computes `x @ (mask * weight).T + bias`, where `mask` has one bool for each square block. The
    weight stays dense in memory. The layer saves `weight`, `bias` and `mask`, and never trains the
    mask.

    It is an `nn.Linear`, so tools that adapt, fuse or quantize linear layers work on it. Reading
    its `weight` gives a copy with zeros in the dropped blocks. To change the weight, assign a whole
    array to it.

    Args:
        input_dims: The length of the last axis of an input.
        output_dims: The length of the last axis of an output.
        bias: Whether the layer adds a bias.
        density: The share of blocks to keep, from 0 to 1. They are chosen at random. Above 0, every
            output keeps at least one block.
        block_size: The side of a block: 16, 32, 64 or 128. Blocks of 128 are the fastest on an
            H100.

    Returns:
        A layer that maps `(..., input_dims)` to `(..., output_dims)`.

    Example:
        >>> layer = mk.nn.BlockSparseLinear(256, 128, density=0.25)
        >>> layer(mx.ones((5, 256))).shape, layer.mask.sum().item()
        ((5, 128), 2)
    """

    constants = ("mask",)
    stands_for = Linear

    def __init__(
        self,
        input_dims: int,
        output_dims: int,
        bias: bool = True,
        *,
        density: float = 1.0,
        block_size: int = 64,
    ) -> None:
        super().__init__()
        shape = size(_OP, "output_dims", output_dims), size(_OP, "input_dims", input_dims)
        self.block_size = checked_block(_OP, block_size, MM_BLOCKS)
        density = share(_OP, "density", density)
        grid = [-(-side // self.block_size) for side in shape]
        self.mask = _largest(mx.random.uniform(shape=grid), density)
        # As in nn.Linear, but for the inputs that an output keeps.
        bound = 1 / math.sqrt(shape[1] * max(density, 1 / grid[1]))
        self["weight"] = self._pruned(mx.random.uniform(-bound, bound, shape))
        if bias:
            self.bias = mx.random.uniform(-bound, bound, shape[:1])

    @property
    def weight(self) -> mx.array:  # type: ignore[override]
        """A copy with zeros in the dropped blocks, whatever was loaded or trained into them."""
        weight: mx.array = self["weight"]
        return self._pruned(weight) if weight.size and self["mask"].size else weight

    def _pruned(self, weight: mx.array) -> mx.array:
        rows, columns = (mx.arange(side) // self.block_size for side in weight.shape)
        scales = self["mask"][rows][:, columns]
        return mx.where(scales, weight * scales.astype(weight.dtype), 0)

    @classmethod
    def from_linear(cls, linear: Linear, density: float, block_size: int = 64) -> Self:
        """Prune a dense layer to its blocks with the largest mean square.

        Args:
            linear: The dense layer, which is not changed.
            density: The share of blocks to keep, from 0 to 1. Above 0, every output keeps at least
                one block.
            block_size: The side of a block: 16, 32, 64 or 128. Blocks of 128 are the fastest on an
                H100.

        Returns:
            A new layer, with a pruned copy of the weight and the same bias.

        Example:
            >>> mk.nn.BlockSparseLinear.from_linear(nn.Linear(128, 64), 0.5).mask.shape
            (1, 2)
        """
        if not isinstance(linear, Linear):
            raise wrong_kind(_OP, "linear", linear, "an nn.Linear")
        weight = linear.weight
        outputs, inputs = weight.shape
        layer = cls(inputs, outputs, "bias" in linear, density=density, block_size=block_size)
        if "bias" in linear:
            layer.bias = linear.bias

        def block_sums(values: mx.array) -> mx.array:
            padded = mx.pad(values, [(0, -side % block_size) for side in values.shape])
            return reduce.sum(
                padded.reshape(-1, block_size, layer.mask.shape[1], block_size), (1, 3)
            )

        squares = mx.square(weight.astype(mx.float32))
        layer.mask = _largest(block_sums(squares) / block_sums(mx.ones_like(squares)), density)
        layer["weight"] = layer._pruned(weight)
        return layer

    def __call__(self, x: mx.array) -> mx.array:
        weight = self["weight"]
        self.check_input(x, weight.shape[1])
        y: mx.array = _product(x, weight, self.block_size, self["mask"])
        return y + self["bias"] if "bias" in self else y

    def _extra_repr(self) -> str:
        outputs, inputs = self["weight"].shape
        return f"{inputs}, {outputs}, bias={'bias' in self}, block_size={self.block_size}"


def _choose_product(x: mx.array, weight: mx.array, block_size: int, mask: mx.array) -> Function:
    op = STOCK["block_masked_mm"]
    if route(op, x, weight.T, block_size, None, None, mask.T).side == "ours":
        if x.size == x.shape[-1]:
            # The same kernel, without two transposes in the graph, which one token would feel.
            return lambda x, weight, block, mask: masked_gemv(weight, x, block, None, mask)
        op = block_masked_mm
    return lambda x, weight, block, mask: op(x, weight.T, block, None, None, mask.T)


_product = remembering(_choose_product, like=block_masked_mm)


def _largest(scores: mx.array, density: float) -> mx.array:
    """Above a density of 0, each row keeps its best block, so that every output has an input."""
    rows, columns = scores.shape
    is_best = mx.arange(columns) == mx.argmax(scores, axis=1, keepdims=True)
    ranks = mx.argsort(mx.argsort(-mx.where(is_best, mx.inf, mx.minimum(scores, 3e38)), axis=None))
    count = max(round(density * scores.size), rows if density > 0 else 0)
    return (ranks < count).reshape(scores.shape)
