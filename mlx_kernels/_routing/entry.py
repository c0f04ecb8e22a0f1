"""What routing knows about an op. An op joins the patch and `tune` with one `Entry`."""

import enum
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import mlx.core as mx

from mlx_kernels._arguments import FLOATS, Stream, on_gpu

type Function = Callable[..., Any]
type BackEnd = Literal["cuda", "metal", "cpu"]
type Arguments = tuple[Any, ...]

HALVES = (mx.bfloat16, mx.float16)
INEXACT = (*FLOATS, mx.float64, mx.complex64)


class Stock(enum.Enum):
    """How stock MLX does at a call, on any machine."""

    NEEDED = "our result would have another dtype than stock MLX's"
    RIGHT = "nothing is measured for this call, and stock MLX is right"
    WASTEFUL = "nothing is measured for this call, and stock MLX does more work"
    WRONG = "stock MLX can be wrong at this call"
    CRASHES = "stock MLX crashes at this call"


class Facts(NamedTuple):
    stock: Stock
    dtype: mx.Dtype
    # Calls of one kind are alike in which side is faster, once they have the same size.
    kind: str
    size: int

    @property
    def is_contested(self) -> bool:
        """Whether speed decides."""
        return self.stock in (Stock.RIGHT, Stock.WASTEFUL)

    @property
    def row(self) -> str:
        """The call's row in a table."""
        dtype = str(self.dtype).removeprefix("mlx.core.")
        group = "half" if self.dtype in HALVES else dtype if self.dtype in INEXACT else "integer"
        return f"{group}, {self.kind if self.is_contested else 'stock is wrong'}"


def stock_with_bits(back_end: BackEnd, bits: Any) -> Stock:
    """On CUDA it has no kernels for one bit, and can leave a result unwritten."""
    return Stock.WRONG if back_end == "cuda" and bits == 1 else Stock.RIGHT


class Sample(NamedTuple):
    arguments: Arguments
    options: dict[str, Any]


@dataclass(frozen=True)
class Entry:
    # Our functions, by their namesakes' paths (see `home`). `tune` times the first for all.
    ops: dict[str, Function]
    # Takes the back end, and then the op's own arguments.
    facts: Callable[..., Facts]
    # A call of each kind and dtype, of about a given size. Most need only positional arguments.
    draw: Callable[[int], Iterator[Arguments | Sample]]
    # Most of stock's ops have a fault under grad, jvp, vmap or shapeless compile.
    stock_is_right_when_traced: bool = False
    # What gives a sample's expected value in float32, if not stock's op.
    check_with: Function | None = None
    # Takes a result and the sample's arguments, and gives the one array that both sides agree on.
    comparable: Callable[..., mx.array] = lambda result, *_: result

    def samples(self, size: int) -> Iterator[Sample]:
        return (one if isinstance(one, Sample) else Sample(one, {}) for one in self.draw(size))

    @property
    def name(self) -> str:
        return next(iter(self.ops))


def home(path: str) -> tuple[str, str]:
    """A function's module and name. A path starts with "nn.", with "mlx_lm.", or else in `mx`."""
    prefix = {"nn": "mlx.", "mlx_lm": ""}.get(path.partition(".")[0], "mlx.core.")
    module, _, name = (prefix + path).rpartition(".")
    return module, name


def back_end(stream: Stream = None) -> BackEnd:
    return "cpu" if not on_gpu(stream) else "metal" if mx.metal.is_available() else "cuda"


def normal(shape: tuple[int, ...], dtype: mx.Dtype) -> mx.array:
    """Values for a sample."""
    if dtype == mx.complex64:
        return mx.random.normal((*shape[:-1], 2 * shape[-1])).view(dtype)
    return (mx.random.normal(shape) * (1 if dtype in INEXACT else 100)).astype(dtype)
