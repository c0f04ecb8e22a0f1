"""What the layers share."""

from collections.abc import Iterable
from typing import Any, ClassVar

import mlx.core as mx
from mlx.nn.layers.base import Module

from mlx_kernels._arguments import check_array, integer, real


class StandIn(type):
    """The type of a class that tools should take for the class that it `stands_for`.

    mlx-lm's GPTQ picks its layers with `type(layer) in {nn.Linear, ...}`, which a subclass fails.
    """

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is vars(cls).get("stands_for", cls)

    def __ne__(cls, other: object) -> bool:
        return not cls == other

    def __hash__(cls) -> int:
        return type.__hash__(vars(cls).get("stands_for", cls))


class Layer(Module):
    """A module whose `constants` are saved and loaded, but never trained and never resized."""

    constants: ClassVar[tuple[str, ...]] = ()

    def __init__(self) -> None:
        # Not super(), which for a subclass of nn.Linear would build a weight.
        Module.__init__(self)  # type: ignore[no-untyped-call]
        self._no_grad = _Frozen(self.constants)

    def __setitem__(self, key: str, value: Any) -> None:
        # A smaller mask would broadcast, and give wrong values with no error. An empty array
        # cannot compute, and is how mlx-lm frees a model's weights as it saves them.
        if key in self.constants and value.size > 0:
            shape = vars(self).setdefault(f"_{key}_shape", value.shape)
            if value.shape != shape:
                raise ValueError(
                    f"[{type(self).__name__}] {key} has shape {value.shape}, but this layer needs "
                    f"{shape}. Build it with the sizes and block_size that it was saved with."
                )
        super().__setitem__(key, value)

    def check_input(self, x: mx.array, width: int, rank: int = 1) -> None:
        if type(x) is not mx.array:
            check_array(type(self).__name__, "x", x)
        if x.ndim < rank or x.shape[-1] != width:
            wanted = ", ".join(["...", *["length"] * (rank - 1), str(width)])
            raise ValueError(
                f"[{type(self).__name__}] x must have shape ({wanted}), got {x.shape}."
            )


class _Frozen(set[str]):
    """The frozen names, of which some stay so when a parent module unfreezes all."""

    def __init__(self, always: Iterable[str] = ()) -> None:
        super().__init__(always)
        self.always = frozenset(self)

    def __contains__(self, key: object) -> bool:
        return key in self.always or super().__contains__(key)


def size(op: str, name: str, value: object) -> int:
    count = integer(op, name, value)
    if not 1 <= count < 2**31:
        raise ValueError(f"[{op}] {name} must be from 1 to 2^31 - 1, got {count}.")
    return count


def share(op: str, name: str, value: object) -> float:
    number = real(op, name, value)
    if not 0 <= number <= 1:
        raise ValueError(f"[{op}] {name} must be from 0 to 1, got {number}.")
    return number
