"""Attention's entries in the harness."""

import mlx.core as mx
import numpy as np

import mlx_kernels as mk
from mlx_kernels import reference
from tests.harness.arrays import BF16, F32
from tests.harness.entry import Case, Entry, Operand, Refusal
from tests.matmul.entries import F16, blocks, random_extent

DTYPES = {dtype: dtype for dtype in (mx.float16, mx.bfloat16, mx.float32)}


def adapted(op, which):
    """The harness has one array for each name, gives a reference floats, and takes one result."""

    def call(q, k, v, *, seen=None, added=None, query_ids=None, key_ids=None, **options):
        if seen is not None or added is not None:
            options["mask"] = (
                added if seen is None else seen if isinstance(seen, mx.array) else seen != 0
            )
        if query_ids is not None:
            options["segment_ids"] = query_ids, key_ids
        if op is reference.scaled_dot_product_attention:
            return op(q, k, v, **options)[which]
        return op(q, k, v, **options, return_lse=True)[1] if which else op(q, k, v, **options)

    return call


def patchy(shape):
    """Bools with stretches that are all true, all false and mixed, of about two cells each."""

    def draw(rng, shape):
        kinds = rng.integers(3, size=(*shape[:-2], *(blocks(side, 128) for side in shape[-2:])))
        for axis in (-2, -1)[-len(shape) :]:
            kinds = kinds.take(np.arange(shape[axis]) // 128, axis)
        return (kinds == 2) | ((kinds == 1) | (kinds.size < 1e4)) & (rng.random(shape) < 0.6)

    return Operand(shape, dtype=mx.bool_, integers=draw)


def documents(shape, length):
    def draw(rng, shape):
        return np.cumsum(rng.random(shape) < 1 / length, -1) - 1

    return Operand(shape, dtype=mx.int32, integers=draw)


def case(name, heads, lengths, sizes=(32, 32), batch=1, dtypes=(), resized=(), **options):
    """An option for an array is its shape, or True for the whole one."""
    (queries, keys), (query_heads, key_heads) = lengths, heads
    whole = (batch, query_heads, queries, keys)
    operands = {
        "q": Operand((batch, query_heads, queries, sizes[0])),
        "k": Operand((batch, key_heads, keys, sizes[0])),
        "v": Operand((batch, key_heads, keys, sizes[1])),
    }
    if shape := options.pop("seen", None):
        operands["seen"] = patchy(whole if shape is True else shape)
    if shape := options.pop("added", None):
        operands["added"] = Operand(whole if shape is True else shape)
    if block := options.get("block_size"):
        grid = (*options.pop("grids", ()), blocks(queries, block), blocks(keys, block))
        operands["block_mask"] = Operand(grid, dtype=mx.bool_, density=0.6)
    if length := options.pop("documents", None):
        operands["query_ids"] = documents((batch, queries), length)
        operands["key_ids"] = documents((batch, keys), length)
    if (listed := options.pop("listed", None)) is not None:
        operands["indices"] = Operand(
            (batch, queries, listed),
            dtype=mx.int32,
            integers=lambda rng, shape: rng.integers(-1 - keys // 8, keys + 2, shape),
        )
    if options.pop("sinks", None):
        operands["sinks"] = Operand((query_heads,))
    if options.pop("causal", None):
        options["mask"] = "causal"
    return Case(name, operands, {"scale": sizes[0] ** -0.5} | options, dtypes, resized)


def random_case(rng, unit=8):
    def sometimes(every=4):
        return rng.integers(every) == 0

    key_heads, batch = (int(rng.integers(1, 3)) for _ in range(2))
    heads = key_heads * int(rng.choice([1, 1, 2, 3, 8])), key_heads
    lengths = random_extent(rng, 4 if sometimes(3) else 200), random_extent(rng, 300)
    size, other_size = (unit * min(random_extent(rng, 20), 256 // unit) for _ in range(2))
    whole = (batch, heads[0], *lengths)
    shape = tuple(1 if sometimes(3) else side for side in whole)[rng.integers(3) :]
    options = [{}, {"causal": True}, {"seen": shape}, {"added": shape}][rng.integers(4)]
    choices = {
        "window_size": random_extent(rng, 200),
        "block_size": 16 << int(rng.integers(4)),
        "documents": random_extent(rng, 200),
        "listed": random_extent(rng, 100),
        "sinks": True,
        "softcap": 3.0,
        "scale": -(size**-0.5),
    }
    options |= {name: value for name, value in choices.items() if sometimes()}
    sizes = size, other_size if sometimes() else size
    return case("random", heads, lengths, sizes, batch, **options)


Q, K = mx.zeros((2, 4, 100, 16)), mx.zeros((2, 2, 130, 16))


def refuse(error, message, q=Q, k=K, v=K, **options):
    options = {"scale": 1} | options
    return Refusal(lambda: mk.fast.scaled_dot_product_attention(q, k, v, **options), error, message)


def resized(queries, keys, batch=1):
    return {"q": (batch, 4, queries, 16), "k": (batch, 2, keys, 16), "v": (batch, 2, keys, 24)}


ALL_RESTRICTIONS = {
    "window_size": 9,
    "block_size": 16,
    "documents": 12,
    "sinks": True,
    "softcap": 2.0,
}
ATTENTION = Entry(
    name="scaled_dot_product_attention",
    op=adapted(mk.fast.scaled_dot_product_attention, 0),
    reference=adapted(reference.scaled_dot_product_attention, 0),
    positional=("q", "k", "v"),
    dtypes=DTYPES,
    cancels_slopes=True,
    typical=[
        case(
            "causal",
            (4, 2),
            (12, 20),
            (16, 24),
            causal=True,
            resized=[resized(1, 21), resized(9, 9, 2)],
        ),
        case("everything", (2, 1), (18, 20), (8, 8), 2, added=(18, 20), **ALL_RESTRICTIONS),
        case(
            "listed-alone",
            (4, 2),
            (3, 20),
            (16, 24),
            listed=5,
            resized=[resized(1, 21) | {"indices": (1, 1, 7)}],
        ),
        case(
            "listed-with-everything",
            (2, 1),
            (3, 20),
            (8, 8),
            2,
            listed=9,
            added=(3, 20),
            **ALL_RESTRICTIONS,
        ),
    ],
    regimes=[
        case("no-queries", (2, 1), (0, 20), dtypes=F32, seen=True),
        case("no-keys", (2, 1), (20, 0), dtypes=F32, seen=True),
        case("no-keys-for-one-query", (2, 1), (1, 0), dtypes=F32, sinks=True),
        case("no-batch", (2, 1), (5, 5), batch=0, dtypes=F32),
        case("one-key", (1, 1), (1, 1), (8, 8), dtypes=F32),
        case("more-queries-than-keys", (2, 2), (150, 70), causal=True),
        *(
            case(f"heads-of-{d}", (2, 1), (140, 200), (d, d), causal=True)
            for d in (64, 80, 128, 256)
        ),
        case("narrower-values", (1, 1), (130, 130), (192, 128), dtypes=BF16 + F16),
        case("window", (2, 2), (300, 300), (64, 64), causal=True, window_size=70),
        case("window-on-both-sides", (1, 1), (200, 260), window_size=40, dtypes=BF16),
        case("bool-mask-passes", (2, 1), (300, 384), (64, 64), seen=(300, 384)),
        case("odd-bool-mask-for-each-head", (2, 1), (130, 259), batch=2, seen=True, dtypes=BF16),
        case("padding", (2, 2), (140, 300), batch=2, seen=(2, 1, 1, 300), dtypes=BF16),
        case("bias", (2, 1), (70, 130), added=(2, 70, 130)),
        *(
            case(f"blocks-of-{b}", (2, 1), (200, 270), block_size=b, dtypes=BF16)
            for b in (16, 32, 64, 128)
        ),
        case("blocks-for-each-head", (4, 2), (2, 300), block_size=64, grids=(4,), dtypes=F32),
        case("documents", (1, 1), (400, 400), batch=2, causal=True, documents=130),
        case("long-walk", (1, 1), (70, 4500), (8, 8), block_size=64, dtypes=BF16),
        case("capped", (2, 1), (100, 100), (64, 64), softcap=30.0, sinks=True, causal=True),
        *(case(f"decoding-{g}", (2 * g, 2), (1, 100), (64, 64), batch=2) for g in (1, 2, 3, 8)),
        case("decoding-splits", (8, 2), (1, 2500), (128, 128), sinks=True),
        case(
            "decoding-a-window-splits", (4, 1), (3, 5000), (40, 40), causal=True, window_size=2100
        ),
        case(
            "decoding-a-mask-splits", (4, 1), (1, 2200), batch=2, seen=(2, 1, 1, 2200), dtypes=BF16
        ),
        case("speculating", (16, 2), (5, 300), (64, 64), causal=True, dtypes=BF16),
        case("listed-without-keys", (2, 1), (3, 0), listed=5, seen=True, dtypes=F32),
        case("listed-latent", (70, 1), (2, 300), (576, 512), listed=70, dtypes=BF16),
        case("listed-prompt", (40, 2), (70, 90), (64, 64), listed=33, causal=True),
        case("listed-for-64-heads", (64, 1), (3, 200), (128, 128), listed=130, dtypes=BF16),
        case("listed-mask-for-each-head", (4, 2), (3, 90), listed=40, seen=True, dtypes=F32),
        case("listed-splits", (8, 2), (1, 3000), (128, 128), listed=2100, dtypes=BF16),
        case("latent", (16, 1), (1, 200), (576, 512)),
        case("latent-prompt", (1, 1), (70, 70), (576, 512), causal=True, dtypes=BF16),
    ],
    random_case=random_case,
    refusals=[
        refuse(TypeError, "k must be an mx.array, got list", k=[]),
        refuse(TypeError, "scale must be a real number", scale=None),
        refuse(TypeError, "window_size must be an int", window_size=2.0),
        refuse(TypeError, "return_lse must be a bool", return_lse=1),
        refuse(TypeError, "segment_ids must be an mx.array or a pair", segment_ids=[1, 2, 3]),
        refuse(ValueError, "must promote to float32", q=Q * 1j),
        refuse(ValueError, "scale must be a finite", scale=float("inf")),
        refuse(ValueError, "softcap must be positive", softcap=0),
        refuse(ValueError, "window_size must be positive, or -1", window_size=0),
        refuse(ValueError, "mask must be 'causal'", mask="sliding"),
        refuse(ValueError, "mask must have one of the dtypes bool", mask=mx.zeros(130, mx.int32)),
        refuse(ValueError, "block_size must be one of", block_size=48),
        refuse(ValueError, r"each have the axes \(batch, heads", q=Q[0]),
        refuse(ValueError, "The 3 heads of q must be a multiple of the 2", q=Q[:, :3]),
        refuse(ValueError, r"k has shape .* must have shape \(2,2,130,8\)", q=Q[..., :8]),
        refuse(ValueError, r"v has shape .* must have shape \(2,2,130,16\)", v=K[:, :, 1:]),
        refuse(ValueError, "must be a multiple of 8 up to 576, got 12", v=K[..., :12]),
        refuse(
            ValueError,
            r"mask has shape \(100\), but must broadcast to \(2,4,100,130\)",
            mask=mx.zeros(100),
        ),
        refuse(
            ValueError,
            r"block_mask .* broadcast to \(2,4,2,3\)",
            block_mask=mx.ones((2, 2), mx.bool_),
        ),
        refuse(
            ValueError,
            r"for the keys .* must have shape \(2,130\)",
            segment_ids=mx.zeros((2, 100), mx.int32),
        ),
        refuse(ValueError, r"must have shape \(2,100,K\)", indices=mx.zeros((2, 5), mx.int32)),
        refuse(ValueError, "indices must have one of the dtypes", indices=mx.zeros((2, 100, 5))),
        refuse(ValueError, r"sinks has shape \(2\), but must have shape \(4\)", sinks=mx.zeros(2)),
    ],
)

ENTRIES = [ATTENTION]
