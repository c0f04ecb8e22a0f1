"""What is particular to the Fourier transforms."""

import dataclasses
import re

import mlx.core as mx
import numpy as np
import pytest

import mlx_kernels as mk
from mlx_kernels._ext import seam
from mlx_kernels.reference import relative_error, to_numpy
from tests.harness.arrays import normal
from tests.harness.call import assert_close
from tests.harness.planning import APPLE, H100, Recorder, allocated_bytes, planned

OPS = ("fft", "ifft", "rfft", "irfft")


def check(name, n, rows=1, axis=-1):
    shape = (rows, n // 2 + 1 if name == "irfft" else n)
    values = np.random.default_rng(n).standard_normal((2, *shape[:: 1 if axis else -1]), np.float32)
    x = mx.array(values[0] if name == "rfft" else values[0] + 1j * values[1])
    got = to_numpy(getattr(mk.fft, name)(x, n, axis))
    error = relative_error(got, getattr(np.fft, name)(to_numpy(x), n, axis))
    assert error <= (6e-7 if n <= 4096 else 2e-6), (name, n, rows, axis, error)


def lengths_for(backend, lengths, compiled_count):
    """Each length is a kernel of its own on a GPU, which takes a sample."""
    if not backend.runs_gpu_kernels:
        return lengths
    return np.random.default_rng(0).choice(lengths, compiled_count, replace=False).tolist()


@pytest.mark.parametrize("name", OPS)
def test_every_length_to_512(backend, name):
    for n in lengths_for(backend, range(1, 513), 6):
        check(name, n, 19)
        if not backend.runs_gpu_kernels:
            check(name, n)
            check(name, n, 19, axis=0)


@pytest.mark.parametrize("name", OPS)
def test_many_long_lines(backend, name):
    if backend.simulated_threads:
        pytest.skip("too slow here")
    check(name, 22050 * (1 + ("r" in name)), 32 + 68 * backend.runs_gpu_kernels)


@pytest.mark.parametrize("name", ["fft", "ifft"])
def test_a_line_in_halves_takes_one_pass(backend, name):
    if not backend.runs_gpu_kernels:
        pytest.skip("the CPU takes no line in halves")
    # With so few threads, a line is taken in halves from a tenth of the usual length on.
    small = dataclasses.replace(backend, limits=seam.GpuLimits(max_threads=64, cores=2))
    (launch,) = planned(lambda: getattr(mk.fft, name)(mx.ones((2, 2100))), small.limits, 64)
    assert "in_halves = true" in launch.config
    with small.active():
        check(name, 2100, 2)


@pytest.mark.parametrize("seed", range(24))
def test_sample_of_long_lengths(backend, seed):
    if backend.simulated_threads or (
        backend.simd not in (None, mk.simd_variants()[0]) and seed > 11
    ):
        pytest.skip("too slow here")
    rng = np.random.default_rng(seed)
    n = int(2 ** (9 + 13 * seed / 23) * rng.uniform(0.8, 1))
    if seed % 3:
        n = 2 ** max(n.bit_length() - 7, 0) * int(rng.choice([45, 49, 55, 63, 64, 67, 81]))
    check(OPS[seed % 4], n, 1 if n > 1 << 17 else int(rng.choice([1, 3, 17])), -(seed % 5 > 0))


def test_longest_sampled_length():
    check("rfft", 1 << 24)


def test_three_passes(backend):
    if backend.simulated_threads:
        pytest.skip("too slow here")
    check("irfft", 3**14)


@pytest.mark.parametrize("n", [8, 15, 101, 44100])
def test_a_nan_stays_in_its_row(backend, n):
    x = normal(3, n)
    clean = to_numpy(mk.fft.rfft(x))
    x[1] = mx.full((n,), mx.nan)
    np.testing.assert_array_equal(to_numpy(mk.fft.rfft(x))[::2], clean[::2])


@pytest.mark.parametrize("n", [8, 9, 44100])
def test_irfft_ignores_the_imaginary_part_of_real_bins(backend, n):
    spectrum = np.fft.rfft(to_numpy(normal(n))).astype(np.complex64)
    expected = np.fft.irfft(spectrum.astype(complex), n)
    spectrum.imag[[0, -1][: 2 - n % 2]] = np.nan
    assert_close(mk.fft.irfft(mx.array(spectrum), n), expected)


def test_numpys_habits():
    x = normal(3, 4, 5)
    assert_close(mk.fft.rfftn(x, (6, 3), norm=None), np.fft.rfftn(to_numpy(x), (6, 3), (1, 2)))
    assert_close(mk.fft.ifft2(x, axes=None), np.fft.ifftn(to_numpy(x)))
    assert_close(mk.fft.irfft2(x), np.fft.irfft2(to_numpy(x)))
    assert_close(mk.fft.fftn(x, axes=()), to_numpy(x))


def test_gradient_follows_mlxs_convention():
    x, cotangent = normal(6) + 1j * normal(6)[::-1], 1j * normal(6) + 1
    ours, stock = (mx.vjp(fft, [x], [cotangent])[1][0] for fft in (mk.fft.fft, mx.fft.fft))
    assert_close(ours, to_numpy(stock))


def test_changed_length_under_shapeless_compile_is_refused():
    for function in (mk.fft.rfft, lambda x: mx.vjp(mk.fft.rfft, [x], [mx.ones(5) + 0j])[1][0]):
        compiled = mx.compile(lambda x, function=function: function(x), shapeless=True)
        mx.eval(compiled(mx.ones(8)))
        with pytest.raises(ValueError, match="compiled for length 8 but got 9"):
            compiled(mx.ones(9))


def passes(n, limits, rows=1, op=mk.fft.fft):
    launches = planned(lambda: op(mx.contiguous(mx.zeros((rows, n), mx.complex64))), limits)
    return [(int(re.search(r"algorithm = (\d)", one.config)[1]), one) for one in launches]


@pytest.mark.parametrize(
    ("n", "algorithms"),
    [
        (225, [0]),
        (101, [1]),
        (166, [2]),
        (8192, [0]),
        # One pass would need more registers than an M1 has.
        (16384, [0, 0]),
        (44100, [0, 0]),
        (20011, [0, 3, 0]),
    ],
)
def test_algorithm_and_passes_within_apples_limits(n, algorithms):
    found = passes(n, APPLE)
    assert [algorithm for algorithm, _ in found] == algorithms
    assert all(one.threads <= 512 and one.threadgroup_bytes <= 32 << 10 for _, one in found)


@pytest.mark.parametrize("n", [400, 4099, 65536])
def test_a_new_batch_size_compiles_nothing(n):
    few, many = ({one.name for _, one in passes(n, H100, rows)} for rows in (2, 37))
    assert few == many


@pytest.mark.parametrize("limits", [APPLE, H100], ids=["apple", "h100"])
@pytest.mark.parametrize(
    ("shape", "outputs"),
    [((5, 4096), 0), ((3, 100003), 2), ((7, 44100), 2), ((40, 20011), 2), ((2, 1 << 20), 2)],
    ids=str,
)
def test_scratch_is_at_most_twice_the_output(limits, shape, outputs):
    mx.eval(x := mx.zeros(shape, mx.complex64))
    scratch = allocated_bytes(lambda: mk.fft.fft(x), limits) - x.nbytes
    assert min(outputs, 1) <= scratch <= outputs * x.nbytes


@pytest.mark.parametrize("shape", [(9, 6, 34), (2, 20011, 3), (2, 6000, 9), (40, 37, 65)], ids=str)
def test_later_axes_reuse_memory_but_spare_what_the_caller_holds(shape):
    x = normal(*shape) * (1 + 2j)
    rows = mk.fft.fft(x, stream=mx.cpu)
    held = mk.fft.fft(rows, axis=-2, stream=mx.cpu)
    whole = mk.fft.fft2(x, stream=mx.cpu)
    mx.eval(held, whole)
    assert_close(rows, np.fft.fft(to_numpy(x)))
    assert_close(held, np.fft.fft2(to_numpy(x)))
    assert_close(whole, np.fft.fft2(to_numpy(x)))


@pytest.mark.parametrize(
    ("name", "shape", "n", "dtype"),
    [
        ("rfft", (3, 64), 64, mx.float16),
        ("rfft", (19, 301), 225, mx.bfloat16),
        ("rfft", (2, 44100), 44100, mx.bfloat16),
        ("fft", (1, 20000), 20011, mx.float16),
    ],
    ids=str,
)
def test_gradient_in_half_precision_is_rounded_once(backend, name, shape, n, dtype):
    x = normal(*shape, dtype=dtype)
    cotangent = getattr(mk.fft, name)(x, n, norm="ortho")
    half, single = (
        mx.vjp(lambda a: getattr(mk.fft, name)(a, n, norm="ortho"), [a], [cotangent])[1][0]
        for a in (x, x.astype(mx.float32))
    )
    assert half.dtype == dtype
    assert relative_error(to_numpy(half), to_numpy(single.astype(dtype))) < 1e-4


@pytest.mark.parametrize("op", [mk.fft.rfftn, mk.fft.irfftn, mk.fft.rfft2])
def test_real_transform_over_no_axes_is_refused(op):
    with pytest.raises(ValueError, match="needs at least one axis"):
        op(normal(4, 4), axes=())


def test_tables_of_a_large_prime_are_built_once_for_all_batch_sizes():
    recorder = Recorder()

    mx.eval(x := mx.ones(100_003))
    batches = [mx.broadcast_to(x, (rows, x.size)) for rows in (1, 2, 5)]
    recorder.record(lambda: [mk.fft.fft(batch) for batch in batches], H100)
    # The chirp and its spectrum.
    assert len({address for address, size in recorder.read if size > x.nbytes}) == 2
