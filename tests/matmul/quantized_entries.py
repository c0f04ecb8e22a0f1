"""The entries of the products on packed weights in the harness."""

import mlx.core as mx

import mlx_kernels as mk
from mlx_kernels import reference
from mlx_kernels._formats import MODES
from tests.harness.arrays import BF16, F32
from tests.harness.entry import Case, Entry, Operand
from tests.matmul.entries import F16, blocks, random_extent, random_parts, refusals
from tests.matmul.gather_entries import index_operands, random_choice

DTYPES = {dtype: dtype for dtype in (mx.float16, mx.bfloat16, mx.float32)}
FORMATS = [
    (mode, bits, group)
    for mode, known in MODES.items()
    for bits in sorted(known.bits)
    for group in known.group_sizes
]
USUAL, MXFP4, NVFP4 = ("affine", 4, 64), ("mxfp4", 4, 32), ("nvfp4", 4, 16)
# Each width once, with the group sizes in turn.
WIDTHS = [*FORMATS[:21:3][0::3], *FORMATS[1:21:3][1::3], *FORMATS[2:21:3][2::3], *FORMATS[21:]]


def between(least, end, dtype, keep=-1):
    return lambda shape: Operand(
        shape, dtype=dtype, integers=lambda rng, shape: rng.integers(least, end, shape) & keep
    )


