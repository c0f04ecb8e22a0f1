"""Random cases of every op, in random layouts and under a random transform. See --cases."""

import mlx.core as mx
import numpy as np

import mlx_kernels as mk
from mlx_kernels.reference import TOLERANCE, to_numpy
from tests.harness import views
from tests.harness.call import Call
from tests.harness.differentiable import Differentiable
from tests.harness.table import ENTRIES
from tests.harness.test_transforms import mapped_reference


def assert_close(got, expected, slack):
    """Inputs are of size 1. Results that cancel or underflow keep some of its rounding."""
    assert got.shape == expected.shape
    if not mx.issubdtype(got.dtype, mx.inexact):
        # The extreme of nothing is the type's limit.
        limits = None if got.dtype == mx.bool_ else mx.iinfo(got.dtype)
        expected = np.clip(
            expected, *((float(limits.min), float(limits.max)) if limits else (0, 1))
        )
    values, finite = to_numpy(got), np.isfinite(expected)
    np.testing.assert_array_equal(values[~finite], expected[~finite])
    size = (
        np.linalg.norm(expected[finite])
        + (1 if got.dtype.size > 2 else 1e-4) * (got.size + 32) ** 0.5
    )
    error = np.linalg.norm(values[finite] - expected[finite])
    assert error <= slack * TOLERANCE.get(got.dtype, 0) * size, f"error {error:.1e} in {size:.1e}"


def check_random_case(seed):
    rng = np.random.default_rng([1, seed])
    # The reductions are many entries on one kernel.
    weights = np.array([4 if entry.thorough or "spec" in entry.name else 1 for entry in ENTRIES])
    entry = ENTRIES[rng.choice(len(ENTRIES), p=weights / weights.sum())]
    how = rng.choice(["plain", "compile", "vmap", "jvp", "vjp"])
    differentiates = how in ("jvp", "vjp") and entry.differentiable
    dtypes = [d for d in entry.dtypes if d != mx.float64]
    if differentiates or rng.integers(3):
        dtypes = [d for d in dtypes if mx.issubdtype(d, mx.inexact)]
    if differentiates and (how == "jvp" or entry.ranks_values):
        dtypes = [d for d in dtypes if d.size >= 4]
    call = Call(entry, entry.random_case(rng), dtypes[rng.integers(len(dtypes))])
    layouts = [*views.VIEWS, *[mx.contiguous] * 3]
    if differentiates and entry.ranks_values:
        # It would make whole rows tie.
        layouts[layouts.index(views.broadcast)] = mx.contiguous
    call.arrays = [views.apply(layouts[rng.integers(len(layouts))], a) for a in call.arrays]

    if differentiates:
        f = Differentiable(call)
        if entry.has_kinks:
            f.assert_derivatives_at_kinks()
        elif how == "jvp":
            direction = f.direction()
            assert_close(
                mx.jvp(f.op, f.primals, direction)[1][0], f.derivative(direction), slack=20
            )
        else:
            cotangent = f.cotangent()
            slack = 10 if f.is_single() else 1
            f.assert_gradients(mx.vjp(f.op, f.primals, [cotangent])[1], cotangent, slack=slack)
    elif how == "vmap":
        mapped = int(rng.integers(len(call.arrays)))
        call.arrays[mapped] = call.fresh_arrays(batch=(2,))[mapped]
        in_axes = tuple(0 if i == mapped else None for i in range(len(call.arrays)))
        expected = mapped_reference(call.reference, list(map(to_numpy, call.arrays)), in_axes)
        assert_close(mx.vmap(call.op, in_axes)(*call.arrays), expected, slack=4)
    else:
        op = mx.compile(call.op) if how == "compile" else call.op
        assert_close(op(*call.arrays), call.reference(*map(to_numpy, call.arrays)), slack=2)


def test_fuzz(seeds):
    failures, variants = [], mk.simd_variants()
    for seed in seeds:
        mk.set_simd(variants[seed % len(variants)])
        try:
            check_random_case(seed)
        except (AssertionError, ValueError) as error:
            failures.append(f"seed {seed}: {error}")
    mk.set_simd(variants[0])
    assert not failures, "\n".join(failures)
