"""Benchmark jobs for the norms, rotary embedding and the gated activation, in chains."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import mlx.core as mx
from mlx.nn.layers.activations import silu

import mlx_kernels as mk
from mlx_kernels import reference
from mlx_kernels._arguments import on_gpu
from mlx_kernels.bench.job import STOCK, Job, Op, Peer, with_gradients
from mlx_kernels.bench.torch_peer import has_torch, to_torch
from mlx_kernels.reference import relative_error, to_numpy

EPS = 1e-5
ROPE = {"traditional": False, "base": 1e4, "scale": 1.0, "offset": 7}
_INTERFACES: dict[object, str] = {
    None: "",
    mx.compile: ", compiled",
    with_gradients: ", with gradients",
}
# As mlx-lm has it.
_stock_swiglu = mx.compile(lambda gate, x: silu(gate) * x, shapeless=True)


def jobs() -> Iterator[Job]:
    tokens, width = (8192, 4096) if on_gpu() else (1024, 960)
    for name in ("rms_norm", "layer_norm", "rope", "swiglu"):
        for shape in ((tokens, width), (tokens - 321, width * 9 // 16 // 64 * 64 + 64), (1, width)):
            yield _job(name, shape)
        for interface in (with_gradients, mx.compile):
            yield _job(name, (tokens, width), interface)
    yield _job("rms_norm", (tokens * 8, 128))


def quick_jobs() -> Iterator[Job]:
    return (_job(name, (64, 512)) for name in ("rms_norm", "layer_norm", "rope", "swiglu"))


def _job(name: str, shape: tuple[int, int], interface: Callable[[Op], Op] | None = None) -> Job:
    tokens, width = shape
    parameters = {"rms_norm": 1, "layer_norm": 2}.get(name, 0)
    others = [shape] if name == "swiglu" else [(width,)] * parameters

    def make_inputs() -> tuple[mx.array, ...]:
        x = mx.random.normal(shape, mx.bfloat16)
        x = x.reshape(1, tokens, -1, 64).swapaxes(1, 2) if name == "rope" else x
        return x, *(mx.random.normal(one, x.dtype, 1, 0.01) for one in others)

    def bound(op: Callable[..., Any]) -> Callable[..., Any]:
        options = {"swiglu": {}, "rope": {"dims": 64, **ROPE}}.get(name, {"eps": EPS})
        return functools.partial(op, **options)

    ours = bound(mk.swiglu if name == "swiglu" else getattr(mk.fast, name))
    stock = bound(_stock_swiglu if name == "swiglu" else getattr(mx.fast, name))

    def error(_: mx.array, *inputs: mx.array) -> float:
        first = [a[..., :64, :] if a.ndim > 1 else a for a in inputs]
        return relative_error(
            to_numpy(ours(*first)), bound(getattr(reference, name))(*map(to_numpy, first))
        )

    through = interface or (lambda op: op)
    has_peer = not interface and name != "rope" and has_torch()
    passes = 2 + (name == "swiglu")
    return Job(
        f"{name}, bfloat16",
        f"{tokens} x {width}" + _INTERFACES[interface],
        make_inputs,
        through(ours),
        error,
        {STOCK: through(stock)},
        {"PyTorch": _torch(name)} if has_peer else {},
        floor_bytes=0 if tokens == 1 or interface else 2 * passes * math.prod(shape),
        chain=interface is not with_gradients,
    )


def _torch(name: str) -> Peer:
    def peer(*inputs: mx.array) -> Callable[[], object]:
        from torch.nn import functional

        x, *others = map(to_torch, inputs)
        if name == "swiglu":
            return lambda: functional.silu(x) * others[0]
        return lambda: getattr(functional, name)(x, x.shape[-1:], *others, EPS)

    return peer
