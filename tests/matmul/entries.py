"""The masked products' entries in the harness."""

import mlx.core as mx
import numpy as np

import mlx_kernels as mk
from mlx_kernels import reference
from tests.harness.arrays import BF16, F32
from tests.harness.entry import Case, Entry, Operand, Refusal

FLOATS = {dtype: dtype for dtype in (mx.float16, mx.bfloat16, mx.float32, mx.float64)}
F16, F64 = (mx.float16,), (mx.float64,)
BOOL, SCALE = mx.bool_, None


def blocks(extent, size):
    return -(-extent // size)


def masks(grids, choices):
    """A choice is a dtype, or (dtype, batch shape), or an Operand."""
    operands = {}
    for name, choice in choices.items():
        dtype, batch = choice if isinstance(choice, tuple) else (choice, ())
        is_whole = isinstance(choice, Operand)
        operands[name] = (
            choice if is_whole else Operand(batch + grids[name], dtype=dtype, density=0.6)
        )
    return operands


def mm(name, mnk, block, batches=((), ()), dtypes=(), resized=(), fill=0.0, **choices):
    m, n, k = mnk
    tm, tn, tk = (blocks(extent, block) for extent in mnk)
    grids = {"mask_out": (tm, tn), "mask_lhs": (tm, tk), "mask_rhs": (tk, tn)}
    operands = {"a": Operand((*batches[0], m, k)), "b": Operand((*batches[1], k, n))}
    options = {"block_size": block, "fill": fill}
    return Case(name, operands | masks(grids, choices), options, dtypes, resized)


def gemv(name, shape, block, batches=((), ()), dtypes=(), resized=(), threshold=None, **choices):
    tm, tk = (blocks(*pair) for pair in zip(shape, np.broadcast_to(block, 2).tolist(), strict=True))
    grids = {"mask_out": (tm,), "mask_mat": (tm, tk), "mask_vec": (tk,)}
    operands = {"mat": Operand(batches[0] + shape), "vec": Operand((*batches[1], shape[1]))}
    operands |= masks(grids, choices)
    options = {"block_size": block}
    if isinstance(threshold, Operand):
        operands["threshold"] = threshold
    else:
        options["threshold"] = threshold
    return Case(name, operands, options, dtypes, resized)


def random_parts(rng, names):
    batch = tuple(int(size) for size in rng.integers(1, 4, rng.integers(0, 3)))

    def some_batch():
        return tuple(
            size if rng.integers(3) else 1 for size in batch[rng.integers(len(batch) + 1) :]
        )

    kinds = [BOOL, BOOL, SCALE, mx.float32, mx.int32]
    choices = {name: (kinds[rng.integers(5)], some_batch()) for name in names if rng.integers(2)}
    return (some_batch(), some_batch()), choices


def random_extent(rng, most):
    extent = int(np.exp(rng.uniform(0, np.log(most))))
    return extent if rng.integers(2) else blocks(extent, 8) * 8


def random_mm(rng):
    batches, choices = random_parts(rng, ("mask_out", "mask_lhs", "mask_rhs"))
    mnk = [int(rng.integers(9, 150)) if rng.integers(2) else random_extent(rng, 200) for _ in "mnk"]
    return mm(
        "random", mnk, 16 << int(rng.integers(4)), batches, fill=rng.choice([0.0, 2.5]), **choices
    )


def random_gemv(rng):
    batches, choices = random_parts(rng, ("mask_out", "mask_mat", "mask_vec"))
    block = tuple(1 << int(bits) for bits in rng.integers(8, size=2))
    shape = random_extent(rng, 400), random_extent(rng, 1500)
    return gemv("random", shape, block, batches, threshold=[None, 0.51][rng.integers(2)], **choices)


def refusals(op, *usual):
    def refusal(error, message, *operands, **options):
        return Refusal(lambda: op(*(operands or usual), **options), error, message)

    return refusal


A, B, VEC = mx.zeros((2, 100, 70)), mx.zeros((70, 130)), mx.zeros(70)
refuse_mm, refuse_gemv = refusals(mk.block_masked_mm, A, B), refusals(mk.masked_gemv, A, VEC)

MM_ENTRY = Entry(
    name="block_masked_mm",
    op=mk.block_masked_mm,
    reference=reference.block_masked_mm,
    positional=("a", "b"),
    dtypes=FLOATS,
    typical=[
        mm(
            "three-scales",
            (40, 56, 72),
            32,
            ((2,), ()),
            mask_out=SCALE,
            mask_lhs=SCALE,
            mask_rhs=SCALE,
            resized=[{"a": (1, 40, 72)}, {"a": (3, 40, 72)}],
        ),
        mm("batched-bool-mask", (24, 40, 48), 16, ((3,), (1,)), mask_rhs=(BOOL, (3,))),
    ],
    regimes=[
        mm("no-rows", (0, 20, 20), 16, mask_rhs=BOOL),
        mm("no-depth", (20, 40, 0), 16, mask_out=BOOL, mask_lhs=BOOL, fill=1.5, dtypes=F32),
        mm("no-batches", (20, 20, 20), 16, ((0,), ())),
        mm("one-element", (1, 1, 1), 64, mask_out=SCALE, dtypes=F32),
        mm("dense", (136, 264, 200), 64, dtypes=BF16 + F32 + F64),
        mm("dense-odd", (67, 131, 133), 64),
        *(
            mm(f"lhs-{size}", (2 * size + 8, 272, 5 * size), size, mask_lhs=BOOL)
            for size in (16, 32, 64, 128)
        ),
        *(
            mm(f"rhs-{size}", (136, 2 * size + 8, 3 * size), size, mask_rhs=BOOL, dtypes=BF16)
            for size in (16, 128)
        ),
        *(
            mm(f"out-{size}", (2 * size, 600, 72), size, mask_out=BOOL, fill=-2.0, dtypes=BF16)
            for size in (16, 64, 128)
        ),
        mm("realigned", (515, 517, 131), 64, mask_out=BOOL, dtypes=BF16),
        mm("many-blocks-along-k", (16, 24, 1700), 16, mask_lhs=BOOL, dtypes=F16),
        mm("splits-k", (24, 40, 4500), 32, mask_lhs=BOOL, mask_out=BOOL, fill=3.0),
        mm("many-blocks-along-n", (16, 2300, 16), 16, mask_out=BOOL, dtypes=F16),
        mm("both-operands", (130, 200, 264), 64, mask_lhs=BOOL, mask_rhs=BOOL),
        mm(
            "all-three-128",
            (136, 264, 264),
            128,
            mask_out=SCALE,
            mask_lhs=SCALE,
            mask_rhs=BOOL,
            dtypes=BF16 + F64,
        ),
        mm("integer-masks", (40, 40, 40), 16, mask_out=mx.int8, mask_lhs=mx.uint32, dtypes=BF16),
        mm(
            "broadcast-masks",
            (40, 40, 40),
            16,
            mask_out=Operand(()),
            mask_lhs=Operand((3, 1)),
            mask_rhs=Operand((3,)),
            dtypes=F32,
        ),
        mm(
            "batch-becomes-rows",
            (32, 40, 48),
            16,
            ((2, 3), ()),
            mask_lhs=(BOOL, (2, 3)),
            dtypes=BF16,
        ),
        mm(
            "crossed-batches",
            (24, 24, 24),
            16,
            ((2, 1), (3,)),
            mask_out=(BOOL, (2, 3)),
            dtypes=BF16,
        ),
        mm("few-rows", (3, 200, 264), 64, mask_rhs=BOOL, mask_out=BOOL, fill=1.0),
        mm("few-columns", (200, 8, 136), 32, mask_lhs=SCALE, dtypes=BF16),
        Case(
            "vector-by-matrix",
            {"a": Operand((70,)), "b": Operand((2, 70, 90)), "mask_out": Operand((2,))},
        ),
        Case("vector-by-vector", {"a": Operand((300,)), "b": Operand((300,))}, dtypes=F32),
    ],
    random_case=random_mm,
    refusals=[
        refuse_mm(TypeError, "b must be an mx.array", A, [[1.0]]),
        refuse_mm(ValueError, "a is a scalar", mx.array(1.0), B),
        refuse_mm(ValueError, r"\(130,70\).*must be 70", A, B.T),
        refuse_mm(
            ValueError, r"b has shape \(3,70,1\).*broadcast with \(2\)", A, mx.zeros((3, 70, 1))
        ),
        refuse_mm(
            ValueError, "int32.*must promote to float32", A.astype(mx.int32), B.astype(mx.int32)
        ),
        refuse_mm(ValueError, "complex64.*must promote", A.astype(mx.complex64), B),
        refuse_mm(ValueError, r"one of \(16, 32, 64, 128\), got 48", block_size=48),
        refuse_mm(TypeError, "block_size must be an int", block_size=64.0),
        refuse_mm(ValueError, r"mask_out has shape \(2,2\).*\(2,3\)", mask_out=mx.ones((2, 2))),
        refuse_mm(ValueError, r"mask_lhs has shape \(3,2\).*\(2,2\)", mask_lhs=mx.ones((3, 2))),
        refuse_mm(ValueError, r"mask_rhs has shape \(5,2,3\).*batch", mask_rhs=mx.ones((5, 2, 3))),
        refuse_mm(ValueError, "mask_out of dtype.*complex64", mask_out=mx.array(1j)),
        refuse_mm(TypeError, "mask_lhs must be an mx.array or a number", mask_lhs=[[True]]),
        refuse_mm(TypeError, "fill must be a real number", fill="0"),
    ],
)


def dense(name, a, b, **options):
    return Case(name, {"a": Operand(a), "b": Operand(b)}, **options)


def random_dense(rng):
    case = random_mm(rng)
    return dense("random", case.operands["a"].shape, case.operands["b"].shape)


refuse_dense = refusals(mk.matmul)

MATMUL_ENTRY = Entry(
    name="matmul",
    op=mk.matmul,
    reference=np.matmul,
    positional=("a", "b"),
    dtypes=FLOATS,
    typical=[dense("batched", (2, 24, 40), (40, 16), resized=[{"a": (1, 3, 40)}])],
    regimes=[dense("vectors", (70,), (70,), dtypes=F32), dense("one-row", (70,), (2, 70, 9))],
    random_case=random_dense,
    seeds=range(2),
    thorough=False,
    refusals=[
        refuse_dense(TypeError, "b must be an mx.array", A, [[1.0]]),
        refuse_dense(ValueError, r"\(130,70\).*must be 70", A, B.T),
    ],
)

GEMV_ENTRY = Entry(
    name="masked_gemv",
    op=mk.masked_gemv,
    reference=reference.masked_gemv,
    positional=("mat", "vec"),
    has_kinks=True,
    dtypes=FLOATS,
    typical=[
        gemv(
            "three-scales",
            (72, 88),
            (16, 4),
            ((), (3,)),
            mask_out=SCALE,
            mask_mat=SCALE,
            mask_vec=(SCALE, (1,)),
            resized=[{"vec": (1, 88)}, {"vec": (10, 88)}],
        ),
        gemv("threshold", (48, 64), 32, ((2,), (2,)), threshold=0.51, mask_mat=BOOL),
    ],
    regimes=[
        gemv("no-rows", (0, 20), 16),
        gemv("no-depth", (20, 0), 16, mask_vec=BOOL, dtypes=F32),
        gemv("one-element", (1, 1), 1, mask_mat=SCALE, dtypes=F32),
        gemv("dense", (200, 1096), 64, dtypes=BF16 + F32 + F64),
        gemv("odd", (77, 333), 64, mask_mat=BOOL),
        gemv("tall", (3000, 24), 128, mask_out=BOOL, dtypes=BF16),
        gemv("wide-splits-k", (6, 70000), 128, mask_vec=BOOL, mask_out=SCALE),
        gemv("short-rows", (5003, 3), 64, dtypes=BF16 + F32 + F64),
        gemv("medium-rows", (70, 41), 64, ((), (3,)), dtypes=F16 + F32),
        gemv("few-rows-split", (3, 20003), 64, dtypes=BF16 + F32),
        gemv("tiny-blocks", (70, 1100), (2, 4), mask_mat=SCALE, mask_vec=BOOL, threshold=0.5),
        gemv("several-slabs", (128, 20000), 64, mask_mat=BOOL, dtypes=BF16),
        gemv("single-rows", (70, 512), (1, 64), mask_out=BOOL, mask_mat=BOOL, dtypes=BF16),
        gemv("single-columns", (128, 264), (64, 1), mask_vec=BOOL, mask_mat=SCALE, dtypes=BF16),
        gemv("single-elements", (40, 72), 1, mask_mat=BOOL, dtypes=F16),
        gemv("eight-vectors", (136, 520), 64, ((), (8,)), mask_mat=BOOL),
        gemv(
            "eleven-vectors-own-masks",
            (72, 136),
            8,
            ((), (11,)),
            mask_out=(BOOL, (11,)),
            mask_vec=(BOOL, (11,)),
            dtypes=BF16,
        ),
        gemv(
            "many-vectors-take-the-gemm", (136, 136), 64, ((), (4, 5)), mask_mat=BOOL, dtypes=BF16
        ),
        gemv(
            "threshold-array",
            (72, 264),
            64,
            ((), (5,)),
            threshold=Operand((5, 1), dtype=mx.float32),
        ),
    ],
    random_case=random_gemv,
    refusals=[
        refuse_gemv(TypeError, "vec must be an mx.array", A, 1.0),
        refuse_gemv(ValueError, r"vec has shape \(100\).*must be 70", A, mx.zeros(100)),
        refuse_gemv(ValueError, r"vec has shape \(3,70\).*batch", A, mx.zeros((3, 70))),
        refuse_gemv(ValueError, "got 256", block_size=256),
        refuse_gemv(ValueError, "got 3", block_size=(4, 3)),
        refuse_gemv(ValueError, r"an int or \(rows, columns\)", block_size=(1, 2, 4)),
        refuse_gemv(ValueError, r"mask_out has shape \(3\).*to \(2\)", mask_out=mx.ones(3)),
        refuse_gemv(
            ValueError,
            r"mask_mat has shape \(2,2\).*\(2,70\)",
            block_size=(64, 1),
            mask_mat=mx.ones((2, 2)),
        ),
        refuse_gemv(ValueError, r"mask_vec has shape \(70\).*to \(2\)", mask_vec=VEC),
        refuse_gemv(ValueError, "threshold must be at least 0, got -1", threshold=-1),
        refuse_gemv(ValueError, "threshold must be at least 0, got nan", threshold=mx.nan),
        refuse_gemv(ValueError, r"threshold has shape \(9\).*to \(70\)", threshold=mx.ones(9)),
    ],
)
