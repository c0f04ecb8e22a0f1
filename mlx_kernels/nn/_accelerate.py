"""Moves a built model's linear layers onto our products."""

import warnings
from typing import TypeVar

import mlx.core as mx
from mlx.nn.layers.base import Module
from mlx.nn.layers.embedding import Embedding
from mlx.nn.layers.linear import Linear
from mlx.nn.layers.quantized import QuantizedEmbedding, QuantizedLinear

from mlx_kernels._arguments import on_gpu, wrong_kind
from mlx_kernels.matmul import block_masked_mm, masked_gemv
from mlx_kernels.nn._layer import share

Model = TypeVar("Model", bound=Module)


class AcceleratedLinear(Linear):
    activation_sparsity = 0.0

    def __call__(self, x: mx.array) -> mx.array:
        weight = self["weight"]
        dropped = int(self.activation_sparsity * weight.shape[1])
        if dropped and (x.ndim == 1 or x.shape[-2] == 1):
            sizes = mx.partition(mx.abs(mx.stop_gradient(x)), dropped - 1, axis=-1)
            y = masked_gemv(weight, x, threshold=sizes[..., dropped - 1 : dropped])
        else:
            y = _product(x, weight)
        return y + self["bias"] if "bias" in self else y


class AcceleratedEmbedding(Embedding):
    def as_linear(self, x: mx.array) -> mx.array:
        return _product(x, self["weight"])


def accelerate(model: Model, *, activation_sparsity: float = 0.0) -> Model:
    """Changes the model's `nn.Linear` layers and tied output embedding in place, and returns it.

    While decoding, that is for inputs of one token, each linear layer drops the smallest
    `activation_sparsity` of its inputs. A warning names the layers that were left alone.
    """
    if not isinstance(model, Module):
        raise wrong_kind("accelerate", "model", model, "an nn.Module")
    sparsity = share("accelerate", "activation_sparsity", activation_sparsity)
    left_alone = []
    for name, layer in model.named_modules():  # type: ignore[no-untyped-call]
        if type(layer) in (Linear, AcceleratedLinear):
            layer.__class__ = AcceleratedLinear
            if bool(sparsity) != bool(layer.activation_sparsity):
                # A dropped input saves its column, if that is a run of memory. Evaluating each
                # layer at once frees its old copy.
                layer.weight = (
                    mx.contiguous(layer.weight.T).T if sparsity else mx.contiguous(layer.weight)
                )
                mx.eval(layer.weight)
            layer.activation_sparsity = sparsity
        elif type(layer) in (Embedding, AcceleratedEmbedding):
            layer.__class__ = AcceleratedEmbedding
        elif isinstance(layer, Linear | Embedding | QuantizedLinear | QuantizedEmbedding):
            left_alone.append(f"{name or 'the model'} ({type(layer).__name__})")
    if left_alone:
        names = ", ".join(sorted(left_alone))
        message = f"[accelerate] Left alone, being quantized or of a class of their own: {names}."
        warnings.warn(message, stacklevel=2)
    return model


def _product(x: mx.array, weight: mx.array) -> mx.array:
    # With nothing to skip, a GPU's own dense product is the faster one.
    return x @ weight.T if on_gpu() else block_masked_mm(x, weight.T)
