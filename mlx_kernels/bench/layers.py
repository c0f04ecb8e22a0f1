"""Benchmark jobs for the layers, beside their bare ops, and for a training step."""

import functools
from collections.abc import Iterator

import mlx.core as mx
from mlx.nn.layers.linear import Linear

import mlx_kernels as mk
from mlx_kernels._arguments import on_gpu
from mlx_kernels.bench.job import DENSE, Job, Op
from mlx_kernels.reference import relative_error, to_numpy

BARE = "bare op"


def jobs() -> Iterator[Job]:
    for rows in (8192 if on_gpu() else 256, 1):
        yield from _layers(rows)
    width, hidden, tokens = (4096, 16384, 8192) if on_gpu() else (512, 2048, 512)
    for block_size in (128, 64):
        yield _training_step(width, hidden, tokens, block_size)


def quick_jobs() -> Iterator[Job]:
    yield from ()


def _layers(rows: int) -> Iterator[Job]:
    def job(
        layer: Op, bare: Op, shape: tuple[int, ...], dtype: mx.Dtype, finish: Op = mx.array
    ) -> Job:
        return Job(
            "Layers",
            f"{type(layer).__name__}, {' x '.join(map(str, shape))}",
            lambda: (mx.random.normal(shape).astype(dtype),),
            layer,
            lambda y, x: relative_error(to_numpy(y[-1:]), to_numpy(finish(bare(x))[-1:])),
            {BARE: bare},
        )

    sparse = mk.nn.BlockSparseLinear(4096, 4096, bias=False, density=0.25, block_size=128)
    sparse.set_dtype(mx.bfloat16)
    weight, mask = sparse.weight.T, sparse.mask.T
    yield job(
        sparse,
        lambda x: mk.block_masked_mm(x, weight, 128, mask_rhs=mask),
        (rows, 4096),
        mx.bfloat16,
    )

    rotation = mk.nn.HadamardRotation(4096)
    rotate = functools.partial(mk.hadamard_transform, signs=rotation.signs)
    yield job(rotation, rotate, (rows, 4096), mx.bfloat16)

    mel = mk.nn.LogMel()
    filters = mk.fft.mel_filters(16000, 400, 80)
    powers = functools.partial(
        mk.fft.spectrogram, n_fft=400, hop_length=160, window="hann", filterbank=filters
    )
    yield job(mel, powers, (max(rows // 8, 1), 16000), mx.float32, mx.log10)

    convolution = mk.nn.FFTConv1d(256, 1024)
    convolve = functools.partial(mk.fft.fftconvolve, b=convolution.weight, mode="causal", axis=-2)
    yield job(convolution, convolve, (max(rows // 128, 1), 1024, 256), mx.float32)


def _training_step(width: int, hidden: int, tokens: int, block_size: int) -> Job:
    """Forward, backward and a step of gradient descent, compiled, for an MLP of two layers."""
    dense = [Linear(width, hidden, bias=False), Linear(hidden, width, bias=False)]
    for layer in dense:
        layer.set_dtype(mx.bfloat16)
    sparse = [mk.nn.BlockSparseLinear.from_linear(layer, 0.25, block_size) for layer in dense]
    weights = [layer.weight for layer in dense]
    masks = [mx.repeat(mx.repeat(s.mask, block_size, 0), block_size, 1) for s in sparse]

    mx.eval(weights, masks)

    def step(layers: list[Linear] | list[mk.nn.BlockSparseLinear], start: list[mx.array]) -> Op:
        def loss(values: list[mx.array], x: mx.array) -> mx.array:
            for layer, value in zip(layers, values, strict=True):
                layer.weight = value
            return mx.square(layers[1](mx.maximum(layers[0](x), 0))).sum() / tokens

        @mx.compile
        def descend(values: list[mx.array], x: mx.array) -> list[mx.array]:
            gradient, by_input = mx.grad(loss, (0, 1))(values, x)
            return [by_input, *(v - 0.01 * g for v, g in zip(values, gradient, strict=True))]

        def run(x: mx.array) -> mx.array:
            by_input, *updated = descend(start, x)
            result: mx.array = mx.depends(by_input, updated)
            return result

        return run

    def error(gradient: mx.array, x: mx.array) -> float:
        pruned = [weight * mask for weight, mask in zip(weights, masks, strict=True)]
        return relative_error(to_numpy(gradient[:64]), to_numpy(step(dense, pruned)(x[:64])))

    return Job(
        "Training step of an MLP, 25% kept",
        f"{tokens} x {width} x {hidden}, blocks of {block_size}",
        lambda: (mx.random.normal((tokens, width)).astype(mx.bfloat16),),
        step(sparse, weights),
        error,
        {DENSE: step(dense, weights)},
        slack=4,
    )
