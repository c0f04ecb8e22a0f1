"""The checks that the selection ops share."""

import mlx.core as mx

from mlx_kernels._arguments import check_array


def check_real(op: str, name: str, a: mx.array) -> None:
    check_array(op, name, a)
    if a.dtype == mx.complex64:
        raise ValueError(
            f"[{op}] Complex numbers have no order. Pass mx.abs({name}) or mx.real({name})."
        )
