import enum
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import mlx.core as mx
import numpy as np
from numpy.typing import NDArray

def accept_array(a: mx.array, /) -> None: ...
def is_traced(a: mx.array, /) -> bool: ...
def set_attribute(owner: object, name: str, value: object) -> None: ...
def dispatcher(
    name: str,
    doc: str,
    choose: Callable[..., Callable[..., Any]],
    choices: dict[int, Any],
    context: ContextVar[bool],
    is_method: bool,
    /,
) -> Callable[..., Any]: ...
def gpu_core_count() -> int: ...
def thread_count() -> int: ...
def set_thread_count(count: int, /) -> None: ...
def simd_variants() -> list[str]: ...
def simd() -> str: ...
def set_simd(name: str, /) -> None: ...
def norm(
    centres: bool,
    x: mx.array,
    weight: mx.array | None,
    bias: mx.array | None,
    eps: float,
    stream: object,
    /,
) -> mx.array: ...
def gate(
    gate: mx.array,
    x: mx.array,
    a: float,
    b: float,
    limit: float,
    shift: float,
    dtype: mx.Dtype | None,
    stream: object,
    /,
) -> mx.array: ...
def add(a: mx.array, b: mx.array, of_a: float, of_b: float, stream: object, /) -> mx.array: ...
def rope(
    x: mx.array,
    dims: int,
    traditional: bool,
    base: float | None,
    scale: float,
    offset: int | mx.array,
    freqs: mx.array | None,
    stream: object,
    /,
) -> mx.array: ...
def topk(
    a: mx.array, where: mx.array | None, row_axes: int, count: int, share: float, stream: object, /
) -> list[mx.array]: ...

keep_count = keep_mass = partition = argpartition = median = quantile = topk
largest_rotation: int

def quantize(
    w: mx.array, signs: mx.array | None, format: Format, rotation: int, stream: object, /
) -> list[mx.array]: ...
def attention(
    q: mx.array,
    k: mx.array,
    v: mx.array,
    mask: mx.array | None,
    block_mask: mx.array | None,
    query_segments: mx.array | None,
    key_segments: mx.array | None,
    sinks: mx.array | None,
    indices: mx.array | None,
    scale: float,
    softcap: float,
    window: int,
    block: int,
    causal: bool,
    return_lse: bool,
    packing: tuple[mx.array, mx.array, mx.array, mx.array, Format, Format] | None,
    stream: object,
    /,
) -> list[mx.array]: ...

class HadamardFactor:
    def __init__(self, matrix: NDArray[np.int8], /) -> None: ...

def hadamard_small_order_row(order: int, row: int, /) -> int: ...
def hadamard_transform(
    a: mx.array,
    signs: mx.array | None,
    factor: HadamardFactor,
    axis: int,
    length: int,
    blocked: bool,
    scale: float,
    inverse: bool,
    stream: object,
    /,
) -> mx.array: ...
def matmul(a: mx.array, b: mx.array, stream: object, /) -> mx.array: ...
def block_masked_mm(
    a: mx.array,
    b: mx.array,
    block: int,
    mask_out: mx.array | None,
    mask_lhs: mx.array | None,
    mask_rhs: mx.array | None,
    fill: float,
    stream: object,
    /,
) -> mx.array: ...
def gather_mm(
    a: mx.array,
    b: mx.array,
    lhs_indices: mx.array | None,
    rhs_indices: mx.array | None,
    sorted_indices: bool,
    stream: object,
    /,
) -> mx.array: ...

class Coding(enum.Enum):
    affine = 1
    mx_float = 2
    nv_float = 3

class Format:
    def __init__(self, coding: Coding, bits: int, group_size: int, /) -> None: ...

def quantized_matmul(
    x: mx.array,
    w: mx.array,
    scales: mx.array,
    biases: mx.array | None,
    format: Format,
    transpose: bool,
    block: int,
    mask_w: mx.array | None,
    stream: object,
    /,
) -> mx.array: ...
def gather_qmm(
    x: mx.array,
    w: mx.array,
    scales: mx.array,
    biases: mx.array | None,
    global_scale: mx.array | None,
    format: Format,
    transpose: bool,
    lhs_indices: mx.array | None,
    rhs_indices: mx.array | None,
    sorted_indices: bool,
    stream: object,
    /,
) -> mx.array: ...
def guard_token_count(x: mx.array, one_token: bool, /) -> mx.array: ...
def masked_gemv(
    mat: mx.array,
    vec: mx.array,
    rows: int,
    columns: int,
    mask_out: mx.array | None,
    mask_mat: mx.array | None,
    mask_vec: mx.array | None,
    thresholds: mx.array | None,
    threshold: float,
    stream: object,
    /,
) -> mx.array: ...

class Operator(enum.IntEnum): ...  # type: ignore[misc]
class Epilogue(enum.Enum): ...  # type: ignore[misc]

class Reduction:
    def __init__(
        self,
        name: str,
        axes: int,
        ops: int,
        epilogue: Epilogue | None,
        keepdims: bool,
        ddof: float,
        dtype: mx.Dtype | None,
        /,
    ) -> None: ...
    def apply(self, a: mx.array, where: mx.array | None, stream: object, /) -> list[mx.array]: ...

class Padding(enum.Enum): ...  # type: ignore[misc]
class ConvolutionMode(enum.Enum): ...  # type: ignore[misc]

class Fft:
    def __init__(
        self,
        n: int,
        real: bool,
        inverse: bool,
        scale: float,
        axis: int,
        fixed: int,
        conjugated: bool,
        cosine: float,
        folds: bool,
        /,
    ) -> None: ...
    def apply(self, a: mx.array, stream: object, /) -> mx.array: ...

def stft(
    x: mx.array,
    n: int,
    hop: int,
    pad: int,
    window: mx.array | None,
    padding: Padding,
    real: bool,
    scale: float,
    power: float,
    filterbank: mx.array | None,
    floor: float,
    stream: object,
    /,
) -> mx.array: ...
def istft(
    spectra: mx.array,
    n: int,
    hop: int,
    pad: int,
    window: mx.array | None,
    real: bool,
    scale: float,
    length: int,
    fixed_bins: int,
    stream: object,
    /,
) -> mx.array: ...
def fftconvolve(
    a: mx.array, b: mx.array, mode: ConvolutionMode, axis: int, stream: object, /
) -> mx.array: ...
