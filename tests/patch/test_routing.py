"""Who runs a call: the rules, the tables, and the command that measures them."""

import dataclasses
import json
import sys
from unittest import mock

import mlx.core as mx
import mlx.nn as nn
import numpy as np
import pytest

import mlx_kernels as mk
from mlx_kernels import __main__ as command
from mlx_kernels import _routing
from mlx_kernels._routing import table
from mlx_kernels.bench import tune
from mlx_kernels.reference import to_numpy
from tests.harness import routing
from tests.harness.arrays import normal
from tests.harness.call import assert_close
from tests.harness.routing import is_ours

X = normal(64, 1024)
HALF = X.astype(mx.bfloat16)
KEPT = mx.ones((16, 1), mx.bool_)
mx.eval(X, HALF, KEPT)


@pytest.fixture(autouse=True)
def on_the_cpu_with_an_empty_cache(tmp_path):
    with mx.stream(mx.cpu), routing.saved_in(tmp_path):
        yield


def traced(op):
    return lambda: mx.vmap(op)(X[None])


def attention(**options):
    return mx.fast.scaled_dot_product_attention(*[X.reshape(1, 4, 256, 64)] * 3, scale=1, **options)


STOCKS_ON_ANY_MAC = {
    "sum": lambda: X.sum(-1),
    "mean": lambda: X.mean(0),
    "max": lambda: HALF.max(-1),
    "argmin": lambda: HALF.argmin(),
    "softmax": lambda: mx.softmax(X, -1),
    "precise softmax": lambda: mx.softmax(HALF, -1, precise=True),
    "hadamard": lambda: mx.hadamard_transform(X),
    "ifft": lambda: mx.fft.ifft(X),
    "rfft": lambda: mx.fft.rfft(X),
    "irfft2": lambda: mx.fft.irfft2(X),
    "matmul": lambda: HALF @ HALF.T,
    "traced matmul": traced(lambda x: x @ x.T),
    "masked product": lambda: mx.block_masked_mm(X, X.T, 64, mask_rhs=KEPT),
    "quantized product": lambda: mx.quantized_matmul(X, *mx.quantize(X)),
    "traced quantized layer": lambda: mx.compile(mk.nn.accelerate(nn.QuantizedLinear(1024, 8)))(X),
    "experts": lambda: mx.gather_qmm(
        X[:2, None], *mx.quantize(X[None]), None, mx.zeros(2, mx.int32)
    ),
    "causal attention": lambda: attention(mask="causal"),
    "accelerate": lambda: mk.nn.accelerate(nn.Linear(1024, 1024))(X),
    "BlockSparseLinear": lambda: mk.nn.BlockSparseLinear(1024, 256, density=0.5)(X[0]),
}
OURS_ON_ANY_MAC = {
    "wrong: a sum of half precision": lambda: HALF.sum(-1),
    "wrong: squares that overflow": lambda: X.std(),
    "wrong: istft": lambda: mx.fft.istft(X[:33]),
    "wrong: under a transform": traced(lambda x: mx.fft.irfft(x)),
    "crashes": lambda: mx.hadamard_transform(X[:, :576]),
    "refused: a size": lambda: mx.hadamard_transform(X[:, :44]),
    "refused: a block size": lambda: mx.block_masked_mm(X, X.T, 16, KEPT[:1]),
    "one pass for several: a softmax down columns": lambda: mx.softmax(X, 0),
    "a mask that stock ignores": lambda: attention(mask=mx.tri(256, 256, 0, mx.bool_)),
    "one pass for several: stft": lambda: mx.fft.stft(X, 256),
}


@pytest.mark.parametrize("device", ["metal", "cpu"])
def test_unmeasured_mac_gives_us_only_what_stock_gets_wrong_or_wastes_work_on(device):
    with routing.unmeasured_mac(device), mk.patch():
        calls = STOCKS_ON_ANY_MAC | OURS_ON_ANY_MAC
        assert {name for name, call in calls.items() if is_ours(call())} == set(OURS_ON_ANY_MAC)


def test_route_names_the_side_that_the_patch_takes():
    for entry in _routing.ENTRIES:
        for arguments, options in (*entry.samples(64), *entry.samples(1 << 15)):
            route = mk.route(_routing.STOCK[entry.name], *arguments, **options)
            assert is_ours(_routing.routed(entry.name)(*arguments, **options)) == (
                route.side == "ours"
            )
    with mk.patch():
        assert mk.route(mx.var, X) == ("ours", "stock MLX can be wrong at this call")
        assert mk.route(mx.sum, "text") == ("stock", "we do not take these arguments")
    with pytest.raises(ValueError, match=r"^\[route\] .*help\(mk.patch\)"):
        mk.route(mx.add, X, X)


def test_remembered_choice_follows_shapes_values_and_transforms():
    rows = {"max": {"float32, rows": {1: "ours", 4096: "stock"}, "float32, columns": {1: "ours"}}}
    table.save(rows, "cpu", table.saved_path("cpu"))
    with mk.patch():
        for _ in range(2):
            calls = [X.max(1), X[:2].max(1), X.max(0), X.max(axis=[1]), X.max(axis=[0])]
            assert list(map(is_ours, calls)) == [False, True, True, False, True]
            assert is_ours(traced(lambda x: x.max(1))())
    assert "this machine's table" in mk.route(mx.max, X, 1).reason


