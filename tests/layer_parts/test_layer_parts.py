"""The norms, rope and the gate at the ends of their ranges."""

import mlx.core as mx
import numpy as np
import pytest

import mlx_kernels as mk
from mlx_kernels import reference
from mlx_kernels.reference import to_numpy
from tests.harness.arrays import normal
from tests.harness.call import assert_close
from tests.harness.planning import APPLE, planned

ROPE = {"traditional": False, "base": 1e4, "scale": 1.0}


@pytest.mark.parametrize("name", ["rms_norm", "layer_norm"])
def test_each_row_is_right_whatever_its_size(backend, name):
    x = (
        normal(5, 300) * mx.array([1e30, 1e-30, 1, 0, 1])[:, None]
        + mx.array([0, 0, 0, 0, 1e6])[:, None]
    )
    absent = [None] * (1 + (name == "layer_norm"))
    got = getattr(mk.fast, name)(x, *absent, 1e-5)
    for row, expected in enumerate(getattr(reference, name)(to_numpy(x), *absent, 1e-5)):
        assert_close(got[row], expected)


def test_norm_promotes_as_mlx_does():
    x, wide = normal(3, 8, dtype=mx.bfloat16), normal(8)
    assert mk.fast.rms_norm(x, wide, 1).dtype == mx.fast.rms_norm(x, wide, 1).dtype
    assert mk.fast.layer_norm(x, None, wide, 1).dtype == mx.fast.layer_norm(x, None, wide, 1).dtype


def test_gate_saturates_without_nan(backend):
    gate = mx.array([-mx.inf, -1e30, -200, 200, 1e30, mx.inf, mx.nan])
    np.testing.assert_array_equal(
        to_numpy(mk.swiglu(gate, mx.array(1.0))), np.maximum(to_numpy(gate), 0)
    )
    slopes = mx.grad(lambda gate: mk.swiglu(gate, mx.array(1.0)).sum())(gate)
    np.testing.assert_array_equal(to_numpy(slopes), [0, 0, 0, 1, 1, 1, np.nan])


def test_infinite_frequency_leaves_its_pair(backend):
    a, freqs = normal(1, 2, 3, 4), mx.array([2.0, mx.inf])
    options = ROPE | {"base": None, "offset": 9, "freqs": freqs}
    assert_close(mk.fast.rope(a, 4, **options), reference.rope(to_numpy(a), 4, **options))


def test_frequencies_have_no_gradient():
    def total(freqs):
        return mk.fast.rope(
            normal(1, 3, 4), 4, **ROPE | {"base": None}, offset=0, freqs=freqs
        ).sum()

    with pytest.raises(ValueError, match="no derivative by freqs"):
        mx.grad(total)(mx.ones(2))


def test_new_position_needs_no_new_kernel():
    a = normal(1, 8, 1, 64)
    launches = planned(lambda: [mk.fast.rope(a, 64, **ROPE, offset=n) for n in range(5)], APPLE)
    assert len(launches) == 5 and len({launch.name for launch in launches}) == 1
