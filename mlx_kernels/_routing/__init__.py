"""Decides who runs a call of one of MLX's ops: our namesake, or stock MLX."""

import contextvars
import functools
import pkgutil
from typing import Any, Literal, NamedTuple

import mlx.core as mx

from mlx_kernels import _ext
from mlx_kernels._arguments import Stream
from mlx_kernels._routing import (
    attention,
    entry,
    kv_cache,
    layer_parts,
    products,
    reductions,
    selections,
    table,
    transforms,
)
from mlx_kernels._routing.entry import Arguments, Function, Stock

ENTRIES = (
    *reductions.ENTRIES,
    *selections.ENTRIES,
    *transforms.ENTRIES,
    *products.ENTRIES,
    *attention.ENTRIES,
    *kv_cache.ENTRIES,
    *layer_parts.ENTRIES,
)
ENTRY_OF = {path: one for one in ENTRIES for path in one.ops}
# MLX's own functions, whether or not a patch is active.
STOCK: dict[str, Function] = {
    path: pkgutil.resolve_name(":".join(entry.home(path)))
    for path in ENTRY_OF
    if not path.startswith("mlx_lm.")
}
# While it is set, every call goes to stock MLX.
is_exporting = contextvars.ContextVar("is_exporting", default=False)

_REFUSALS = (AttributeError, LookupError, TypeError, ValueError, ArithmeticError)
_choices: list[dict[int, Function]] = []


class Route(NamedTuple):
    side: Literal["ours", "stock"]
    reason: str


def route(op: Function, /, *arguments: Any, **options: Any) -> Route:
    """Say whether a patch would give a call to this package or to stock MLX, and why.

    Nothing is computed or timed. `mk.nn.accelerate` and the layers route their products in the
    same way.

    Args:
        op: One of the MLX functions that `mk.patch` replaces, such as `mx.sum`.
        *arguments: The call's positional arguments.
        **options: The call's keyword arguments.

    Returns:
        A named tuple. Its `side` is `"ours"` or `"stock"`, and its `reason` is a short text.

    Example:
        >>> mk.route(mx.sum, mx.ones((8, 8), mx.float16), axis=-1)
        Route(side='ours', reason='stock MLX can be wrong at this call')
    """
    name = getattr(op, "__name__", None)
    path = next((path for path in ENTRY_OF if entry.home(path)[1] == name), None)
    if path is None:
        raise ValueError(
            f"[route] op must be a function that mk.patch replaces, such as mx.sum, got {op!r}. "
            "help(mk.patch) lists them."
        )
    return _route(path, STOCK.get(path, op), arguments, options)


@functools.cache
def routed(path: str, stock: Function | None = None, is_method: bool = False) -> Function:
    """A function that passes each call on to our op or to `stock`, which is MLX's by default."""
    stock = stock or STOCK[path]
    sides = {"ours": ENTRY_OF[path].ops[path], "stock": stock}

    def choose(*arguments: Any, **options: Any) -> Function:
        return sides[_route(path, stock, arguments, options).side]

    return remembering(choose, stock, is_method)


def remembering(choose: Function, like: Function, is_method: bool = False) -> Function:
    """Calls `choose(*arguments)(*arguments)`, but chooses only once for each kind of arguments."""
    _choices.append({})
    doc = like.__doc__ or ""
    return _ext.dispatcher(like.__name__, doc, choose, _choices[-1], is_exporting, is_method)


def forget_choices() -> None:
    """For after a table has changed."""
    table.for_back_end.cache_clear()
    for choices in _choices:
        choices.clear()


def _route(path: str, stock: Function, arguments: Arguments, options: dict[str, Any]) -> Route:
    if is_exporting.get():
        return Route("stock", "MLX can export only its own ops")
    one, values = ENTRY_OF[path], (*arguments, *options.values())
    back_end = entry.back_end(
        next((v for v in values if v is not None and isinstance(v, Stream)), None)
    )
    try:
        facts = one.facts(back_end, *arguments, **options)
    except _REFUSALS:
        return Route("stock", "we do not take these arguments")
    if facts.stock in (Stock.NEEDED, Stock.CRASHES):
        return Route("stock" if facts.stock is Stock.NEEDED else "ours", facts.stock.value)

    rows = table.for_back_end(back_end)
    side = rows.side(one.name, facts.row, facts.size)
    is_traced = any(isinstance(value, mx.array) and _ext.is_traced(value) for value in values)
    if side == "failed":
        return Route("stock", f"our kernel failed for such calls, says {rows.origin}")
    if not facts.is_contested:
        wanted = Route("ours", facts.stock.value)
    elif is_traced and not one.stock_is_right_when_traced:
        wanted = Route("ours", "stock MLX can be wrong under a transform")
    elif side is None:
        wanted = Route("stock" if facts.stock is Stock.RIGHT else "ours", facts.stock.value)
    elif side == "ours":
        wanted = Route("ours", f"we are faster, says {rows.origin}")
    else:
        wanted = Route("stock", f"we are not clearly faster, says {rows.origin}")

    def takes(op: Function) -> bool:
        try:
            op(*arguments, **options)
        except _REFUSALS:
            return False
        return True

    if wanted.side == "stock" and takes(stock):
        return wanted
    # If both refuse, the error should be MLX's own.
    if not takes(one.ops[path]):
        return Route("stock", "we do not take these arguments")
    return wanted if wanted.side == "ours" else Route("ours", "stock MLX refuses this call")
