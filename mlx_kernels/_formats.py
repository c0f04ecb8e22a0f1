"""The formats of mx.quantize."""

import functools
from typing import NamedTuple

from mlx_kernels import _ext
from mlx_kernels._arguments import choice, integer


class Mode(NamedTuple):
    coding: _ext.Coding
    # The first of each is the default.
    bits: tuple[int, ...]
    group_sizes: tuple[int, ...]


MODES = {
    "affine": Mode(_ext.Coding.affine, (4, 1, 2, 3, 5, 6, 8), (64, 32, 128)),
    "mxfp4": Mode(_ext.Coding.mx_float, (4,), (32,)),
    "mxfp8": Mode(_ext.Coding.mx_float, (8,), (32,)),
    "nvfp4": Mode(_ext.Coding.nv_float, (4,), (16,)),
}


def settled(op: str, mode: str, bits: int | None, group_size: int | None) -> tuple[int, int]:
    """The bits and the group size, with the mode's defaults for those that are None."""
    known = choice(op, "mode", mode, MODES)

    def one(name: str, value: int | None, allowed: tuple[int, ...]) -> int:
        number = allowed[0] if value is None else integer(op, name, value)
        if number not in allowed:
            raise ValueError(
                f"[{op}] {name} must be one of {sorted(allowed)} in mode {mode!r}, got {number}."
            )
        return number

    return one("bits", bits, known.bits), one("group_size", group_size, known.group_sizes)


def settled_pair(op: str, bits: int | tuple[int, int], group_size: int) -> tuple[int, int, int]:
    """The affine bits of keys and of values, and their group size."""
    (key_bits, group), (value_bits, _) = (
        settled(op, "affine", width, group_size) for width in bit_pair(op, bits)
    )
    return key_bits, value_bits, group


def bit_pair(op: str, bits: int | tuple[int, int]) -> tuple[int, int]:
    widths = bits if isinstance(bits, tuple | list) else (bits, bits)
    if len(widths) != 2:
        raise ValueError(f"[{op}] bits must be an int or a pair of them, got {bits!r}.")
    return widths


def checked_format(op: str, mode: str, bits: int | None, group_size: int | None) -> _ext.Format:
    try:
        return _format(op, mode, bits, group_size)
    except TypeError:
        # For its message, in place of the cache's about an argument that it cannot hash.
        settled(op, mode, bits, group_size)
        raise


@functools.lru_cache(maxsize=256, typed=True)
def _format(op: str, mode: str, bits: int | None, group_size: int | None) -> _ext.Format:
    bits, group_size = settled(op, mode, bits, group_size)
    return _ext.Format(MODES[mode].coding, bits, group_size)
