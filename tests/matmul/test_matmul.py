"""What is particular to the masked products."""

import os
import subprocess
import sys

import mlx.core as mx
import numpy as np
import pytest

import mlx_kernels as mk
from mlx_kernels import reference
from mlx_kernels._ext import seam
from mlx_kernels.reference import to_numpy
from tests.harness import views
from tests.harness.arrays import normal
from tests.harness.backends import Backend
from tests.harness.call import Call, assert_close
from tests.harness.differentiable import Differentiable
from tests.harness.planning import APPLE, H100, planned
from tests.matmul.entries import GEMV_ENTRY, MM_ENTRY
from tests.metal import simulator
from tests.toolchain import ROOT


def checkerboard(rows, columns):
    return (mx.arange(rows)[:, None] + mx.arange(columns)) % 2 == 0


def spoiled(x, mask, rows, columns):
    """NaN in every block that the mask skips."""
    kept = mx.repeat(mx.repeat(mask, rows, 0), columns, 1)[: x.shape[0], : x.shape[1]]
    return mx.where(kept, x, mx.nan)


def test_gradient_of_the_output_mask_is_the_unscaled_product(backend):
    one = mx.ones((1, 1))
    gradient = mx.grad(lambda mask: mk.block_masked_mm(one, one, mask_out=mask).sum())
    assert gradient(mx.array([[3.0]])).tolist() == gradient(mx.array([[0.0]])).tolist() == [[1]]


def test_each_batch_follows_its_own_mask(backend):
    mask = mx.array([[[False]], [[True]]])
    result = mk.block_masked_mm(mx.ones((2, 2, 2)), mx.array([[1.0, 2], [3, 4]]), mask_rhs=mask)
    assert result.tolist() == [[[0, 0], [0, 0]], [[4, 6], [4, 6]]]


