"""A case with its arrays made, callable as the op or as its reference."""

import zlib
from collections.abc import Callable, Sequence

import mlx.core as mx
import numpy as np

from mlx_kernels.reference import TOLERANCE, relative_error, to_numpy
from tests.harness.entry import Case, Entry, Shape


class Call:
    def __init__(self, entry: Entry, case: Case, dtype: mx.Dtype = mx.float32) -> None:
        self.entry, self.case, self.dtype = entry, case, dtype
        self.rng = np.random.default_rng(zlib.crc32(case.name.encode()))
        self.arrays = self.fresh_arrays()

    def fresh_arrays(self, batch: Shape = ()) -> list[mx.array]:
        return [o.make(self.rng, self.dtype, batch) for o in self.case.operands.values()]

    def op(self, *arrays: mx.array) -> mx.array:
        return self._apply(self.entry.op, arrays)

    def reference(self, *arrays: np.ndarray) -> np.ndarray:
        return self._apply(self.entry.reference, arrays)

    def check(self, arrays: Sequence[mx.array], op: Callable[..., mx.array] | None = None) -> None:
        got = (op or self.op)(*arrays)
        assert got.dtype == self.entry.dtypes[self.dtype]
        assert_close(got, self.reference(*map(to_numpy, arrays)), self.entry.slack)

    def _apply(self, function: Callable, arrays: Sequence) -> object:
        named = dict(zip(self.case.operands, arrays, strict=True))
        leading = [named.pop(name) for name in self.entry.positional]
        return function(*leading, **named, **self.case.options)


def assert_close(got: mx.array, expected: np.ndarray, slack: float = 1) -> None:
    assert got.shape == expected.shape, f"shape {got.shape}, not {expected.shape}"
    if not mx.issubdtype(got.dtype, mx.inexact):
        np.testing.assert_array_equal(to_numpy(got), expected)
        return
    # A few values can each be off by a whole rounding, or cancel.
    slack *= 1 if expected.size >= 32 else 8
    error = relative_error(to_numpy(got), expected)
    assert error <= slack * TOLERANCE[got.dtype], f"relative error {error:.2e}"
