"""A linear layer that skips pruned blocks of its weight."""

import math

import mlx.core as mx
from mlx.nn.layers.linear import Linear

from mlx_kernels import reduce
from mlx_kernels._arguments import wrong_kind
from mlx_kernels.matmul import MM_BLOCKS, block_masked_mm, checked_block, masked_gemv
from mlx_kernels.nn._layer import Layer, share, size

_OP = "BlockSparseLinear"


class BlockSparseLinear(Layer):
    """`x @ (mask * weight).T + bias`, with one entry of `mask` for each square block.

    A new layer keeps a random `density` of its blocks. The mask is saved, but not trained.
    """

    constants = ("mask",)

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
        # As in nn.Linear, but for the inputs that an output keeps.
        bound = 1 / math.sqrt(max(shape[1] * density, 1))
        self.weight = mx.random.uniform(-bound, bound, shape)
        if bias:
            self.bias = mx.random.uniform(-bound, bound, shape[:1])
        grid = [-(-side // self.block_size) for side in shape]
        self.mask = _largest(mx.random.uniform(shape=grid), density)

    @classmethod
    def from_linear(
        cls, linear: Linear, density: float, block_size: int = 64
    ) -> "BlockSparseLinear":
        """Keeps the `density` of blocks with the largest mean square. The weight is shared."""
        if not isinstance(linear, Linear):
            raise wrong_kind(_OP, "linear", linear, "an nn.Linear")
        outputs, inputs = linear.weight.shape
        layer = cls(inputs, outputs, "bias" in linear, density=density, block_size=block_size)
        layer.update(linear.parameters())  # type: ignore[no-untyped-call]

        def block_sums(values: mx.array) -> mx.array:
            padded = mx.pad(values, [(0, -side % block_size) for side in values.shape])
            return reduce.sum(
                padded.reshape(-1, block_size, layer.mask.shape[1], block_size), (1, 3)
            )

        squares = mx.square(linear.weight.astype(mx.float32))
        layer.mask = _largest(block_sums(squares) / block_sums(mx.ones_like(squares)), density)
        return layer

    def __call__(self, x: mx.array) -> mx.array:
        weight = self["weight"]
        self.check_input(x, weight.shape[1])
        if x.size == x.shape[-1]:
            # The same kernel, without two transposes in the graph, which one token would feel.
            y = masked_gemv(weight, x, self.block_size, None, self["mask"])
        else:
            y = block_masked_mm(x, weight.T, self.block_size, None, None, self["mask"].T)
        return y + self["bias"] if "bias" in self else y

    def _extra_repr(self) -> str:
        outputs, inputs = self.weight.shape
        return f"{inputs}, {outputs}, bias={'bias' in self}, block_size={self.block_size}"


def _largest(scores: mx.array, density: float) -> mx.array:
    ranks = mx.argsort(mx.argsort(-scores, axis=None))
    return (ranks < round(density * scores.size)).reshape(scores.shape)
