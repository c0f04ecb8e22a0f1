"""What the transforms ask of their arguments."""

import mlx.core as mx

from mlx_kernels._arguments import Stream, check_array, integer

MAX_LENGTH = 1 << 26
NORMS = {"backward": 0.0, None: 0.0, "ortho": 0.5, "forward": 1.0}
# The kernels read these as they are.
READ_DIRECTLY = (mx.float32, mx.complex64, mx.float16, mx.bfloat16)


def samples(op: str, name: str, a: mx.array, stream: Stream) -> mx.array:
    check_array(op, name, a)
    if a.dtype in READ_DIRECTLY:
        return a
    if a.dtype == mx.float64:
        raise ValueError(
            f"[{op}] {name} of dtype float64 would be narrowed, as transforms are in single "
            "precision. Cast it with .astype(mx.float32, stream=mx.cpu)."
        )
    return a.astype(mx.float32, stream=stream)


def length(op: str, name: str, value: object) -> int:
    n = integer(op, name, value)
    if not 1 <= n <= MAX_LENGTH:
        raise ValueError(f"[{op}] {name} must be from 1 to 2^26 = {MAX_LENGTH}, got {n}.")
    return n


def scale(op: str, norm: object, n: int, inverse: bool) -> float:
    if not (norm is None or isinstance(norm, str)) or norm not in NORMS:
        raise ValueError(f'[{op}] norm must be "backward", "ortho" or "forward", got {norm!r}.')
    return float(n ** -(1 - NORMS[norm] if inverse else NORMS[norm]))


def check_real(op: str, name: str, dtype: mx.Dtype, instead: str) -> None:
    if dtype == mx.complex64:
        raise ValueError(
            f"[{op}] {name} is complex, and its imaginary part would be dropped. "
            f"Pass mx.real({name}){instead}."
        )


def cropped(a: mx.array, axis: int, first: int, count: int, stream: Stream) -> mx.array:
    """A view of part of an axis. Unlike an index, it takes a stream."""
    return mx.split(a, [first, first + count], axis, stream=stream)[1]
