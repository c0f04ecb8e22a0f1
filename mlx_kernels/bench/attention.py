"""Benchmark jobs for attention. Each call's result is the next one's queries."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import mlx.core as mx
import numpy as np

import mlx_kernels as mk
from mlx_kernels import reference
from mlx_kernels._arguments import on_gpu
from mlx_kernels.bench.job import STOCK, Inputs, Job, Op, Peer, dtype_name, with_gradients
from mlx_kernels.bench.torch_peer import has_torch, to_torch
from mlx_kernels.reference import relative_error, to_numpy

HALF = mx.bfloat16
BLOCK, DOCUMENT, KEPT_BLOCKS = 128, 1000, 0.25
PATTERNS = ("causal", "window", "documents", "blocks")


@dataclasses.dataclass(frozen=True)
class Problem:
    length: int
    size: int
    pattern: str = "causal"
    # Whether we get the mask as an array, as an unchanged model would pass it.
    as_array: bool = False
    heads: int = 16
    key_heads: int = 16
    queries: int | None = None
    dtype: mx.Dtype = dataclasses.field(default=HALF, compare=False)

    @property
    def window(self) -> int:
        return self.length // 8

    def blocks(self) -> Any:
        count = -(-self.length // BLOCK)
        return (np.random.default_rng(0).random((count, count)) < KEPT_BLOCKS) | np.eye(
            count, dtype=bool
        )

    def sees(self, query: Any, key: Any, blocks: Any) -> Any:
        """For arrays of any library."""
        if self.pattern == "blocks":
            return blocks[query // BLOCK, key // BLOCK]
        if self.pattern == "window":
            return (query >= key) & (query - key < self.window)
        if self.pattern == "documents":
            return (query >= key) & (query // DOCUMENT == key // DOCUMENT)
        return query >= key

    @functools.cached_property
    def array(self) -> mx.array:
        positions = mx.arange(self.length)
        mx.eval(mask := self.sees(positions[:, None], positions[None], mx.array(self.blocks())))
        return mx.array(mask)

    @functools.cached_property
    def options(self) -> dict[str, Any]:
        if self.queries == 1:
            return {}
        if self.as_array:
            return {"mask": self.array}
        if self.pattern == "blocks":
            return {"block_mask": mx.array(self.blocks()), "block_size": BLOCK}
        if self.pattern == "documents":
            return {"mask": "causal", "segment_ids": mx.arange(self.length)[None] // DOCUMENT}
        return {"mask": "causal", "window_size": self.window if self.pattern == "window" else -1}


def jobs() -> Iterator[Job]:
    length = 8192 if on_gpu() else 2048
    sizes = (128, 64) if on_gpu() else (64,)
    for backward in (False, True):
        group = f"Attention, {length} tokens{', with the backward pass' * backward}"
        for size, pattern in itertools.product(sizes, PATTERNS):
            for as_array in (False, True)[: 1 + (pattern != "causal")]:
                yield make_job(group, Problem(length, size, pattern, as_array), backward)
        if not on_gpu():
            yield make_job(group, Problem(length, 64, dtype=mx.float32), backward)
        for pattern in PATTERNS[:2] if on_gpu() else ():
            yield make_job(
                group, Problem(length, 256, pattern, heads=8, key_heads=8), backward, False
            )
    others = [
        Problem(length * 3 // 8 - 71, 128, heads=28, key_heads=4),
        Problem(length // 2 + 13, 80, "window", True, heads=10, key_heads=10),
        Problem(length // 4, 64, heads=9, key_heads=3),
        Problem(100, 128, heads=32, key_heads=8),
    ]
    for problem in others:
        yield make_job("Attention, other shapes", problem, has_peer=not on_gpu())
    for length, (size, heads, key_heads) in itertools.product(
        (131072, 2048) if on_gpu() else (16384, 1024), [(128, 32, 8), (64, 9, 3), (128, 16, 16)]
    ):
        problem = Problem(length, size, heads=heads, key_heads=key_heads, queries=1)
        yield make_job("Attention, decoding", problem, has_peer=not on_gpu())


def quick_jobs() -> Iterator[Job]:
    length = 1024 if on_gpu() else 256
    yield make_job("Attention", Problem(length, 64, "window", True, 4, 2), has_peer=False)
    yield make_job(
        "Attention", Problem(4 * length, 64, heads=4, key_heads=2, queries=1), has_peer=False
    )


def make_job(group: str, p: Problem, backward: bool = False, has_peer: bool = True) -> Job:
    scale = p.size**-0.5

    def make_inputs() -> Inputs:
        keys = (1, p.key_heads, p.length, p.size)
        shapes = (1, p.heads, p.queries or p.length, p.size), keys, keys
        return tuple(mx.random.normal(shape, p.dtype) for shape in shapes)

    def ours(q: mx.array, k: mx.array, v: mx.array) -> mx.array:
        result: mx.array = mk.fast.scaled_dot_product_attention(q, k, v, scale=scale, **p.options)
        return result

    def stock(q: mx.array, k: mx.array, v: mx.array) -> mx.array:
        options = p.options if p.pattern in PATTERNS[:2] else {"mask": p.array}
        return mx.fast.scaled_dot_product_attention(q, k, v, scale=scale, **options)

    def error(y: mx.array, q: mx.array, k: mx.array, v: mx.array) -> float:
        """Of the last head's last queries, in the forward pass."""
        last = (slice(None), slice(-1, None), slice(-40, None))
        positions = np.arange(p.length)
        seen = p.sees(positions[-min(40, q.shape[2]) :, None], positions, p.blocks())
        given = map(to_numpy, (q[last], k[:, -1:], v[:, -1:]))
        expected = reference.scaled_dot_product_attention(*given, scale=scale, mask=seen)[0]
        return relative_error(to_numpy((ours(q, k, v) if backward else y)[last]), expected)

    def through(op: Op) -> Op:
        return with_gradients(op, lambda q, *_: q) if backward else op

    # Stock MLX takes seconds for a long prompt on a CPU.
    has_stock = on_gpu() or p.queries or p.length <= 512
    peer = "FlexAttention" if on_gpu() else "PyTorch"
    details = [f"{p.heads}{f' on {p.key_heads}' * (p.key_heads != p.heads)} heads of {p.size}"]
    details += [f"{p.length} {'keys' if p.queries else 'tokens'}"] * (str(p.length) not in group)
    details += [p.pattern + " as an array" * p.as_array] * (not p.queries)
    return Job(
        group,
        ", ".join(details + [dtype_name(p.dtype)] * (p.dtype != HALF)),
        make_inputs,
        through(ours),
        error,
        {STOCK: through(stock)} if has_stock else {},
        {peer: _torch(p, backward)} if has_peer and has_torch() else {},
        floor_bytes=2 * p.key_heads * p.length * p.size * p.dtype.size if p.queries else 0,
        slack=2,
        chain=0 if backward else 1,
    )