def test_a_product_with_more_rows_is_in_a_larger_class():
    rows = {"matmul": {"float32, many rows": {1: "ours", 1 << 21: "stock"}}}
    table.save(rows, "cpu", table.saved_path("cpu"))
    sides = [
        mk.route(mx.matmul, mx.ones((n, 1024)), mx.ones((1024, 1024))).side for n in (256, 512)
    ]
    assert sides == ["ours", "stock"]


@pytest.mark.parametrize("name", ["sum", "mean", "max", "min", "argmax", "argmin", "logsumexp"])
def test_calls_that_stock_may_keep_are_right_with_special_values(name):
    x = normal(6, 4096)
    x[0, 7], x[1, 9], x[2, 11], x[3], x[4] = np.nan, np.inf, -np.inf, -np.inf, 0.1
    for device in [mx.cpu, *[mx.gpu] * mx.is_available(mx.gpu)]:
        with routing.every_class_goes_to("stock"), mk.patch():
            got = getattr(mx, name)(x, -1, stream=device)
        assert not is_ours(got)
        np.testing.assert_allclose(to_numpy(got), to_numpy(getattr(mk, name)(x, -1)), rtol=1e-4)


def test_layer_skips_nan_in_a_dropped_block_on_either_side():
    layer = mk.nn.BlockSparseLinear(1024, 128, bias=False, density=0.5)
    expected = to_numpy(X) @ to_numpy(layer.weight).T
    layer["weight"] = mx.where(layer.weight == 0, np.nan, layer.weight)
    for side in ("ours", "stock"):
        with routing.every_class_goes_to(side):
            assert_close(layer(X), expected, slack=4)


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda text: text[:-9], "is damaged"),
        (lambda text: "[]", "is damaged"),
        (lambda text: text.replace('"stock"', "7"), "is damaged"),
        (lambda text: text.replace('"1"', '"one"'), "is damaged"),
        (lambda text: text.replace(mx.__version__, "0.1"), "is for another system or version"),
    ],
)
def test_bad_table_is_ignored_with_one_line(change, fault):
    table.save({"max": {"float32, rows": {1: "stock"}}}, "cpu", path := table.saved_path("cpu"))
    path.write_text(change(path.read_text()))
    with pytest.warns(UserWarning, match=fault) as caught:
        reasons = [mk.route(mx.max, X, 1).reason for _ in range(2)]
    assert len(caught) == 1 and "\n" not in str(caught[0].message)
    assert "this machine" not in reasons[0]


@pytest.mark.parametrize("path", sorted(table.SHIPPED.iterdir()), ids=lambda path: path.name)
def test_shipped_table_has_every_row_and_no_failure(path):
    rows, back_end = json.loads(path.read_text())["routes"], path.stem.partition("-")[2]
    # docs/models.md says which ops have not been measured yet.
    unmeasured = _routing.selections.ENTRIES if back_end == "cuda" else ()
    for entry in (entry for entry in _routing.ENTRIES if entry not in unmeasured):
        with mock.patch.object(_routing.products, "on_gpu", lambda: back_end != "cpu"):
            samples = list(entry.samples(1 << 18))
        wanted = {
            entry.facts(back_end, *arguments, **options).row for arguments, options in samples
        }
        assert wanted <= rows[entry.name].keys()
    assert "failed" not in path.read_text()


def test_tune_saves_its_choices_and_reports_failures(monkeypatch, capsys):
    def refuse(*arguments):
        raise RuntimeError("line 7: no such type")

    faults = {"max": lambda x, axis: x.min(axis), "var": refuse, "sum": mk.sum}
    entries = [
        dataclasses.replace(entry, ops={entry.name: faults[entry.name]})
        for entry in _routing.ENTRIES
        if entry.name in faults
    ]
    monkeypatch.setattr(_routing, "ENTRIES", entries)
    monkeypatch.setattr(tune, "CPU_SIZES", (1 << 12, 1 << 15, 1 << 16))
    speedups = {1 << 12: 1.14, 1 << 15: 1.16, 1 << 16: 2}
    monkeypatch.setattr(tune, "quick_times", lambda _, given: (1e-6, speedups[given[0].size] / 1e6))
    monkeypatch.setattr(sys, "argv", ["mlx_kernels", "tune", "--cpu"])
    assert command.main() == 1

    output = capsys.readouterr().out
    assert "stock, ours from 32768" in output and str(table.saved_path("cpu")) in output
    assert "var, half, stock is wrong, 4096 elements: RuntimeError: line 7" in output
    assert "max, float32, rows, 4096 elements: The relative error is" in output
    with mk.patch():
        calls = [X[:31].sum(1), X[:32].sum(1), X.max(1), X.std(), traced(mx.max)()]
        assert list(map(is_ours, calls)) == [False, True, False, False, False]


def test_quick_times_are_one_for_each_op():
    times = tune.quick_times([mx.negative, mx.abs], (X[0],))
    assert len(times) == 2 and all(np.isfinite(times))


def test_tune_refuses_a_path_that_it_cannot_write(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["mlx_kernels", "tune", "--output", f"{__file__}/routes.json"])
    with pytest.raises(SystemExit):
        command.main()
    assert "the table cannot be saved" in capsys.readouterr().err


def test_more_rows_than_stock_can_sort_on_cuda_come_to_us():
    facts = _routing.ENTRY_OF["topk"].facts
    assert facts("cuda", mx.zeros((65535, 4)), 2).is_contested
    assert not facts("cuda", mx.zeros((65536, 4)), 2).is_contested
