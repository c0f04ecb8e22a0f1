"""MLX's ops under mk.patch()."""

import functools
import inspect
import itertools

import mlx.core as mx
import mlx.nn as nn
import numpy as np
import pytest

import mlx_kernels as mk
from mlx_kernels.reference import to_numpy
from tests.harness import routing
from tests.harness.arrays import INEXACT, INTEGERS, normal
from tests.harness.call import assert_close
from tests.harness.routing import is_ours

REDUCTIONS = [
    "sum",
    "prod",
    "min",
    "max",
    "mean",
    "var",
    "std",
    "logsumexp",
    "all",
    "any",
    "argmin",
    "argmax",
]
TRANSFORMS = [
    prefix + "fft" + suffix for prefix in ("", "i", "r", "ir") for suffix in ("", "2", "n")
]


@pytest.fixture(autouse=True)
def on_our_cpu_kernels():
    with mx.stream(mx.cpu), routing.every_class_goes_to("ours"):
        yield


def snapshot():
    return [dict(vars(owner)) for owner in (mx, mx.fast, mx.fft, nn, mx.array)]


def outcome(call):
    try:
        result = call()
        mx.eval(result)
    except Exception as error:
        return type(error)
    return result


def assert_same_outcome(call):
    expected = outcome(call)
    with mk.patch():
        got = outcome(call)
    if isinstance(expected, type):
        assert got is expected
        return
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    # Stock MLX sums half precision as it is.
    rough = got.dtype in (mx.float16, mx.bfloat16)
    np.testing.assert_allclose(
        to_numpy(got), to_numpy(expected), rtol=0.1 if rough else 1e-4, atol=0.1 if rough else 2e-3
    )


def test_every_namesake_runs_on_ours():
    x = normal(32, 64)
    with mk.patch():
        results = [getattr(mx, name)(x) for name in (*REDUCTIONS, "softmax", "hadamard_transform")]
        results += [getattr(x, name)(1) for name in REDUCTIONS]
        results += [getattr(mx.fft, name)(x) for name in (*TRANSFORMS, "istft")]
        results += [mx.fft.stft(x, 16), mx.block_masked_mm(x, x.T, 32)]
        results += [mx.matmul(x, x.T), x @ x.T, mx.addmm(x[:, 0], x, x.T), nn.silu(x)]
    assert [i for i, result in enumerate(results) if not is_ours(result)] == []
    assert not is_ours(x.sum())


@pytest.mark.parametrize("c", [(5,), (3, 1), (), (2, 3, 5), (4,)], ids=str)
@pytest.mark.parametrize("dtype", [mx.float32, mx.bfloat16, mx.int32], ids=str)
def test_addmm_stays(c, dtype):
    a, b = normal(3, 8, dtype=mx.bfloat16), normal(8, 5, dtype=mx.bfloat16)
    assert_same_outcome(lambda: mx.addmm(normal(*c, dtype=dtype), a, b, 0.5, beta=-2))


def test_restored_exactly_after_errors_and_overlapping_patches():
    before = snapshot()
    whole_program = mk.patch().start()
    with pytest.raises(KeyError), mk.patch():
        whole_program.stop()
        whole_program.stop()
        assert is_ours(normal(9).sum())
        raise KeyError
    assert snapshot() == before


def test_names_and_docs_stay():
    doc = inspect.getdoc(mx.sum)
    with mk.patch():
        assert (mx.sum.__name__, inspect.getdoc(mx.sum)) == ("sum", doc)


@pytest.mark.parametrize("dtype", [*INEXACT, *INTEGERS], ids=str)
def test_shapes_dtypes_and_values_stay(dtype):
    x = mx.array(np.random.default_rng(0).permutation(384).reshape(3, 8, 16) % 3).astype(dtype)
    # Stock MLX subtracts the peak in the input's own type, where unsigned values wrap.
    unsigned = dtype == mx.bool_ or mx.issubdtype(dtype, mx.unsignedinteger)
    names = [name for name in REDUCTIONS if name != "logsumexp" or not unsigned]
    for name in (*names, "softmax"):
        for options in ({}, {"axis": 1}, {"axis": -1, "stream": mx.cpu}):
            assert_same_outcome(
                lambda name=name, options=options: getattr(mx, name)(x[:1], **options)
            )
    for name in names:
        assert_same_outcome(lambda name=name: getattr(x, name)(0, True))
    for name in TRANSFORMS:
        assert_same_outcome(lambda name=name: getattr(mx.fft, name)(x))
    if dtype not in (mx.float64, mx.complex64):
        assert_same_outcome(lambda: mx.hadamard_transform(x))
        assert_same_outcome(lambda: mx.fft.stft(x, 8))


X = normal(20, 30)


