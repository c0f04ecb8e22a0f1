"""Moves a built model's linear layers onto our products."""

import collections
import textwrap
import warnings

import mlx.core as mx
from mlx.nn.layers.base import Module
from mlx.nn.layers.quantized import QuantizedLinear

from mlx_kernels._arguments import wrong_kind
from mlx_kernels.nn._layer import Layer, share
from mlx_kernels.nn._routed_layers import AcceleratedLinear, routed_subclass


def accelerate[Model: Module](model: Model, *, activation_sparsity: float = 0.0) -> Model:
    """Move a model's linear layers onto this package's products.

    It changes `nn.Linear` and `nn.QuantizedLinear`, an embedding that is used as the output layer,
    whether quantized or not, and the expert layers of mlx-lm. Parameter names and saved weights
    stay as they were, and no weight is held twice. A warning counts the layers that it leaves
    alone, such as subclasses. A product stays with stock MLX unless ours is known to be faster, as
    `mk.route` tells.

    Call it again to change `activation_sparsity`, or after you load other weights.

    Args:
        model: The model, which is changed in place.
        activation_sparsity: The largest share of each `nn.Linear`'s inputs to drop, from 0 to 1.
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
        kind: type = type(layer)
        if subclass := routed_subclass(kind):
            layer.__class__ = subclass
        elif "weight" in layer and ("scales" in layer or hasattr(layer, "to_quantized")):
            left_alone[kind.__name__] += 1
        if subclass is AcceleratedLinear:
            if sparsity or layer.activation_sparsity:
                _lay_out(layer.weight, by_columns=sparsity > 0)
            layer.activation_sparsity = sparsity
        elif sparsity and isinstance(layer, QuantizedLinear):
            left_alone[f"{QuantizedLinear.__name__} (drops no inputs)"] += 1
    if left_alone:
        kinds = ", ".join(f"{count} {name}" for name, count in left_alone.most_common())
        warnings.warn(
            f"[accelerate] These layers work as before: {textwrap.shorten(kinds, 90)}. "
            "mk.patch() speeds up any layer that calls MLX's products.",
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
