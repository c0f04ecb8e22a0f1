"""What the harness cannot know about attention: hidden values, the lse, and its plans."""

import mlx.core as mx
import numpy as np
import pytest

import mlx_kernels as mk
from mlx_kernels import reference
from mlx_kernels.reference import to_numpy
from tests.harness.call import assert_close
from tests.harness.planning import APPLE, H100, allocated_bytes, planned

attend = mk.fast.scaled_dot_product_attention


def operands(queries, keys, size=32, dtype=mx.float32):
    shapes = (1, 4, queries, size), (1, 2, keys, size), (1, 2, keys, size)
    return [mx.random.normal(s, dtype, key=mx.random.key(i)) for i, s in enumerate(shapes)]


def with_gradients(arrays, **options):
    outputs, gradients = mx.vjp(lambda *a: attend(*a, scale=0.2, **options), arrays, arrays[:1])
    return [*outputs, *gradients]


KEPT = mx.arange(192) // 64 != 1
WAYS_TO_HIDE_THE_SECOND_BLOCK = {
    "bool": {"mask": KEPT},
    "minus infinity": {"mask": mx.where(KEPT, 0, -mx.inf)},
    "least finite": {"mask": mx.where(KEPT, 0, mx.finfo(mx.float16).min).astype(mx.float16)},
    "block_mask": {"block_mask": KEPT[::64]},
}


@pytest.mark.parametrize("queries", [1, 70])
@pytest.mark.parametrize("way", [*WAYS_TO_HIDE_THE_SECOND_BLOCK, "segment_ids"])
def test_nan_in_a_skipped_block_reaches_nothing(backend, way, queries):
    ids = mx.ones((1, queries), mx.int32), KEPT[None].astype(mx.int32)
    options = WAYS_TO_HIDE_THE_SECOND_BLOCK.get(way, {"segment_ids": ids})
    q, k, v = operands(queries, 192)
    spoiled = [q, *(mx.where(KEPT[:, None], a, mx.nan) for a in (k, v))]
    got, expected = (with_gradients(arrays, **options) for arrays in (spoiled, [q, k, v]))
    for ours, theirs in zip(got, expected, strict=True):
        assert mx.array_equal(ours, theirs)
    given = map(to_numpy, (q, k, v))
    assert_close(
        got[0], reference.scaled_dot_product_attention(*given, scale=0.2, mask=np.array(KEPT))[0]
    )


@pytest.mark.parametrize("queries", [2, 130])
def test_query_that_sees_nothing_gives_zeros_and_no_gradient(backend, queries):
    arrays, blind = operands(queries, 100), mx.arange(queries) % 128 == 1
    result, of_q, of_k, of_v = with_gradients(arrays, mask=~blind[:, None])
    assert not to_numpy(result)[0, :, 1::128].any() and not to_numpy(of_q)[0, :, 1::128].any()
    assert mx.isfinite(of_k).all() and mx.isfinite(of_v).all()
    lse = attend(*arrays, scale=1, mask=~blind[:, None], return_lse=True)[1]
    assert (mx.isneginf(lse) == blind).all()


@pytest.mark.parametrize(("queries", "keys"), [(70, 90), (1, 2500)])
def test_lse_joins_two_parts_of_the_keys_with_the_right_gradients(backend, queries, keys):
    def joined(q, k, v):
        halves = zip(mx.split(k, 2, 2), mx.split(v, 2, 2), strict=True)
        (a, of_a), (b, of_b) = (attend(q, *kv, scale=0.2, return_lse=True) for kv in halves)
        return b + (a - b) * mx.sigmoid(of_a - of_b)[..., None]

    arrays = operands(queries, keys)
    outputs, gradients = mx.vjp(joined, arrays, arrays[:1])
    for got, expected in zip(outputs + gradients, with_gradients(arrays), strict=True):
        assert_close(got, to_numpy(expected), slack=4)
    lse = reference.scaled_dot_product_attention(*map(to_numpy, arrays), scale=0.2)[1]
    assert_close(attend(*arrays, scale=0.2, return_lse=True)[1], lse)


def test_scores_far_outside_the_range_of_exp(backend):
    q, k, v = operands(70, 200)
    q, k = mx.round(q * 8), mx.round(k * 8)
    expected = reference.scaled_dot_product_attention(*map(to_numpy, (q, k, v)), scale=1)[0]
    assert_close(attend(q, k, v, scale=1), expected, slack=200)


@pytest.mark.parametrize("limits", [APPLE, H100], ids=["apple", "h100"])
def test_growing_cache_needs_only_a_plain_and_a_split_kernel(limits):
    q, k, v = operands(1, 6000, 64, mx.bfloat16)
    lengths = range(2, 6000, 37)
    launches = planned(
        lambda: [attend(q, k[:, :, :n], v[:, :, :n], scale=1) for n in lengths], limits
    )
    assert len({launch.name for launch in launches if "forward" in launch.function}) == 2


@pytest.mark.parametrize("dtype", [mx.bfloat16, mx.float32], ids=str)
@pytest.mark.parametrize("queries", [1, 200])
def test_every_head_size_fits_an_apple_gpu(queries, dtype):
    for size in (*range(8, 257, 8), 512, 576):
        arrays = operands(queries, 200, size, dtype)
        for launch in planned(lambda: with_gradients(arrays), APPLE):  # noqa: B023
            assert launch.threadgroup_bytes <= 32 << 10
            assert launch.threads * launch.registers <= 53248


def test_both_passes_allocate_little_but_their_results():
    arrays = [mx.zeros((1, 1, 32768, 64), mx.bfloat16)] * 3
    ids = mx.zeros((1, 32768), mx.int32)
    allocated = allocated_bytes(
        lambda: with_gradients(arrays, mask="causal", segment_ids=ids), H100
    )
    assert allocated < 4.5 * arrays[0].nbytes