@pytest.mark.parametrize("layout_a", [mx.contiguous, views.transposed])
@pytest.mark.parametrize("layout_b", [mx.contiguous, views.transposed])
@pytest.mark.parametrize("dtype", [mx.bfloat16, mx.float32], ids=str)
@pytest.mark.parametrize("block", [16, 64])
def test_nan_in_skipped_blocks_stays_out_in_every_layout(backend, layout_a, layout_b, dtype, block):
    mask = checkerboard(-(-136 // block), -(-200 // block))
    a, b = normal(136, 200, dtype=dtype), normal(200, 72, dtype=dtype)
    expected = reference.block_masked_mm(to_numpy(a), to_numpy(b), block, mask_lhs=to_numpy(mask))
    a, b = layout_a(spoiled(a, mask, block, block)), layout_b(b)
    assert_close(mk.block_masked_mm(a, b, block, mask_lhs=mask), expected)
    assert_close(mk.block_masked_mm(b.T, a.T, block, mask_rhs=mask.T), expected.T)


@pytest.mark.parametrize("case", GEMV_ENTRY.regimes[3:], ids=lambda case: case.name)
def test_column_major_matrix(backend, case):
    call = Call(GEMV_ENTRY, case, mx.bfloat16)
    call.check([views.apply(views.last_two_swapped, call.arrays[0]), *call.arrays[1:]])


@pytest.mark.parametrize("layout", [mx.contiguous, views.transposed, views.every_other])
@pytest.mark.parametrize("block", [(64, 64), (2, 4)])
def test_nan_in_skipped_blocks_and_dropped_columns_stays_out(backend, layout, block):
    mat, vec = normal(128, 256), normal(3, 256)
    mask = checkerboard(128 // block[0], 256 // block[1])
    expected = reference.masked_gemv(
        *map(to_numpy, (mat, vec)), block, None, to_numpy(mask), threshold=1
    )
    mat = mx.where((abs(vec) > 1).any(axis=0), spoiled(mat, mask, *block), mx.nan)
    assert_close(mk.masked_gemv(layout(mat), vec, block, mask_mat=mask, threshold=1), expected)


def test_threshold_is_compared_exactly(backend):
    vec = mx.array([0.1, -0.1, 0.25, -0.25, 1.0])  # as float32, 0.1 is a little more than 0.1
    assert mk.masked_gemv(mx.eye(5), vec, threshold=0.1).tolist() == vec.tolist()
    assert mk.masked_gemv(mx.eye(5), vec, threshold=0.25).tolist() == [0, 0, 0, 0, 1]


def test_threshold_computed_in_the_graph_has_no_gradient(backend):
    mat, vec = normal(40, 64), normal(64)
    gradient = mx.grad(lambda v: mk.masked_gemv(mat, v, threshold=abs(v).mean()).sum())(vec)
    kept = abs(to_numpy(vec)) > abs(to_numpy(vec)).mean()
    assert_close(gradient, to_numpy(mat).sum(0) * kept)


def test_mask_computed_in_the_graph(backend):
    a, b = normal(32, 48), normal(48, 32)
    gradient = mx.grad(lambda a: mk.block_masked_mm(a, b, 16, mask_lhs=a[::16, ::16] > 0).sum())(a)
    kept = np.kron(to_numpy(a)[::16, ::16] > 0, np.ones((16, 16)))
    assert_close(gradient, kept * to_numpy(b).sum(1))


def test_fill_of_minus_infinity_gives_attention_with_finite_gradients(backend):
    q, mask = normal(64, 32), mx.tri(4) > 0

    def loss(q):
        scores = mk.block_masked_mm(q, q.T, 16, mask_out=mask, fill=-mx.inf)
        return mx.logsumexp(scores, axis=-1).sum(), scores

    (_, scores), gradient = mx.value_and_grad(loss)(q)
    np.testing.assert_array_equal(
        np.isneginf(to_numpy(scores)), np.kron(1 - np.tri(4), np.ones((16, 16)))
    )
    assert np.isfinite(to_numpy(gradient)).all()


def test_infinity_is_not_turned_into_nan(backend):
    a = mx.ones((32, 32))
    a[3, 5] = mx.inf
    result = to_numpy(mk.block_masked_mm(a, mx.ones((32, 32))))
    assert (result[3] == np.inf).all() and (result[4] == 32).all()


def test_operands_promote_and_masks_do_not():
    half = mx.ones((4, 4), mx.float16)
    assert mk.block_masked_mm(half, half, mask_out=mx.array(2.0)).dtype == mx.float16
    assert mk.block_masked_mm(half, half.astype(mx.bfloat16)).dtype == mx.float32
    assert mk.masked_gemv(half, mx.arange(4), mask_mat=0.5, mask_out=True).tolist() == [3] * 4


def test_shapeless_compile_refuses_a_mask_that_no_longer_fits():
    compiled = mx.compile(lambda a, m: mk.block_masked_mm(a, a.T, mask_lhs=m), shapeless=True)
    compiled(normal(128, 128), checkerboard(2, 2))
    with pytest.raises(ValueError, match="mask_lhs has shape"):
        compiled(normal(256, 128), checkerboard(2, 2))


def test_equals_stock_mlx():
    a, b = normal(100, 130), normal(130, 70)
    masks = normal(2, 2), checkerboard(2, 3), normal(3, 2)
    expected = mx.block_masked_mm(a, b, 64, *masks, stream=mx.cpu)
    assert_close(mk.block_masked_mm(a, b, 64, *masks), to_numpy(expected), slack=2)


@pytest.mark.skipif(not mx.cuda.is_available(), reason="only CUDA has TF32")
@pytest.mark.parametrize("check", ["check_tf32_rounds", "check_tf32_in_every_regime"])
def test_float32_follows_mlx_enable_tf32(check):
    # MLX reads the variable once, so this takes a process of its own.
    code = f"from tests.matmul.test_matmul import {check}; {check}()"
    environment = os.environ | {"MLX_ENABLE_TF32": "1"}
    subprocess.run([sys.executable, "-c", code], env=environment, cwd=ROOT, check=True)


def check_tf32_in_every_regime():
    """TF32 keeps as many bits as float16 does, and rounds both operands."""
    slack = 2 * reference.TOLERANCE[mx.float16] / reference.TOLERANCE[mx.float32]
    rng = np.random.default_rng(0)
    drawn = [MM_ENTRY.random_case(rng) for _ in range(8)]
    for number, case in enumerate([*MM_ENTRY.typical, *MM_ENTRY.regimes, *drawn]):
        f = Differentiable(Call(MM_ENTRY, case))
        # Not the broadcast, whose one sum can cancel.
        view = views.VIEWS[number % (len(views.VIEWS) - 1)]
        for arrays in (f.call.arrays, [views.apply(view, a) for a in f.call.arrays]):
            assert_close(f.call.op(*arrays), f.call.reference(*map(to_numpy, arrays)), slack)
        cotangent = f.cotangent()
        f.assert_gradients(mx.vjp(f.op, f.primals, [cotangent])[1], cotangent, slack=slack / 2)


def check_tf32_rounds():
    for size, block, name, turned in [
        (256, 64, "mask_lhs", False),
        (301, 64, "mask_out", True),
        (2052, 64, "mask_out", False),
        (2052, 64, "mask_rhs", False),
        (2052, 128, "mask_rhs", True),
        (2052, 128, "mask_lhs", False),
    ]:
        a, b = normal(size, size), normal(size, size)
        b = b.T if turned else b
        mask = checkerboard(-(-size // block), -(-size // block))
        result = mk.block_masked_mm(a, b, block, **{name: mask})
        expected = reference.block_masked_mm(
            to_numpy(a), to_numpy(b), block, **{name: to_numpy(mask)}
        )
        assert 1e-5 < reference.relative_error(to_numpy(result), expected) < 4e-4


@pytest.mark.parametrize("limits", [APPLE, H100], ids=["apple", "h100"])
def test_few_rows_or_columns_take_the_gemv_kernel(limits):
    def kernel(m, n):
        a, b = np.zeros((m, 512), np.float32), np.zeros((512, n), np.float32)
        return planned(lambda: mk.block_masked_mm(mx.array(a), mx.array(b)), limits)[0].function

    assert kernel(8, 512) == kernel(512, 1) == "gemv::product"
    assert kernel(64, 512) == "gemm::product"


def test_gradient_of_a_shared_weight_is_one_launch():
    x, weight, mask = normal(4, 40, 64), normal(64, 64), checkerboard(2, 2)
    mx.eval(x, weight, mask)

    def gradient():
        return mx.vjp(lambda w: mk.block_masked_mm(x, w, 32, mask_rhs=mask), [weight], [x])[1]

    assert [launch.function for launch in planned(gradient, H100)] == ["gemm::product"]


@pytest.mark.parametrize("entry", [MM_ENTRY, GEMV_ENTRY], ids=lambda entry: entry.name)
def test_random_plans_stay_within_apples_limits(entry):
    for seed in range(200):
        call = Call(
            entry,
            entry.random_case(np.random.default_rng(seed)),
            [mx.float32, mx.float16][seed % 2],
        )
        for launch in planned(lambda call=call: call.op(*call.arrays), APPLE, 256):
            assert launch.threads <= 256 and launch.threadgroup_bytes <= 32 << 10


@pytest.mark.parametrize("block", [16, 32, 64, 128])
@pytest.mark.parametrize("which", ["", "mask_lhs", "mask_rhs", "mask_out", "scale", "all"])
@pytest.mark.parametrize("dtype", [mx.bfloat16, mx.float32], ids=str)
@pytest.mark.skipif(not mx.is_available(mx.gpu), reason="the widest tiles are for large GPUs")
def test_product_that_fills_the_gpu(block, which, dtype):
    a, b = normal(4104, 328, dtype=dtype), normal(328, 4360, dtype=dtype)
    m, k, n = (-(-extent // block) for extent in (4104, 328, 4360))
    masks = {
        "mask_lhs": normal(m, k) > 0,
        "mask_rhs": normal(k, n) > 0,
        "mask_out": normal(m, n) > 0,
    }
    masks = {name: mask for name, mask in masks.items() if which in (name, "all")}
    if which == "scale":
        masks = {"mask_lhs": mx.maximum(normal(m, k), 0)}
    values = {name: to_numpy(mask) for name, mask in masks.items()}
    expected = reference.block_masked_mm(to_numpy(a), to_numpy(b), block, **values)
    assert_close(mk.block_masked_mm(a, b, block, **masks), expected)


@pytest.mark.skipif(not simulator.AVAILABLE, reason="only Hopper's plans stack block rows")
@pytest.mark.parametrize(("block", "layout"), [(16, mx.contiguous), (32, views.transposed)])
def test_stacked_block_rows_each_follow_their_own_masks(block, layout):
    a, b = normal(136, 200, dtype=mx.bfloat16), normal(200, 104, dtype=mx.bfloat16)
    m, k, n = (-(-extent // block) for extent in (136, 200, 104))
    kept, scales = normal(m, k) > 0.5, mx.maximum(normal(m, n) - 0.5, 0)
    expected = reference.block_masked_mm(
        to_numpy(a), to_numpy(b), block, to_numpy(scales), to_numpy(kept), fill=2.0
    )
    mx.eval(a := layout(spoiled(a, kept, block, block)))
    hopper = seam.GpuLimits(cores=1, has_wgmma=True)

    def product():
        return mk.block_masked_mm(a, b, block, scales, kept, fill=2.0)

    assert f"stack = {64 // block};" in planned(product, hopper)[-1].metal_source
    with Backend(mx.cpu, limits=hopper, simulated_threads=1024).active():
        assert_close(product(), expected)
        turned = mk.block_masked_mm(b.T, a.T, block, scales.T, mask_rhs=kept.T, fill=2.0)
        assert_close(turned, expected.T)


def test_tangent_of_another_dtype(backend):
    a, b, tangent = normal(24, 40), normal(40, 24), normal(40, 24, dtype=mx.float16)
    (got,) = mx.jvp(lambda b: mk.block_masked_mm(a, b), [b], [tangent])[1]
    assert_close(got, to_numpy(a) @ to_numpy(tangent))


def test_gradient_summed_over_an_empty_batch_is_zero(backend):
    a, mask = mx.zeros((0, 100, 128)), mx.array(np.ones((0, 2, 2), bool))
    gradient = mx.grad(lambda b: mk.block_masked_mm(a, b, mask_lhs=mask).sum())(normal(128, 128))
    assert not gradient.any()


@pytest.mark.parametrize("rows", [1, 32])
def test_mask_gradient_may_pass_the_largest_float16(backend, rows):
    a, b = mx.full((rows, 128), 32, mx.float16), mx.full((128, 32), 32, mx.float16)
    cotangent = mx.ones((rows, 32), mx.float16)
    (gradient,) = mx.vjp(
        lambda m: mk.block_masked_mm(a, b, mask_out=m), [mx.array(1 / 64)], [cotangent]
    )[1]
    assert gradient.item() == rows * 32 * 131072


def test_sparse_right_mask_gives_the_same_bits_on_any_threads():
    a, b, mask = normal(64, 2048), normal(2048, 512), normal(64, 16) > 0.8
    results, original = [], mk.thread_count()
    for count in (1, 4, original):
        mk.set_thread_count(count)
        results.append(to_numpy(mk.block_masked_mm(a, b, 32, mask_rhs=mask, stream=mx.cpu)))
    np.testing.assert_array_equal(results[0], results[1])


@pytest.mark.parametrize("layout", [mx.contiguous, views.transposed])
def test_long_product_of_like_terms_keeps_growing(layout):
    depth = (1 << 24) + (1 << 20)
    with mx.stream(mx.cpu):
        result = mk.masked_gemv(layout(mx.ones((2, depth))), mx.full((depth,), 0.1))
        assert result.tolist() == pytest.approx([0.1 * depth] * 2, rel=2e-4)


@pytest.mark.parametrize("mask", ["mask_out", "mask_lhs"])
@pytest.mark.usefixtures("fusing_on_request")
def test_second_derivative_of_a_mask_under_shapeless_compile(mask):
    def second(a, b, scales):
        def by_mask(a):
            return mx.grad(lambda m: mk.sum(mk.block_masked_mm(a, b, 16, **{mask: m}) ** 2))(scales)

        return mx.grad(lambda a: mk.sum(by_mask(a) ** 2))(a)

    compiled = mx.compile(lambda *inputs: second(*inputs), shapeless=True)
    for batch, rows, blocks in [(1, 16, 1), (3, 40, 3), (2, 45, 1), (2, 1, 1)]:
        inputs = normal(batch, rows, 32), normal(batch, 32, 20), normal(batch, blocks, 2)
        assert_close(compiled(*inputs), to_numpy(second(*inputs)))
