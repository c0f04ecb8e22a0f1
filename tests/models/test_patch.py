"""MLX's ops under mk.patch()."""

import inspect
import io

import mlx.core as mx
import numpy as np
import pytest

import mlx_kernels as mk
from mlx_kernels._patch import routes
from mlx_kernels.reference import to_numpy
from tests.harness.call import assert_close
from tests.ops.hadamard import INEXACT, INTEGERS
from tests.ops.test_hadamard import normal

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
def on_the_cpu(monkeypatch):
    monkeypatch.setattr(routes, "_HAS_GPU", False)
    monkeypatch.setattr(routes, "SMALL_FFT_ON_THE_CPU", 0)
    with mx.stream(mx.cpu):
        yield


def snapshot():
    return [dict(vars(owner)) for owner in (mx, mx.fft, mx.array)]


def is_ours(result):
    graph = io.StringIO()
    mx.export_to_dot(graph, result)
    return "Mk" in graph.getvalue()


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
    assert [i for i, result in enumerate(results) if not is_ours(result)] == []
    assert not is_ours(x.sum())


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
        lambda: mx.block_masked_mm(X, X.T, 32, mx.array([[False]])),
    ],
)
def test_odd_calls_and_errors_stay(call):
    assert_same_outcome(call)


def test_what_stock_mlx_gets_wrong_is_right():
    with mk.patch():
        assert mx.full((1000,), 100, mx.float16).mean().item() == 100
        x = normal(2, 576)
        assert_close(mx.hadamard_transform(x), to_numpy(mk.hadamard_transform(x)))
        with pytest.raises(ValueError, match="block_size=20 would work"):
            mx.hadamard_transform(mx.zeros(20 * 1031))


def test_stock_mlx_keeps_what_it_is_as_fast_at_on_a_gpu(monkeypatch):
    monkeypatch.setattr(routes, "_HAS_GPU", True)
    rows, short_rows = mx.zeros((4096, 1024)), mx.zeros((1 << 20, 7))
    with mk.patch():
        results = [
            rows[0].max(),
            rows.max(1),
            short_rows.max(1),
            rows[0].var(),
            mx.hadamard_transform(rows[0]),
        ]
    assert list(map(is_ours, results)) == [False, False, True, True, False]
    assert routes.transform("rfft")(rows, stream=mx.gpu)
    assert not routes.transform("rfft")(rows[:, :1009], stream=mx.gpu)
    assert not routes.transform("rfft")(rows, stream=mx.cpu)
