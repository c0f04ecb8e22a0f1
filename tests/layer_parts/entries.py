"""The entries of the norms, rotary embedding and the gated activation in the harness."""

import functools

import mlx.core as mx

import mlx_kernels as mk
from mlx_kernels import reference
from tests.harness.arrays import BF16, F32
from tests.harness.entry import Case, Entry, Operand, Refusal
from tests.matmul.entries import random_extent

FLOATS = {dtype: dtype for dtype in (mx.float16, mx.bfloat16, mx.float32)}
REALS = FLOATS | {mx.float64: mx.float64}
X = mx.zeros((2, 3, 8))


def refusals(op, usual, *faults):
    return [
        Refusal(functools.partial(op, **usual | changes), error, message)
        for error, message, changes in faults
    ]


def norm_entry(name, *parameters):
    def case(label, *shape, given=parameters, dtypes=(), resized=()):
        operands = {"x": Operand(shape)} | {one: Operand(shape[-1:]) for one in given}
        absent = {one: None for one in parameters if one not in given}
        return Case(label, operands, {"eps": 0.01} | absent, dtypes, [{"x": s} for s in resized])

    def random_case(rng):
        rows = [random_extent(rng, 20) for _ in range(rng.integers(3))]
        given = [one for one in parameters if rng.integers(4)]
        return case("random", *rows, 2 + random_extent(rng, 3000), given=given)

    return Entry(
        name=name,
        op=getattr(mk.fast, name),
        reference=getattr(reference, name),
        dtypes=REALS,
        typical=[case("rows", 2, 5, 40, resized=[(1, 1, 40), (3, 7, 40)])],
        regimes=[
            case("no-rows", 0, 8, dtypes=F32),
            case("no-features", 3, 0, dtypes=F32),
            case("one-feature", 40, 1, dtypes=F32),
            case("no-parameters", 9, 33, given=(), dtypes=F32),
            case("tiny-rows", 300, 5),
            case("heads", 70, 128),
            case("odd", 19, 1031),
            case("wide", 5, 4096),
            case("stashed", 2, 20000, dtypes=BF16),
            case("split", 1, 300000),
        ],
        random_case=random_case,
        refusals=refusals(
            getattr(mk.fast, name),
            {"x": X, "eps": 1e-5} | dict.fromkeys(parameters),
            (TypeError, "x must be an mx.array, got list", {"x": []}),
            (TypeError, "weight must be an mx.array, got int", {"weight": 1}),
            (TypeError, "eps must be a real number", {"eps": None}),
            (ValueError, "eps must be a finite", {"eps": float("nan")}),
            (ValueError, "x must have at least one axis", {"x": X[0, 0, 0]}),
            (ValueError, "must promote to a real floating dtype", {"x": X * 1j}),
            (
                ValueError,
                r"has shape \(3\), but must have shape \(8\)",
                {parameters[-1]: mx.ones(3)},
            ),
        ),
    )


def rope_case(name, *shape, dims=None, offsets=None, dtypes=(), resized=(), **options):
    operands = {"a": Operand(shape)}
    options = {"dims": dims or shape[-1], "traditional": False, "base": 1e4, "scale": 1.0} | options
    if offsets is not None:
        operands["offset"] = Operand(
            offsets, dtype=mx.int32, integers=lambda r, s: r.integers(-9, 999, s)
        )
    else:
        options.setdefault("offset", 3)
    if options["base"] is None:
        options["freqs"] = 1.7 ** mx.arange(options["dims"] // 2)
    return Case(name, operands, options, dtypes, [{"a": s} for s in resized])


def random_rope(rng):
    shape = [random_extent(rng, 9) for _ in range(rng.integers(2, 5))]
    dims = 2 * random_extent(rng, 70)
    return rope_case(
        "random",
        *shape,
        dims + int(rng.integers(2) * rng.integers(20)),
        dims=dims,
        offsets=[None, (), (shape[0],)][rng.integers(3)],
        traditional=bool(rng.integers(2)),
        base=[None, 500.0][rng.integers(2)],
        scale=rng.uniform(-2, 2),
    )


ROPE = Entry(
    name="rope",
    op=mk.fast.rope,
    reference=reference.rope,
    dtypes=FLOATS,
    typical=[rope_case("batch", 2, 3, 5, 16, offsets=(2,), resized=[(2, 1, 1, 16), (2, 6, 9, 20)])],
    regimes=[
        rope_case("no-positions", 1, 2, 0, 8, dtypes=F32),
        rope_case("one-token", 1, 9, 1, 64),
        rope_case("no-heads", 3, 7, 32, offsets=(3,), traditional=True),
        rope_case("partial", 1, 5, 6, 80, dims=32),
        rope_case("ragged", 2, 2, 6, 23, dims=18),
        rope_case("ragged-traditional", 2, 2, 6, 23, dims=18, traditional=True),
        rope_case("far", 1, 2, 9, 128, offset=16_000_000, base=5e5, dtypes=F32),
        rope_case(
            "far-with-freqs", 1, 2, 9, 64, offset=1_000_000, base=None, scale=0.3, dtypes=F32
        ),
    ],
    random_case=random_rope,
    refusals=refusals(
        mk.fast.rope,
        {"a": X, "dims": 8, "traditional": False, "base": 1e4, "scale": 1, "offset": 0},
        (TypeError, "dims must be an int, got list", {"dims": []}),
        (TypeError, "offset must be an int, got float", {"offset": 1.0}),
        (ValueError, "a must have one of the dtypes", {"a": X.astype(mx.int32)}),
        (ValueError, "a must have the axes", {"a": X[0]}),
        (ValueError, "dims must be even", {"dims": 3}),
        (ValueError, "dims must be at most the 8 features", {"dims": 2**30}),
        (ValueError, "Exactly one of base and freqs", {"base": None}),
        (ValueError, "base must be positive", {"base": 0}),
        (ValueError, "offset must fit in 32 bits", {"offset": 2**31}),
        (ValueError, r"offset has shape \(3\), but .* \(2\)", {"offset": mx.arange(3)}),
        (ValueError, r"freqs has shape \(8\), but .* \(4\)", {"base": None, "freqs": mx.ones(8)}),
    ),
)


def gate_case(name, shape, other=None, resized=()):
    operands = {"gate": Operand(shape, spread=lambda x: 3 * x), "x": Operand(other or shape)}
    return Case(name, operands, resized=resized)


SWIGLU = Entry(
    name="swiglu",
    op=mk.swiglu,
    reference=reference.swiglu,
    dtypes=REALS,
    typical=[gate_case("rows", (6, 40), resized=[{"gate": (1, 40), "x": (3, 40)}])],
    regimes=[
        gate_case("empty", (0, 3)),
        gate_case("long", (7, 1501)),
        gate_case("outer", (9, 1), (50,)),
    ],
    random_case=lambda rng: gate_case("random", (random_extent(rng, 30), random_extent(rng, 900))),
    refusals=refusals(
        mk.swiglu,
        {"gate": X, "x": X},
        (TypeError, "x must be an mx.array, got float", {"x": 1.0}),
        (ValueError, "gate must have one of the dtypes", {"gate": X.astype(mx.int32)}),
        (ValueError, "must broadcast, got shapes", {"x": X.T}),
    ),
    seeds=range(6),
)

ENTRIES = [
    norm_entry("rms_norm", "weight"),
    norm_entry("layer_norm", "weight", "bias"),
    ROPE,
    SWIGLU,
]