@pytest.mark.parametrize(
    "call",
    [
        lambda: mx.sum(X, []),
        lambda: mx.sum(X, axis=(0, 1), keepdims=1),
        lambda: mx.var(X, 0, False, 1),
        lambda: X.std(ddof=1),
        lambda: mx.softmax(X, precise=True),
        lambda: mx.argmax(X, keepdims=True),
        lambda: mx.mean(mx.array(2.0)),
        lambda: mx.sum(3),
        lambda: mx.sum(np.ones(3)),
        lambda: mx.sum(X, 2),
        lambda: mx.sum(X, "rows"),
        lambda: mx.sum(),
        lambda: mx.max(X[:0], 0),
        lambda: mx.fft.fft(a=X, n=7, norm="ortho"),
        lambda: mx.fft.fft(X, 0),
        lambda: mx.fft.fft(X, norm="unit"),
        lambda: mx.fft.rfft(X * 1j + 1),
        lambda: mx.fft.stft(X, 64),
        lambda: mx.fft.stft(x=X, n_fft=8, hop_length=0),
        lambda: mx.hadamard_transform(X),
        lambda: mx.hadamard_transform(X[:, :16], scale=2),
        lambda: mx.block_masked_mm(X, X, 32),
        lambda: X @ X,
        lambda: X @ X[0].astype(mx.float16),
        lambda: X[0] @ X[0],
        lambda: X @ np.ones((30, 2), np.float32),
        lambda: X @ "text",
        lambda: (X * 1j) @ X.T,
        lambda: X[:, :0] @ X[:0],
        lambda: X.astype(mx.int32) @ X.T.astype(mx.int32),
        lambda: mx.sum(X, [[0]]),
        lambda: mx.sum(X, 1 << 70),
        lambda: mx.sum(X, stream="cpu"),
        lambda: mx.block_masked_mm(X, X.T, 32, mx.array([[False]])),
    ],
)
def test_odd_calls_and_errors_stay(call):
    assert_same_outcome(call)


@pytest.mark.parametrize("dtype", [mx.bool_, mx.uint8, mx.int64, mx.float16, mx.complex64], ids=str)
@pytest.mark.parametrize("shape", [(), (1,), (3, 1), (0,), (2, 0), (0, 2), (2, 4)], ids=str)
def test_degenerate_calls_keep_their_shapes_and_dtypes(dtype, shape):
    x = mx.ones(shape, dtype)
    calls = [
        functools.partial(getattr, mx, name)
        for name in (*REDUCTIONS, "softmax", "hadamard_transform")
    ] + [functools.partial(getattr, mx.fft, name) for name in TRANSFORMS]
    for find, options in itertools.product(
        calls, [{}, {"axis": ()}, {"axis": []}, {"axis": -1}, {"axes": ()}]
    ):
        try:
            expected = find()(x, **options)
        except (IndexError, TypeError, ValueError):
            continue
        with mk.patch():
            got = find()(x, **options)
        # Stock MLX drops a part of a complex array here.
        drops = find() is mx.hadamard_transform and dtype == mx.complex64
        assert got.shape == expected.shape and (drops or got.dtype == expected.dtype), (
            find,
            options,
        )


def test_code_that_python_has_specialized_follows_the_patch():
    x = mx.ones((4, 4), mx.float16)

    def count_ours():
        return sum(is_ours(x.sum()) for _ in range(200))

    assert count_ours() == 0
    with mk.patch():
        assert count_ours() == 200
    assert count_ours() == 0


def test_function_that_a_class_holds_does_not_bind():
    with mk.patch():

        class Head:
            pool, spectrum = mx.mean, mx.fft.rfft

        assert Head().pool(mx.array([1.0, 3])).item() == 2
        assert Head().spectrum(mx.ones(4)).shape == (3,)
        assert mx.vmap(mx.mean)(X).shape == (20,) and mx.compile(mx.sum)(X).shape == ()


def test_export_writes_stock_ops(tmp_path):
    inner, path = mx.compile(lambda x: x.var(0)), str(tmp_path / "f.mlxfn")

    constant = normal(3)

    def function(x):
        return x.sum() + inner(x) + (2 * constant).mean()

    with mk.patch():
        expected = function(X)
        assert is_ours(expected)
        mx.export_function(path, function, X)
        assert_close(mx.import_function(path)(X)[0], to_numpy(expected), slack=4)
        with mx.exporter(path, fun=function) as export:
            export(X)
            assert is_ours(X.sum())
    assert_close(mx.import_function(path)(X)[0], to_numpy(expected), slack=4)


def test_sizes_on_which_stock_mlx_crashes_are_refused():
    with mk.patch(), pytest.raises(ValueError, match="block_size=20 would work"):
        mx.hadamard_transform(mx.zeros(20 * 1031))


def test_help_names_all_that_is_replaced():
    before = snapshot()
    with mk.patch():
        pairs = zip(before[:3], snapshot()[:3], strict=True)
        names = {name for old, new in pairs for name in old if old[name] is not new[name]}
    missing = {name for name in names if f"`{name}`" not in mk.patch.__doc__}
    assert len(names) > 30 and missing == {"export_function", "exporter"}
