"""The entries of the norms, rotary embedding and the activations."""

from collections.abc import Iterator
from typing import Any

import mlx.core as mx

from mlx_kernels import activations, fast
from mlx_kernels._routing.entry import Arguments, BackEnd, Entry, Facts, Sample, Stock, normal

_SAMPLE_DTYPES = (mx.bfloat16, mx.float32)
_MLX_LM = "mlx_lm.models.activations"


def _fused_on_gpus(back_end: BackEnd, x: mx.array, *_: Any, **__: Any) -> Facts:
    return Facts(Stock.WASTEFUL if back_end == "cpu" else Stock.RIGHT, x.dtype, "rows", x.size)


def _rows(size: int) -> Iterator[mx.array]:
    width = min(size, 2048)
    return (normal((size // width, width), dtype) for dtype in _SAMPLE_DTYPES)


def _norm_entry(name: str, parameters: int) -> Entry:
    def samples(size: int) -> Iterator[Arguments]:
        return ((x, *[-x[0]] * parameters, 1e-5) for x in _rows(size))

    ops = {f"fast.{name}": getattr(fast, name)}
    return Entry(ops, _fused_on_gpus, samples, stock_is_right_when_traced=True)


def _rope_samples(size: int) -> Iterator[Sample]:
    options = {"traditional": False, "base": 1e4, "scale": 1.0, "offset": 1}
    for x in _rows(size):
        yield Sample((x.reshape(1, len(x), -1, 64).swapaxes(1, 2), 64), options)


def _activation_facts(back_end: BackEnd, *arguments: Any, **options: Any) -> Facts:
    arrays = [value for value in (*arguments, *options.values()) if isinstance(value, mx.array)]
    return Facts(Stock.RIGHT, arrays[0].dtype, "rows", max(a.size for a in arrays))


ENTRIES = (
    _norm_entry("rms_norm", 1),
    _norm_entry("layer_norm", 2),
    Entry({"fast.rope": fast.rope}, _fused_on_gpus, _rope_samples, stock_is_right_when_traced=True),
    Entry(
        {
            "nn.silu": activations.silu,
            "nn.gelu_approx": activations.gelu_approx,
            f"{_MLX_LM}.swiglu": activations.swiglu,
            f"{_MLX_LM}.precise_swiglu": activations.precise_swiglu,
            f"{_MLX_LM}.swiglu_oai": activations.swiglu_oai,
        },
        _activation_facts,
        lambda size: ((x,) for x in _rows(size)),
        stock_is_right_when_traced=True,
    ),
)
