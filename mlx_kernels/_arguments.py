"""Argument checks that the ops share. Messages have MLX's form: `[op] what is wrong`."""

import numbers
import operator
from typing import Any

import mlx.core as mx

# Not a `type` statement, which isinstance would refuse.
Stream = mx.Stream | mx.ThreadLocalStream | mx.Device | mx.DeviceType | None

FLOATS = (mx.bfloat16, mx.float16, mx.float32)
LARGEST_FLOAT = 3e38


def wrong_kind(op: str, name: str, value: object, wanted: str) -> TypeError:
    return TypeError(f"[{op}] {name} must be {wanted}, got {type(value).__name__}.")


def check_array(op: str, name: str, value: object) -> None:
    if not isinstance(value, mx.array):
        raise wrong_kind(op, name, value, "an mx.array")


def typed(op: str, name: str, value: Any, dtypes: tuple[mx.Dtype, ...]) -> mx.array:
    check_array(op, name, value)
    if value.dtype not in dtypes:
        names = ", ".join(str(dtype).removeprefix("mlx.core.") for dtype in dtypes)
        raise ValueError(f"[{op}] {name} must have one of the dtypes {names}, got {value.dtype}.")
    checked: mx.array = value
    return checked


def integer(op: str, name: str, value: Any) -> int:
    # Reading an array's value would evaluate it while the graph is built.
    if isinstance(value, bool | mx.array) or not hasattr(value, "__index__"):
        raise wrong_kind(op, name, value, "an int")
    return operator.index(value)


def real(op: str, name: str, value: object) -> float:
    if not isinstance(value, float | int | numbers.Real):
        raise wrong_kind(op, name, value, "a real number")
    return float(value)


def finite(op: str, name: str, value: object) -> float:
    if not abs(number := real(op, name, value)) < LARGEST_FLOAT:
        raise ValueError(f"[{op}] {name} must be a finite float32, got {number}.")
    return number


def flag(op: str, name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise wrong_kind(op, name, value, "a bool")
    return value


def choice[Choice](op: str, name: str, value: object, choices: dict[str, Choice]) -> Choice:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"[{op}] {name} must be one of {tuple(choices)}, got {value!r}.")
    return choices[value]


def on_gpu(stream: Stream = None) -> bool:
    device = mx.default_device() if stream is None else getattr(stream, "device", stream)
    return bool(getattr(device, "type", device) == mx.gpu)


def axis_from_end(op: str, axis: object, ndim: int) -> int:
    """The axis as a negative number, which stays true when vmap adds axes in front."""
    index = integer(op, "axis", axis)
    if not -ndim <= index < ndim:
        raise ValueError(
            f"[{op}] axis {index} is out of range for an array with {ndim} dimensions. "
            f"Use {-ndim} to {ndim - 1}."
        )
    return index - ndim if index >= 0 else index


def check_not_narrowed(op: str, name: str, factor: mx.array, operand: mx.array) -> None:
    """A real factor is used in the operand's working precision, which must hold it."""
    if factor.itemsize < 8:
        return
    dtype = factor.dtype
    if dtype == mx.complex64 or (dtype == mx.float64 and operand.dtype != mx.float64):
        raise ValueError(
            f"[{op}] {name} of dtype {dtype} would be narrowed for an input of dtype "
            f"{operand.dtype}. Cast it to float32."
        )
