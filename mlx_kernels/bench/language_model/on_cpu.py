"""Trained models on a CPU, beside PyTorch and llama.cpp."""

import copy
import importlib.util
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import mlx.core as mx
from mlx.nn.layers.quantized import quantize

from mlx_kernels import patch
from mlx_kernels.bench.job import OURS, STOCK
from mlx_kernels.bench.language_model import measure, peers
from mlx_kernels.bench.language_model.measure import Row

MODELS = (measure.DEFAULT_MODEL, "HuggingFaceTB/SmolLM2-360M-Instruct")
PROMPT, LONG_PROMPT, NEW_TOKENS, TRAINED_TOKENS = 1024, 7168, 32, 256
# Stock MLX takes minutes for a long text.
SCORED_TOKENS = 128
CACHE_BITS: tuple[int | tuple[int, int], ...] = (3, 4, (5, 3), (5, 4), 5, 8)
CACHE_ROUNDS = 7
# A processor with no bfloat16 instructions is faster in float32.
TORCH_DTYPES = ("bfloat16", "float32")


def rows(names: Sequence[str], llama_cpp: Path | None) -> Iterator[Row]:
    for name in names:
        for form, kind in (("bfloat16", "BF16"), ("4 bits", "Q4_0")):
            yield from _rows_of(name, form, kind, llama_cpp)


def _rows_of(name: str, form: str, kind: str, llama_cpp: Path | None) -> Iterator[Row]:
    from mlx_lm import load

    model_name = Path(name).name.removesuffix("-Instruct")
    label = f"{model_name}, {form}"
    model, tokenizer, *_ = load(name)
    text = mx.array(tokenizer.encode(measure.TEXT))
    prompt = mx.tile(text, PROMPT // text.size + 1)[:PROMPT]
    generating: dict[str, Any] = {OURS: None}
    training = {OURS: 0.0}
    if llama_cpp:
        generating["llama.cpp"] = peers.llama_cpp_speeds(llama_cpp, model, kind, PROMPT, NEW_TOKENS)
    if form == "4 bits":
        quantize(model)
    elif all(map(importlib.util.find_spec, ("torch", "peft"))):
        for dtype in TORCH_DTYPES:
            theirs = peers.torch_model(name, dtype)
            generating[f"PyTorch {dtype}"] = peers.torch_speeds(theirs, prompt, NEW_TOKENS)
            training[f"PyTorch {dtype}"] = peers.torch_training_speed(
                theirs, prompt[:TRAINED_TOKENS]
            )
    mx.eval(model.parameters())

    exact = copy.deepcopy(model)
    exact.set_dtype(mx.float32)
    stock = {
        who: measure.perplexity(one, text[:SCORED_TOKENS])
        for who, one in ((STOCK, model), (f"{STOCK}, float32", exact))
    }
    with patch():
        quality = {OURS: measure.perplexity(model, text[:SCORED_TOKENS]), **stock}
        caches: list[Row] = []
        if form == "bfloat16":
            caches += _cache_rows(model, model_name, tokenizer)
            caches.append(_cache_speeds(model, model_name, tokenizer))
        generating[OURS] = measure.medians(lambda: measure.speeds(model, prompt, NEW_TOKENS))
        step = measure.lora_step(model, prompt[:TRAINED_TOKENS])
        training[OURS] = measure.training_speed(step, TRAINED_TOKENS)
    yield Row(f"Prompt of {PROMPT}, tokens/s", label, {k: v.prompt for k, v in generating.items()})
    yield Row("Decoding after it, tokens/s", label, {k: v.decoding for k, v in generating.items()})
    yield Row(f"LoRA step on {TRAINED_TOKENS}, tokens/s", label, training)
    yield Row("Perplexity", label, quality)
    yield from caches


def _cache_rows(model: Any, model_name: str, tokenizer: Any) -> Iterator[Row]:
    from mlx_lm.models.cache import QuantizedKVCache

    from mlx_kernels.lm import make_prompt_cache

    text = measure.long_text(tokenizer, PROMPT)
    plain = measure.perplexity(model, text)
    for bits in CACHE_BITS:
        # Token by token, since attention reads the tokens of its own call without rounding.
        figures = {OURS: measure.perplexity(model, text, True, make_prompt_cache(model, bits))}
        if isinstance(bits, int):
            unrotated = [QuantizedKVCache(64, bits) for _ in model.layers]
            figures["mlx-lm's"] = measure.perplexity(model, text, cache=unrotated)
        name = f"{model_name}, bits={bits}"
        yield Row("Perplexity with a quantized cache", name, figures | {"bfloat16": plain})


def _cache_speeds(model: Any, name: str, tokenizer: Any) -> Row:
    from mlx_lm.models.cache import KVCache, QuantizedKVCache

    from mlx_kernels.lm import make_prompt_cache

    prompt = mx.tile(measure.long_text(tokenizer, PROMPT), LONG_PROMPT // PROMPT)
    caches = {
        OURS: make_prompt_cache(model, 4),
        "mlx-lm's": [QuantizedKVCache(64, 4) for _ in model.layers],
        "bfloat16": [KVCache() for _ in model.layers],
    }
    for cache in caches.values():
        measure.speeds(model, prompt, 1, prompt_cache=cache)
    # The caches take turns, since their gaps are smaller than a shared host's drift.
    turns: dict[str, list[float]] = {who: [] for who in caches}
    for who in [*caches] * CACHE_ROUNDS:
        found = measure.speeds(model, prompt[:1], NEW_TOKENS, prompt_cache=caches[who])
        turns[who].append(found.decoding)
    figures = {who: statistics.median(speeds) for who, speeds in turns.items()}
    return Row(f"4-bit cache of {LONG_PROMPT}, decoded tokens/s", name, figures)
