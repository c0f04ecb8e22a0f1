"""Moves a built model's linear layers onto our products."""

import collections
import textwrap
import warnings
from collections.abc import Callable
from typing import TypeVar

import mlx.core as mx
from mlx.nn.layers.base import Module
from mlx.nn.layers.embedding import Embedding
from mlx.nn.layers.linear import Linear

from mlx_kernels import _ext, reduce
from mlx_kernels._arguments import wrong_kind
from mlx_kernels._routing import routed
from mlx_kernels.nn._layer import Layer, StandIn, share
from mlx_kernels.products import masked_gemv

Model = TypeVar("Model", bound=Module)
_matmul: Callable[[mx.array, mx.array], mx.array] = routed("matmul")


class AcceleratedLinear(Linear, metaclass=StandIn):
    stands_for = Linear
    activation_sparsity = 0.0

    def __call__(self, x: mx.array) -> mx.array:
        weight = self["weight"]
        dropped = int(self.activation_sparsity * weight.shape[1])
        one_token = dropped > 0 and (x.ndim == 1 or x.shape[-2] == 1)
        if dropped:
            x = _ext.guard_token_count(x, one_token)
        y = (
            masked_gemv(weight, x, threshold=_threshold(x, dropped))
            if one_token
            else _matmul(x, weight.T)
        )
        return y + self["bias"] if "bias" in self else y


class AcceleratedEmbedding(Embedding, metaclass=StandIn):
    stands_for = Embedding

    def as_linear(self, x: mx.array) -> mx.array:
        return _matmul(x, self["weight"].T)


def accelerate(model: Model, *, activation_sparsity: float = 0.0) -> Model:
    """Move a model's linear layers onto this package's products.

    It changes the `nn.Linear` layers, and an `nn.Embedding` that is used as the output layer.
    Parameter names and saved weights stay as they were, and no weight is held twice. A warning
    counts the layers that it leaves alone: quantized layers, expert layers and subclasses. A
    dense product stays with `mx.matmul` unless ours is known to be faster, as `mk.route` tells.

    Call it again to change `activation_sparsity`, or after you load other weights.

    Args:
        model: The model, which is changed in place.
        activation_sparsity: The largest share of each linear layer's inputs to drop, from 0 to 1.
            It applies only while decoding, when an input has one token. The smallest inputs are
            dropped, and those that tie at the limit are kept. The weights become column-major, so
            that the ones that face a dropped input are not read.

    Returns:
        The same model.

    Example:
        >>> model = mk.nn.accelerate(nn.Sequential(nn.Linear(64, 32), nn.ReLU()))
        >>> model(mx.ones((5, 64))).shape
        (5, 32)
    """
    if not isinstance(model, Module):
        raise wrong_kind("accelerate", "model", model, "an nn.Module")
    sparsity = share("accelerate", "activation_sparsity", activation_sparsity)
    left_alone: collections.Counter[str] = collections.Counter()
    for layer in model.modules():  # type: ignore[no-untyped-call]
        if isinstance(layer, Layer):
            continue
        if type(layer) in (Linear, AcceleratedLinear):
            layer.__class__ = AcceleratedLinear
            if sparsity or layer.activation_sparsity:
                _lay_out(layer.weight, by_columns=sparsity > 0)
            layer.activation_sparsity = sparsity
        elif type(layer) in (Embedding, AcceleratedEmbedding):
            layer.__class__ = AcceleratedEmbedding
        elif "weight" in layer and ("scales" in layer or hasattr(layer, "to_quantized")):
            left_alone[type(layer).__name__] += 1
    if left_alone:
        kinds = ", ".join(f"{count} {name}" for name, count in left_alone.most_common())
        warnings.warn(
            "[accelerate] Only plain nn.Linear and nn.Embedding get faster. These stay on stock "
            f"MLX and work as before: {textwrap.shorten(kinds, 90)}. To speed up quantized layers, "
            "load the model unquantized.",
            stacklevel=2,
        )
    return model


def _lay_out(weight: mx.array, by_columns: bool) -> None:
    """A dropped input saves reading its column only if that is a run of memory."""
    laid_out = mx.contiguous(weight.T if by_columns else weight)
    if by_columns and mx.cuda.is_available():
        # There, mx.quantize misreads a column-major array, but copies one with gaps first.
        laid_out = mx.pad(laid_out, [(0, 0), (0, 32 // weight.itemsize)])[:, : len(weight)]
    # In place, so that layers which share the array still do. Evaluating frees the old copy.
    weight[...] = laid_out.T if by_columns else laid_out
    mx.eval(weight)


def _threshold(x: mx.array, dropped: int) -> mx.array | float:
    """The largest magnitude that at most `dropped` of a row's values reach, so that ties stay."""
    if dropped == x.shape[-1]:
        return mx.inf
    sizes = mx.partition(mx.abs(mx.stop_gradient(x)), dropped, axis=-1)
    return reduce.max(sizes, -1, True, where=sizes < sizes[..., dropped : dropped + 1])