def packed(shape, format):
    """Any codes but mxfp8's NaN, and scales that give values of about size 1."""
    mode, bits, group = format
    words, groups = (
        (*shape[:-1], shape[-1] * size // 32 // by) for size, by in ((bits, 1), (32, group))
    )
    operands = {"w": between(0, 1 << 32, mx.uint32, 0xFEFEFEFE if mode == "mxfp8" else -1)(words)}
    if mode == "affine":
        scales = Operand(groups, spread=lambda values: values / 2**bits)
        return operands | {"scales": scales, "biases": Operand(groups)}
    least, end = {"mxfp4": (123, 128), "mxfp8": (118, 123), "nvfp4": (0, 56)}[mode]
    return operands | {"scales": between(least, end, mx.uint8)(groups)}


def product(
    name, mnk, format=USUAL, batches=((), ()), transpose=True, dtypes=(), resized=(), **more
):
    m, n, k = mnk
    stored = (n, k) if transpose else (k, n)
    operands = {"x": Operand((*batches[0], m, k))} | packed((*batches[1], *stored), format)
    options = dict(zip(("mode", "bits", "group_size"), format, strict=True), transpose=transpose)
    if block := more.pop("block", None):
        grid = (*more.pop("mask_batch", ()), *(blocks(side, block) for side in stored))
        operands["mask_w"], options["block_size"] = (
            Operand(grid, dtype=mx.bool_, density=0.6),
            block,
        )
    if more.pop("global_scale", False):
        operands["global_scale"] = Operand(batches[1], dtype=mx.float32, spread=lambda v: 900 * v)
    if is_sorted := more.pop("is_sorted", False):
        options["sorted_indices"] = True
    operands |= index_operands(batches, **{"in_order": is_sorted} | more)
    return Case(name, operands, options, dtypes, resized)


def random_sizes(rng, m):
    format, transpose = FORMATS[rng.integers(len(FORMATS))], bool(rng.integers(3))
    format = FORMATS[-rng.integers(1, 4)] if rng.integers(4) == 0 else format
    rows, length = random_extent(rng, 200), format[2] * random_extent(rng, 700 // format[2])
    return (m, rows, length) if transpose else (m, length, rows), format, transpose


def random_product(rng):
    batches, _ = random_parts(rng, ())
    mnk, format, transpose = random_sizes(rng, random_extent(rng, 150))
    block = [None, None, 32, 64, 128][rng.integers(5)]
    return product("random", mnk, format, batches, transpose, block=block)


def random_gather(rng):
    m, batches, options = random_choice(rng)
    mnk, format, transpose = random_sizes(rng, m)
    return product("random", mnk, format, batches, transpose, **options)


def named(format):
    return "{}-{}-{}".format(*format)


X, W = mx.zeros((2, 128)), mx.quantize(mx.zeros((70, 128)))
FP4 = mx.quantize(mx.zeros((3, 70, 128)), mode="nvfp4")
refuse = refusals(mk.quantized_matmul, X, *W)
refuse_gather = refusals(mk.gather_qmm, X, *FP4)

QUANTIZED_MATMUL = Entry(
    name="quantized_matmul",
    op=mk.quantized_matmul,
    reference=reference.quantized_matmul,
    positional=("x", "w"),
    dtypes=DTYPES,
    typical=[
        product(
            "layer",
            (18, 40, 128),
            batches=((2,), ()),
            resized=[{"x": (1, 1, 128)}, {"x": (3, 5, 128)}],
        ),
        product("masked-batch", (2, 96, 40), ("affine", 3, 32), ((), (2,)), False, block=32),
    ],
    regimes=[
        product("no-rows", (0, 20, 64), dtypes=F32),
        product("no-columns", (3, 0, 64), dtypes=F32),
        product("no-depth", (3, 20, 0), dtypes=F32),
        product("one-column", (40, 1, 64), dtypes=BF16),
        *(product(f"one-row-{named(f)}", (1, 37, 9 * f[2]), f, dtypes=BF16 + F32) for f in WIDTHS),
        *(product(f"five-rows-{named(f)}", (5, 37, 5 * f[2]), f, dtypes=F16) for f in WIDTHS),
        *(product(f"many-rows-{named(f)}", (40, 70, 3 * f[2]), f, dtypes=BF16) for f in WIDTHS),
        *(
            product(f"across-{m}-{named(f)}", (m, 3 * f[2], 70), f, transpose=False)
            for f in (USUAL, ("affine", 5, 32), NVFP4)
            for m in (1, 3, 40)
        ),
        product("sixteen-rows", (16, 200, 1088)),
        product("thirty-rows", (30, 136, 192), MXFP4),
        product("prompt", (300, 264, 448), dtypes=BF16 + F16 + F32),
        product("long-prompt", (520, 2200, 64), dtypes=BF16),
        *(product(f"masked-{m}-{b}", (m, 200, 576), block=b) for m in (1, 70) for b in (32, 128)),
        product("masked-across", (40, 192, 200), transpose=False, block=64, dtypes=BF16),
        product("batch-of-masks", (2, 70, 128), block=64, mask_batch=(3,), dtypes=BF16),
        product("splits-k", (40, 40, 8320), ("affine", 6, 128)),
        product("row-splits-k", (1, 4, 140032), MXFP4, dtypes=F32),
        product("across-splits-k", (1, 64, 20011), transpose=False, dtypes=F32),
    ],
    random_case=random_product,
    refusals=[
        refuse(TypeError, "x must be an mx.array, got list", [1.0], *W),
        refuse(TypeError, "scales must be an mx.array, got float", X, W[0], 1.0, W[2]),
        refuse(TypeError, "transpose must be a bool", transpose="no"),
        refuse(TypeError, "bits must be an int, got list", bits=[4]),
        refuse(ValueError, "x is a scalar", mx.array(1.0), *W),
        refuse(ValueError, "mode must be one of", mode="int4"),
        refuse(ValueError, r"bits must be one of \[1, 2, 3, 4, 5, 6, 8\]", bits=7),
        refuse(ValueError, r"group_size must be one of \[32\]", mode="mxfp4", group_size=64),
        refuse(ValueError, "w must be uint32", X, X, *W[1:]),
        refuse(ValueError, "affine mode needs biases", X, *W[:2]),
        refuse(ValueError, "Only the affine mode has biases", mode="mxfp4"),
        refuse(ValueError, "scales must be uint8", X, *W[:2], mode="mxfp4"),
        refuse(ValueError, r"scales has shape \(70,2\), but must have shape \(70,1\)", bits=8),
        refuse(ValueError, "must be a multiple of 6", bits=3),
        refuse(ValueError, "biases has shape", X, *W[:2], W[2][1:]),
        refuse(ValueError, "its last axis must be 70 .* transpose=False", transpose=False),
        refuse(ValueError, "Cast it to float32", X * 1j, *W),
        refuse(ValueError, "block_size must be one of", block_size=16),
        refuse(ValueError, "mask_w must have dtype bool", mask_w=X),
        refuse(ValueError, r"mask_w .* broadcast to \(3,4\)", block_size=32, mask_w=X[:, :3] > 0),
    ],
)

GATHER_QMM = Entry(
    name="gather_qmm",
    op=mk.gather_qmm,
    reference=reference.gather_qmm,
    positional=("x", "w"),
    dtypes=DTYPES,
    typical=[
        product(
            "sorted-rows",
            (1, 24, 64),
            batches=((40,), (3,)),
            rhs=(40,),
            is_sorted=True,
            resized=[{"x": (1, 1, 64), "rhs_indices": (1,)}],
        ),
        product("tokens", (1, 24, 64), MXFP4, ((2, 1), (2, 2)), rhs=(2, 3)),
    ],
    regimes=[
        product("one-token", (1, 136, 320), batches=((1, 1, 1), (6,)), rhs=(1, 1, 4)),
        product("both-sides", (40, 64, 24), USUAL, ((3,), (4,)), False, lhs=(5,), rhs=(5,)),
        *(
            product(
                f"segments-of-{rows // 4}-{transpose}-passes",
                (1, 128, 192),
                batches=((rows,), (4,)),
                transpose=transpose,
                rhs=(rows,),
                is_sorted=True,
                dtypes=BF16,
            )
            for rows in (12, 80, 600)
            for transpose in (True, False)
        ),
        *(
            product(
                f"global-scale-{rows}",
                (1, 40, 80),
                NVFP4,
                ((rows,), (3,)),
                rhs=(rows,),
                is_sorted=True,
                global_scale=True,
            )
            for rows in (4, 150)
        ),
    ],
    random_case=random_gather,
    seeds=range(12),
    refusals=[
        refuse_gather(ValueError, "rhs_indices must have an integer", mode="nvfp4", rhs_indices=X),
        refuse_gather(ValueError, r"global_scale .* shape \(3\)", mode="nvfp4", global_scale=X),
        refuse_gather(ValueError, "Only the nvfp4 mode", X, *W, global_scale=mx.array(1.0)),
    ],
)

ENTRIES = [QUANTIZED_MATMUL, GATHER_QMM]