def _torch(p: Problem, backward: bool) -> Peer:
    def peer(*inputs: mx.array) -> Callable[[], object]:
        import torch

        tensors = [to_torch(a).requires_grad_(backward) for a in inputs]
        attend = _flex_attention(p) if on_gpu() else _torch_attention(p)
        if not backward:
            return lambda: attend(*tensors)
        return lambda: torch.autograd.grad(attend(*tensors), tensors, tensors[0].detach())

    return peer


def _torch_attention(p: Problem) -> Callable[..., Any]:
    from torch.nn.functional import scaled_dot_product_attention

    options = (
        {"is_causal": not p.queries} if p.pattern == "causal" else {"attn_mask": to_torch(p.array)}
    )
    return functools.partial(scaled_dot_product_attention, enable_gqa=True, **options)


@functools.cache
def _flex_attention(p: Problem) -> Callable[..., Any]:
    """Its block mask is made once, and is not timed."""
    import torch
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    if p.as_array:
        return _flex_attention(dataclasses.replace(p, as_array=False))
    torch._dynamo.config.recompile_limit = 64
    blocks = torch.from_numpy(p.blocks()).cuda()
    mask = create_block_mask(
        lambda b, h, query, key: p.sees(query, key, blocks), None, None, p.length, p.length
    )
    return functools.partial(torch.compile(flex_attention, dynamic=False), block_mask=mask)
