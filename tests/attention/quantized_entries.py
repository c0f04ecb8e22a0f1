"""The entry of attention over packed keys and values."""

import dataclasses

import mlx.core as mx

import mlx_kernels as mk
from mlx_kernels import reference
from tests.attention import entries as plain
from tests.harness.arrays import BF16, F32
from tests.harness.entry import Entry, Operand, Refusal
from tests.matmul.entries import F16

OP = mk.fast.quantized_scaled_dot_product_attention


def with_triples(attend):
    def call(q, k, v, *, k_scales, k_biases, v_scales, v_biases, **options):
        return attend(q, (k, k_scales, k_biases), (v, v_scales, v_biases), **options)

    return call


def unpacking(q, k, v, *, bits, group_size, **options):
    k, v = (reference.dequantize(*a, group_size, b) for a, b in zip((k, v), bits, strict=True))
    return plain.ATTENTION.reference(q, k, v, **options)


def packed_shapes(shapes, bits, group):
    for name, width in zip("kv", bits, strict=True):
        *rows, size = shapes[name]
        yield name, (*rows, size * width // 32)
        yield from ((f"{name}_{part}", (*rows, size // group)) for part in ("scales", "biases"))


def packed(case, bits=(4, 4), group=32):
    def operand(name, shape):
        if name in "kv":
            words = lambda rng, shape: rng.integers(1 << 32, size=shape)  # noqa: E731
            return Operand(shape, dtype=mx.uint32, integers=words)
        step = 2.0 ** -bits[name[0] == "v"] if "scales" in name else 0.5
        return Operand(shape, spread=lambda x: step * x)

    shapes = packed_shapes({name: o.shape for name, o in case.operands.items()}, bits, group)
    return dataclasses.replace(
        case,
        operands=case.operands | {name: operand(name, shape) for name, shape in shapes},
        options=case.options | {"bits": bits, "group_size": group},
        resized=[other | dict(packed_shapes(other, bits, group)) for other in case.resized],
    )


def case(*arguments, bits=(4, 4), group=32, **options):
    return packed(plain.case(*arguments, **options), bits, group)


def random_case(rng):
    group = 32 << int(rng.integers(3))
    bits = tuple(int(width) for width in rng.choice([1, 2, 3, 4, 5, 6, 8], 2))
    return packed(plain.random_case(rng, group), bits, group)


Q, CACHE = mx.zeros((1, 2, 3, 64)), mx.quantize(mx.zeros((1, 1, 5, 64)), bits=8)


def refuse(error, message, q=Q, k=CACHE, v=CACHE, **options):
    return Refusal(lambda: OP(q, k, v, scale=1, **options), error, message)


LONGER = {"q": (1, 2, 1, 32), "k": (1, 1, 12, 32), "v": (1, 1, 12, 64)}
ENTRY = Entry(
    name=OP.__name__,
    op=with_triples(plain.adapted(OP, 0)),
    reference=with_triples(unpacking),
    positional=("q", "k", "v"),
    dtypes=plain.DTYPES,
    cancels_slopes=True,
    typical=[
        case("causal", (2, 1), (9, 12), (32, 64), bits=(5, 4), causal=True, resized=[LONGER]),
    ],
    regimes=[
        case("no-keys", (2, 1), (1, 0), dtypes=F32),
        case("everything", (2, 1), (18, 20), batch=2, listed=7, **plain.ALL_RESTRICTIONS),
        *(
            case(
                f"decoding-{b}-bits", (8, 2), (1, 100), (64, 64), bits=(b, b), group=64, dtypes=BF16
            )
            for b in (2, 3, 4, 5, 6, 8)
        ),
        case("decoding-splits", (8, 2), (1, 2500), (128, 128), group=64, sinks=True),
        case(
            "decoding-masked",
            (2, 1),
            (4, 90),
            (32, 64),
            batch=2,
            dtypes=F16,
            **plain.ALL_RESTRICTIONS,
        ),
        case("decoding-listed", (7, 1), (3, 90), (128, 256), bits=(5, 8), listed=40, dtypes=BF16),
        case("prompt", (2, 1), (140, 200), (128, 128), group=128, causal=True),
        case("odd-runs", (2, 2), (70, 100), (96, 160), bits=(3, 8), seen=True, dtypes=F16),
        case("wide", (2, 1), (70, 100), (256, 256), bits=(8, 6), group=64, window_size=40),
        case("decoding-empty-list", (4, 1), (1, 90), (64, 64), listed=0, dtypes=BF16),
        case("listed-latent", (16, 1), (2, 200), (576, 512), group=64, listed=70, dtypes=BF16),
    ],
    random_case=random_case,
    seeds=range(12),
    # Keys and values are rounded too, as mx.dequantize rounds them.
    slack=2,
    refusals=[
        refuse(TypeError, "k must be the three arrays", k=Q),
        refuse(TypeError, "v's biases must be an mx.array", v=(*CACHE[:2], None)),
        refuse(ValueError, "k's words must have one of the dtypes uint32", k=(Q, *CACHE[1:])),
        refuse(ValueError, "bits must be one of", bits=7),
        refuse(ValueError, "bits must be an int or a pair", bits=(8, 8, 8)),
        refuse(ValueError, "v has words .* do not fit bits=4 and group_size=64", bits=(8, 4)),
        refuse(ValueError, "k has words .* do not fit bits=8 and group_size=32", group_size=32),
        refuse(ValueError, r"biases of shape \(1,1,4,1\)", k=(*CACHE[:2], CACHE[2][:, :, 1:])),
        refuse(ValueError, r"must have shape \(1,1,5,32\)", q=Q[..., :32]),
    ],
)
