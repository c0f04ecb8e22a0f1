"""Arrays that 32-bit indices cannot address."""

import mlx.core as mx
import numpy as np
import pytest

import mlx_kernels as mk
from mlx_kernels.reference import to_numpy


def read(column):
    """Reading a view would move its whole array to the host."""
    return to_numpy(mx.contiguous(column))


@pytest.mark.skipif(not mx.cuda.is_available(), reason="takes 20 GB on a GPU")
def test_more_than_2_to_the_31_elements():
    rows = (1 << 21) + 3
    x = mx.contiguous(
        mx.broadcast_to((mx.arange(rows) % 5).astype(mx.bfloat16)[:, None], (rows, 1024))
    )
    expected = np.arange(rows) % 5
    assert mk.mean(x, dtype=mx.float32).item() == pytest.approx(expected.mean(), rel=1e-5)
    ones = mx.ones((1024, 16), mx.bfloat16)
    for result, scale in [
        (mk.sum(x, 1), 1024),
        (mk.hadamard_transform(x)[:, 0], 32),
        (mk.masked_gemv(x, ones[:, 0]), 1024),
        (mk.block_masked_mm(x, ones)[:, 3], 1024),
        (mk.topk(x, 2)[:, 1], 1),
        (mk.median(x, 1), 1),
        (mk.quantize(x)[2][:, -1], 1),
        (mk.fast.rope(x[None], 2, traditional=True, base=1, scale=1, offset=0)[0, :, -1], 1),
    ]:
        np.testing.assert_array_equal(read(result), expected * scale)
    np.testing.assert_array_equal(read(mk.fast.rms_norm(x, None, 1e-9)[:, -1]), expected > 0)
    cache = x.reshape(1, 1, -1, 128)
    last = mk.fast.scaled_dot_product_attention(
        cache[:, :, :1], cache, cache, scale=1, window_size=8
    )
    np.testing.assert_array_equal(read(last), expected[-1])
    for fourier in [
        lambda: mk.fft.rfft(x)[:, 0].real,
        lambda: mk.fft.spectrogram(x, 1024, center=False, power=1)[:, 0, 0],
        lambda: mk.fft.fftconvolve(x, ones[:, 0], "causal")[:, -1],
    ]:
        np.testing.assert_allclose(read(fourier()), expected * 1024, atol=0.01)
