"""Runs unchanged MLX code on our ops, by replacing their namesakes."""

import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import mlx.core as mx

from mlx_kernels import fft, hadamard, matmul, reduce
from mlx_kernels._patch import routes
from mlx_kernels.reduce._call import NAMES

Function = Callable[..., Any]
_BY_KEYWORD = object()


class Patch:
    """While any is started, MLX's ops run on ours in the whole process."""

    _lock = threading.Lock()
    _started: "set[Patch]" = set()  # noqa: RUF012
    _replaced: "list[tuple[object, str, Function]]" = []  # noqa: RUF012

    def start(self) -> "Patch":
        with Patch._lock:
            if not Patch._started:
                for owner, name, ours, keeps in _namesakes():
                    stock = vars(owner)[name]
                    Patch._replaced.append((owner, name, stock))
                    setattr(owner, name, _replacement(name, ours, stock, keeps))
            Patch._started.add(self)
        return self

    def stop(self) -> None:
        with Patch._lock:
            Patch._started.discard(self)
            while Patch._replaced and not Patch._started:
                setattr(*Patch._replaced.pop())

    def __enter__(self) -> "Patch":
        return self.start()

    def __exit__(self, *error: object) -> None:
        self.stop()


def patch() -> Patch:
    """Use as `with mk.patch():`, or call `.start()` and `.stop()` on the result.

    Patch first: compiled functions and built layers keep the ops that they captured.
    """
    return Patch()


def _namesakes() -> Iterator[tuple[object, str, Function, routes.Route]]:
    yield mx, "hadamard_transform", hadamard.hadamard_transform, routes.hadamard
    yield mx, "block_masked_mm", matmul.block_masked_mm, routes.product
    for name in (*NAMES, "softmax"):
        for owner in (mx, mx.array):
            if name in vars(owner):
                yield owner, name, getattr(reduce, name), routes.reduction(name)
    for name in fft.__all__:
        if getattr(mx.fft, name, None) not in (None, getattr(fft, name)):
            yield mx.fft, name, getattr(fft, name), routes.transform(name)


def _replacement(name: str, ours: Function, stock: Function, keeps: routes.Route) -> Function:
    small, medium = routes.kept_below(name)
    array, long_row = mx.array, routes.LONG_ROW

    @functools.wraps(stock)
    def call(a: Any = _BY_KEYWORD, /, *rest: Any, **options: Any) -> Any:
        # A route takes a microsecond or two, which is much for these calls.
        if small and type(a) is array:
            size = a.size
            if 0 < size < small or (0 < size < medium and a.shape[-1] >= long_row):
                return stock(a, *rest, **options)
        arguments = rest if a is _BY_KEYWORD else (a, *rest)
        try:
            if not keeps(*arguments, **options):
                return ours(*arguments, **options)
        except (TypeError, ValueError):
            if name == "hadamard_transform" and routes.crashes_stock_hadamard(*arguments):
                raise
        # Outside the handler, so that MLX's own errors come as they are.
        return stock(*arguments, **options)

    return call
