"""What an op tells the harness about itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import mlx.core as mx
import numpy as np

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Operand:
    """A random array. It has the dtype under test, or a real one of that precision."""

    shape: Shape
    real: bool = False
    # A dtype of its own. A bool operand is true with probability `density`.
    dtype: mx.Dtype | None = None
    # The share of entries that are not zero.
    density: float = 1.0
    # Applied to the normal values.
    spread: Callable[[np.ndarray], np.ndarray] = np.asarray
    # Draws integers of a shape, in place of all that.
    integers: Callable[[np.random.Generator, Shape], np.ndarray] | None = None

    def make(self, rng: np.random.Generator, dtype: mx.Dtype, batch: Shape = ()) -> mx.array:
        shape = batch + self.shape
        if self.dtype is not None:
            dtype = self.dtype
        elif self.real and dtype == mx.complex64:
            dtype = mx.float32
        values = rng.standard_normal(shape)
        if mx.issubdtype(dtype, mx.inexact):
            values = self.spread(values)
        if dtype == mx.complex64:
            values = values + 0.3j * rng.standard_normal(shape)
        elif dtype == mx.bool_:
            values = values > 0 if self.density == 1 else np.ones(shape)
        elif not mx.issubdtype(dtype, mx.inexact):
            values = np.round(
                20 * (abs(values) if mx.issubdtype(dtype, mx.unsignedinteger) else values)
            )
        if self.integers:
            values = self.integers(rng, shape)
        if self.density < 1:
            values = values * (rng.random(shape) < self.density)
        exact = mx.complex64 if dtype == mx.complex64 else mx.float64
        with mx.stream(mx.cpu):
            result = mx.array(np.asarray(values), dtype=exact).astype(dtype)
            mx.eval(result)
        return result


@dataclass(frozen=True)
class Case:
    """One call: `op(**operands, **options)`. The reference takes the same arguments."""

    name: str
    operands: dict[str, Operand]
    options: dict[str, Any] = field(default_factory=dict)
    # Dtypes to run it in, if not the entry's usual ones.
    dtypes: Sequence[mx.Dtype] = ()
    # Other shapes of the operands, with which a shapeless compiled call must work too.
    resized: Sequence[dict[str, Shape]] = ()

    @property
    def has_several_launches(self) -> bool:
        return any(word in self.name for word in ("split", "passes", "chirped"))


@dataclass(frozen=True)
class Refusal:
    call: Callable[[], object]
    error: type[Exception]
    message: str


@dataclass(frozen=True)
class Entry:
    name: str
    op: Callable[..., mx.array]
    reference: Callable[..., np.ndarray]
    # Input dtype -> result dtype.
    dtypes: dict[mx.Dtype, mx.Dtype]
    # The first is run in every dtype. All are run on every view and under every transform.
    typical: Sequence[Case]
    # One for each path through the kernels, and empty and size-1 axes. Run as they are.
    regimes: Sequence[Case]
    random_case: Callable[[np.random.Generator], Case]
    refusals: Sequence[Refusal]
    # Operands that the op takes by position, in order.
    positional: Sequence[str] = ()
    # Ops that share one kernel divide the random cases, views and dtypes among them.
    seeds: Sequence[int] = range(24)
    thorough: bool = True
    # How many times the dtype's usual error is right.
    slack: float = 1
    differentiable: bool = True
    # Central differences cannot follow it across a tie, a threshold or silence.
    has_kinks: bool = False
    # Where three values tie, as they often do in half precision, its slope is that of neither side.
    ranks_values: bool = False
    # A slope can be zero because terms cancel, as in the softmax of one key. Their rounding stays.
    cancels_slopes: bool = False
