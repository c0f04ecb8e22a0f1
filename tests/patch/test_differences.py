"""Each row of docs/differences.md holds under mk.patch(), for one row of data and for many."""

import re

import mlx.core as mx
import numpy as np
import pytest

import mlx_kernels as mk
from mlx_kernels import reference
from mlx_kernels.fft import reference as signal
from mlx_kernels.reference import to_numpy
from tests.harness.arrays import normal
from tests.harness.call import assert_close
from tests.toolchain import ROOT

# The start of a row's first cell -> a function from a count of rows to (result, reference) pairs.
CHECKS = {}


def row(start):
    return lambda check: CHECKS.setdefault(start, check)


def hadamard_of(x):
    return mx.hadamard_transform(x), reference.hadamard_transform(to_numpy(x))


def pulled_back(op, x, cotangent):
    return mx.vjp(op, [x], [cotangent])[1][0]


@row("Hadamard of 12, 20 or 28 times")
def _(rows):
    yield hadamard_of(normal(rows, 576))


@row("The gradient of a Hadamard")
def _(rows):
    x = normal(rows, 320)
    expected = reference.hadamard_transform(to_numpy(x), inverse=True)
    yield pulled_back(mx.hadamard_transform, x, x), expected


@row("Hadamard of length 12, 20 or 28")
def _(rows):
    yield hadamard_of(normal(rows, 12))


@row("Hadamard of a complex")
def _(rows):
    yield hadamard_of(normal(rows, 512) * (1 + 2j))


