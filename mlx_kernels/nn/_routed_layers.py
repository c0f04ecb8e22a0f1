"""Subclasses of the usual layers that route their products. `accelerate` puts them in place."""

import functools
from collections.abc import Callable
from typing import Any

import mlx.core as mx
from mlx.nn.layers.base import Module
from mlx.nn.layers.embedding import Embedding
from mlx.nn.layers.linear import Linear
from mlx.nn.layers.quantized import QuantizedEmbedding, QuantizedLinear

from mlx_kernels import _ext, reduce
from mlx_kernels._routing import routed
from mlx_kernels.nn._layer import StandIn
from mlx_kernels.products import masked_gemv

Product = Callable[..., mx.array]
_matmul: Product = routed("matmul")
_quantized_matmul: Product = routed("quantized_matmul")
_gather_mm: Product = routed("gather_mm")
_gather_qmm: Product = routed("gather_qmm")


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


class AcceleratedQuantizedLinear(QuantizedLinear, metaclass=StandIn):
    stands_for = QuantizedLinear

    def __call__(self, x: mx.array) -> mx.array:
        y = _packed_product(self, x)
        return y + self["bias"] if "bias" in self else y


class AcceleratedQuantizedEmbedding(QuantizedEmbedding, metaclass=StandIn):
    stands_for = QuantizedEmbedding

    def as_linear(self, x: mx.array) -> mx.array:
        return _packed_product(self, x)


def _packed_product(layer: Module, x: mx.array) -> mx.array:
    parts = layer["weight"], layer["scales"], layer.get("biases")
    return _quantized_matmul(x, *parts, True, layer.group_size, layer.bits, layer.mode)


def _call_experts(
    layer: Module, x: mx.array, indices: mx.array, sorted_indices: bool = False
) -> mx.array:
    if "scales" in layer:
        parts = layer["weight"], layer["scales"], layer.get("biases")
        form = layer.group_size, layer.bits, layer.mode, layer.get("global_scale")
        y = _gather_qmm(x, *parts, None, indices, True, *form, sorted_indices=sorted_indices)
    else:
        weight = layer["weight"].swapaxes(-1, -2)
        y = _gather_mm(x, weight, None, indices, sorted_indices=sorted_indices)
    return y + mx.expand_dims(layer["bias"][indices], -2) if "bias" in layer else y


_SUBCLASSES: dict[type, type] = {
    Linear: AcceleratedLinear,
    Embedding: AcceleratedEmbedding,
    QuantizedLinear: AcceleratedQuantizedLinear,
    QuantizedEmbedding: AcceleratedQuantizedEmbedding,
}
_EXPERT_LAYERS = ("SwitchLinear", "QuantizedSwitchLinear")


@functools.cache
def routed_subclass(kind: type) -> Any:
    """The class to put in this one's place, or None. A class and its stand-in are equal."""
    # By name, since importing mlx-lm takes seconds.
    if kind.__module__ == "mlx_lm.models.switch_layers" and kind.__name__ in _EXPERT_LAYERS:
        members = {"stands_for": kind, "__call__": _call_experts, "__module__": __name__}
        return StandIn(f"Accelerated{kind.__name__}", (kind,), members)
    return _SUBCLASSES.get(kind)


def _threshold(x: mx.array, dropped: int) -> mx.array | float:
    """The largest magnitude that at most `dropped` of a row's values reach, so that ties stay."""
    if dropped == x.shape[-1]:
        return mx.inf
    sizes = mx.partition(mx.abs(mx.stop_gradient(x)), dropped, axis=-1)
    return reduce.max(sizes, -1, True, where=sizes < sizes[..., dropped : dropped + 1])
