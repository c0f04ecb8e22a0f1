"""The shapes of large models on a GPU, with random weights, beside stock MLX."""

import contextlib
import importlib
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import mlx.core as mx
from mlx.nn.layers.quantized import quantize
from mlx.utils import tree_map_with_path

from mlx_kernels import patch
from mlx_kernels.bench.job import OURS, STOCK
from mlx_kernels.bench.language_model import measure
from mlx_kernels.bench.language_model.measure import Row, Speeds

NEW_TOKENS, LONG_PROMPT = 32, 10000
_SIZES = (
    "num_hidden_layers",
    "hidden_size",
    "intermediate_size",
    "num_attention_heads",
    "num_key_value_heads",
    "head_dim",
    "vocab_size",
)


def _shape(model_type: str, *sizes: int, **others: Any) -> dict[str, Any]:
    usual = {"rms_norm_eps": 1e-5, "rope_theta": 5e5, "tie_word_embeddings": False}
    return {"model_type": model_type, **dict(zip(_SIZES, sizes, strict=True)), **usual, **others}


SHAPES = {
    "Llama 8B": _shape("llama", 32, 4096, 14336, 32, 8, 128, 128256),
    "Llama 70B": _shape("llama", 80, 8192, 28672, 64, 8, 128, 128256),
    "Gemma 3 4B": _shape("gemma3_text", 34, 2560, 10240, 8, 4, 256, 262208, sliding_window=1024),
    "Qwen3 MoE": _shape(
        "qwen3_moe",
        *(24, 2048, 6144, 32, 4, 128, 151936),
        num_experts=128,
        num_experts_per_tok=8,
        moe_intermediate_size=768,
        decoder_sparse_step=1,
        mlp_only_layers=[],
        max_position_embeddings=40960,
        norm_topk_prob=True,
    ),
}


class Run(NamedTuple):
    shape: str
    bits: int | None
    prompt: int
    batch: int = 1
    # Of a rotated cache, which stock MLX does not have.
    cache_bits: int | None = None

    def __str__(self) -> str:
        batch = f"{self.batch} x " * (self.batch > 1)
        form = f"{self.bits} bits" if self.bits else "bfloat16"
        cache = f", {self.cache_bits}-bit cache" * bool(self.cache_bits)
        return f"{self.shape}, {form}, {batch}{self.prompt}{cache}"


RUNS = (
    Run("Llama 8B", None, 2048),
    Run("Llama 8B", 4, 2048),
    Run("Llama 8B", 4, 32768),
    Run("Llama 8B", 4, 32768, cache_bits=4),
    Run("Llama 8B", 4, 256, batch=4),
    Run("Llama 70B", 4, 256),
    Run("Qwen3 MoE", 4, 2048),
    Run("Gemma 3 4B", None, 16384),
)


def rows(only: str) -> Iterator[Row]:
    chosen = (run for run in RUNS if only in str(run))
    for (shape, bits), runs in itertools.groupby(chosen, lambda run: run[:2]):
        model = random_model(SHAPES[shape], bits)
        for run in runs:
            figures = (
                {} if run.cache_bits else {STOCK: _measured(model, run, contextlib.nullcontext())}
            )
            figures = {OURS: _measured(model, run, patch())} | figures
            tables = "Prompt, tokens/s", "Decoding, tokens/s", "Peak above the weights, GB"
            for i, table in enumerate(tables):
                yield Row(table, str(run), {name: three[i] for name, three in figures.items()})
        del model
        mx.clear_cache()


def random_model(config: dict[str, Any], bits: int | None, dtype: mx.Dtype = mx.bfloat16) -> Any:
    """Packed weights are drawn as they are, since the unpacked ones may not fit in memory."""
    module = importlib.import_module(f"mlx_lm.models.{config['model_type']}")
    model = module.Model(module.ModelArgs.from_dict(config))
    if bits:
        quantize(model, 64, bits)

    def drawn(path: str, old: mx.array) -> mx.array:
        spread, steps = config["hidden_size"] ** -0.5, 2 ** (bits or 1) - 1
        if old.dtype == mx.uint32:
            new = mx.random.randint(
                0, 1 << 16, (*old.shape[:-1], 2 * old.shape[-1]), mx.uint16
            ).view(mx.uint32)
        elif path.endswith(("scales", "biases")):
            new = mx.full(
                old.shape, spread * (3 / steps if path.endswith("scales") else -1.5), dtype
            )
        else:
            new = mx.random.normal(old.shape, dtype, float(path.endswith("norm.weight")), spread)
        mx.eval(new := mx.contiguous(new))
        return new

    return model.update(tree_map_with_path(drawn, model.parameters()))


def _measured(model: Any, run: Run, context: Any) -> tuple[float, float, float]:
    from mlx_lm.sample_utils import make_sampler

    from mlx_kernels.lm import make_prompt_cache

    shape = (run.batch, run.prompt) if run.batch > 1 else (run.prompt,)
    prompt = mx.random.randint(0, model.args.vocab_size, shape, key=mx.random.key(0))

    def speeds(new_tokens: int = NEW_TOKENS) -> Speeds:
        options = {"sampler": make_sampler(1.0, top_p=0.9)}
        if run.cache_bits:
            options["prompt_cache"] = make_prompt_cache(model, run.cache_bits)
        return measure.speeds(model, prompt, new_tokens, **options)

    with context:
        # The first run compiles kernels.
        speeds(3)
        mx.synchronize()
        held = mx.get_active_memory()
        mx.reset_peak_memory()
        found = speeds() if run.prompt > LONG_PROMPT else measure.medians(speeds)
    return *found, (mx.get_peak_memory() - held) / 1e9