@row("Hadamard sizes such as")
def _(rows):
    yield hadamard_of(normal(-(-rows // 32), 11008))
    yield hadamard_of(normal(0, 64))


@row("The gradient of `mask_out`")
def _(rows):
    a, b = normal(rows, 32), normal(32, 32)
    mask = mx.full((-(-rows // 32), 1), 3.0)
    gradient = mx.grad(lambda mask: mx.square(mx.block_masked_mm(a, b, 32, mask)).sum())(mask)
    yield gradient.sum(), np.asarray(6 * np.sum((to_numpy(a) @ to_numpy(b)) ** 2))


@row("A batched `mask_rhs`")
def _(rows):
    a, b, mask = normal(2, rows, 64), normal(64, 32), mx.array([[[1], [0]], [[0], [1]]]) > 0
    expected = reference.block_masked_mm(*map(to_numpy, (a, b)), 32, mask_rhs=to_numpy(mask))
    yield mx.block_masked_mm(a, b, 32, mask_rhs=mask), expected


@row("Masked products in half precision")
def _(rows):
    a, b = normal(rows, 32).astype(mx.bfloat16), normal(32, 16).astype(mx.bfloat16)
    expected = to_numpy(a) @ to_numpy(b)
    yield mx.block_masked_mm(a, b, 16), expected
    yield mx.jvp(lambda a: mx.block_masked_mm(a, b, 32), [a], [a])[1][0], expected
    yield mx.vmap(lambda a: mx.block_masked_mm(a, b, 32))(a[None])[0], expected


@row("The mean of 1000 float16")
def _(rows):
    yield mx.full((rows, 1000), 100, mx.float16).mean(1), np.full(rows, 100.0)


@row("The mean of 2^25")
def _(rows):
    for dtype in (mx.float32, mx.complex64):
        yield mx.mean(mx.ones(rows << 15, dtype)), np.asarray(1.0)


@row("A sum of half precision")
def _(rows):
    x = (1 + normal(rows, 3000) / 4).astype(mx.bfloat16)
    yield x.sum(1), to_numpy(x).sum(1)


@row("The softmax of 49152")
def _(rows):
    shape = (-(-rows // 64), 49152)
    yield mx.softmax(mx.zeros(shape, mx.bfloat16), -1), np.full(shape, 1 / 49152)


@row("`logsumexp` of unsigned")
def _(rows):
    x = mx.tile(mx.array([1, 5], mx.uint8), (rows, 200))
    yield mx.logsumexp(x, 1), np.full(rows, np.log(200 * (np.e + np.e**5)))


@row("A product whose first factors overflow")
def _(rows):
    x = mx.tile(mx.repeat(mx.array([2.0**60, 2.0**-60]), 200), (rows, 1))
    yield x.prod(1), np.ones(rows)


@row("`std` of `[1e20")
def _(rows):
    yield mx.tile(mx.array([1e20, -1e20]), (rows, 200)).std(1), np.full(rows, 1e20)


@row("`var` of int32")
def _(rows):
    x = mx.tile(1_700_000_000 + mx.array([0, 2, 4]), (rows, 100))
    yield x.var(1), np.full(rows, 8 / 3)


@row("The gradient of `std` of a constant")
def _(rows):
    yield mx.grad(lambda x: x.std(1).sum())(mx.ones((rows, 300))), np.zeros((rows, 300))
    x = mx.full((rows, 300), -mx.inf)
    yield pulled_back(lambda x: x.logsumexp(1), x, mx.zeros(rows)), np.zeros((rows, 300))


@row("A complex `max`")
def _(rows):
    x = mx.tile(mx.array([1, complex(0, np.nan), 5]), (rows, 100))
    yield x.argmax(1), np.ones(rows)
    yield x.max(1).imag, np.full(rows, np.nan)


@row("`sum(-1)` of shape (2, 1)")
def _(rows):
    compiled = mx.compile(lambda x: x.sum(-1), shapeless=True)
    for length in (1, 300):
        yield compiled(mx.ones((2 * rows, length))), np.full(2 * rows, float(length))


@row("The gradient of a broadcast operand")
def _(rows):
    def gradient(b, a):
        return mx.grad(lambda b: mx.block_masked_mm(a, b, 32).sum())(b)

    compiled = mx.compile(gradient, shapeless=True)
    for batch in (1, 3):
        yield (
            compiled(mx.ones((1, 8, 8)), mx.ones((batch, rows, 8))),
            np.full((1, 8, 8), 1.0 * batch * rows),
        )


@row("`argmax` and `logsumexp` over")
def _(rows):
    for op in (mx.argmax, mx.logsumexp):
        yield op(mx.zeros((0, 2 * rows)), -1), np.zeros(0)


@row("NaN in a dropped block")
def _(rows):
    a, b, kept = normal(rows, 128), normal(128, 64), mx.array([[True], [False]])
    expected = to_numpy(a[:, :64]) @ to_numpy(b[:64])
    b[64:] = np.nan
    yield mx.block_masked_mm(a, b, 64, mask_rhs=kept), expected


@row("`quantize` to 1 bit")
def _(rows):
    x, w = normal(rows, 64), mx.sign(normal(8, 64))
    expected, packed = to_numpy(x) @ to_numpy(w).T, mx.quantize(w, 64, 1)
    yield mx.quantized_matmul(x, *packed, True, 64, 1), expected
    stack, first = [part[None] for part in packed], mx.array([0])
    yield mx.gather_qmm(x[None], *stack, None, first, True, 64, 1)[0], expected


@row("`quantized_matmul` of a batch")
def _(rows):
    x, parts = normal(rows, 64), mx.quantize(normal(3, 16, 64))
    yield mx.quantized_matmul(x, *parts), reference.quantized_matmul(*map(to_numpy, (x, *parts)))


@row("`gather_mm` in half precision")
def _(rows):
    x, w, chosen = normal(rows, 1, 64, dtype=mx.bfloat16), normal(2, 48, 64), mx.arange(rows) % 2
    half = w.swapaxes(1, 2).astype(mx.bfloat16)
    yield (
        mx.gather_mm(x, half, None, chosen, stream=mx.cpu),
        reference.gather_mm(to_numpy(x), to_numpy(half), None, to_numpy(chosen)),
    )
    parts, options = (
        mx.quantize(w, mode="nvfp4"),
        {"rhs_indices": chosen, "global_scale": mx.array([9.0, 70])},
    )
    given = {name: to_numpy(value) for name, value in options.items()}
    yield (
        mx.gather_qmm(x, *parts, mode="nvfp4", **options, stream=mx.cpu),
        reference.gather_qmm(*map(to_numpy, (x, *parts)), mode="nvfp4", **given),
    )


@row("`topk`, `partition`")
def _(rows):
    x = normal(65535 + rows, 3)
    ordered = np.sort(to_numpy(x))
    yield mx.topk(x, 1), ordered[:, 2:]
    yield mx.partition(x, 1), ordered
    yield mx.take_along_axis(x, mx.argpartition(x, 1), -1), ordered
    yield mx.median(x, -1), ordered[:, 1]


@row("`jvp` of `irfft")
def _(rows):
    v = normal(rows, 3) * (1 + 1j)
    yield mx.jvp(lambda v: mx.fft.irfft(v, n=5), [v], [v])[1][0], np.fft.irfft(to_numpy(v), 5)


@row("`rfft` on CUDA")
def _(rows):
    x = normal(256 * rows + 1)[1:]
    yield mx.fft.rfft(x), np.fft.rfft(to_numpy(x))


@row("`irfft` on CUDA")
def _(rows):
    for bins in (9, 513):
        v = normal(rows, bins) * (1 + 1j)
        yield mx.fft.irfft(v), np.fft.irfft(to_numpy(v))


@row("`istft` with a window")
def _(rows):
    x, window = normal(rows, 64), mx.array(np.hanning(17)[:-1] * 1e-6, mx.float32)
    yield mx.fft.istft(mx.fft.stft(x, 16, window=window), window=window), to_numpy(x)


@row("`vmap` of `stft`")
def _(rows):
    x = normal(rows, 40)
    values = to_numpy(x)
    yield mx.vmap(lambda x: mx.fft.stft(x, 8))(x), signal.stft(values, 8)
    compiled = mx.compile(lambda x: mx.fft.rfft(x), shapeless=True)
    yield compiled(x), np.fft.rfft(values)
    yield compiled(mx.concatenate([x, x]))[:rows], np.fft.rfft(values)
    yield mx.fft.fft(x, norm=None), np.fft.fft(values)
    yield mx.fft.fftn(x, s=[9]), np.fft.fft(values, 9)


def test_every_row_of_the_page_has_a_check():
    page = (ROOT / "docs/differences.md").read_text().split("## What we refuse")[0]
    rows = re.findall(r"^(?:\| (?!Input|---)|- )(.*)", page, re.MULTILINE)
    assert sorted(start for text in rows for start in CHECKS if text.startswith(start)) == sorted(
        CHECKS
    )
    assert len(rows) == len(CHECKS)


@pytest.mark.parametrize("rows", [1, 1024])
@pytest.mark.parametrize("start", CHECKS)
@pytest.mark.parametrize("device", dict.fromkeys([mx.cpu, mx.default_device().type]), ids=str)
def test_row_is_right_under_the_patch(device, start, rows):
    with mx.stream(device), mk.patch():
        pairs = list(CHECKS[start](rows))
    for got, expected in pairs:
        assert_close(got, expected, slack=2)
