"""mlx-lm's models give the same logits and LoRA gradients under a patch as without one."""

import contextlib
import importlib

import mlx.core as mx
import mlx.nn as nn
import numpy as np
import pytest
from mlx.utils import tree_flatten, tree_map

import mlx_kernels as mk
from mlx_kernels.bench.language_model import on_gpu, speeds
from mlx_kernels.reference import relative_error, to_numpy
from tests.harness.routing import every_class_goes_to, graph_of

cache = pytest.importorskip("mlx_lm.models.cache")
tuner = pytest.importorskip("mlx_lm.tuner.utils")

SMALL = {
    "num_hidden_layers": 2,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "vocab_size": 96,
}
WINDOW = {"sliding_window": 8}
EXPERTS = {"num_experts": 4, "num_local_experts": 4, "num_experts_per_tok": 2}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 16}
CONFIGS = {
    "llama": on_gpu.SHAPES["Llama 8B"] | SMALL,
    "qwen": on_gpu.SHAPES["Llama 8B"] | SMALL | {"model_type": "qwen2"},
    "gemma": on_gpu.SHAPES["Gemma 3 4B"] | SMALL | WINDOW | {"sliding_window_pattern": 2},
    "gpt-oss": {"model_type": "gpt_oss", "rope_scaling": YARN} | SMALL | WINDOW | EXPERTS,
    "experts": on_gpu.SHAPES["Qwen3 MoE"] | SMALL | EXPERTS | {"moe_intermediate_size": 64},
}
TOKENS = mx.array(np.random.default_rng(0).integers(96, size=(2, 44)))
PADDING = [0, 5]


@pytest.fixture(params=[None, 4], ids=["dense", "quantized"])
def model(request, name):
    mx.random.seed(0)
    return on_gpu.random_model(CONFIGS[name], request.param, mx.float32)


each_model = pytest.mark.parametrize("name", CONFIGS)


@contextlib.contextmanager
def patched():
    with every_class_goes_to("ours"), mk.patch():
        yield


def assert_same_when_patched(compute):
    # On CUDA, stock MLX cannot multiply some of these small packed weights.
    with mx.stream(mx.cpu):
        expected = to_numpy(compute())
    with patched():
        got = compute()
    ops = graph_of(got)
    assert all(f"Mk{op}" in ops for op in ("Attention", "Reduce", "Rope", "Elementwise"))
    assert relative_error(to_numpy(got), expected) < 2e-5


@each_model
def test_logits_of_a_padded_batch_with_rotating_caches(model):
    def logits():
        caches = [one.merge([one] * 2) for one in cache.make_prompt_cache(model)]
        for one in caches:
            one.prepare(left_padding=PADDING)
        pieces = [model(piece, cache=caches) for piece in mx.split(TOKENS, [36, 41, 42, 43], 1)]
        return mx.concatenate(pieces, 1)[:, max(PADDING) :]

    assert_same_when_patched(logits)


@each_model
def test_lora_gradients(model):
    model.freeze()
    tuner.linear_to_lora_layers(model, 2, {"rank": 2, "scale": 1.0, "dropout": 0.0})
    model.update(tree_map(lambda a: mx.random.normal(a.shape) / 8, model.trainable_parameters()))

    def loss():
        return nn.losses.cross_entropy(model(TOKENS[:, :-1]), TOKENS[:, 1:], reduction="mean")

    def gradients():
        return mx.concatenate(
            [g.flatten() for _, g in tree_flatten(nn.value_and_grad(model, loss)()[1])]
        )

    assert_same_when_patched(gradients)


def test_modules_have_the_replacement_only_while_patched():
    activations = importlib.import_module("mlx_lm.models.activations")
    early, original = importlib.import_module("mlx_lm.models.llama"), activations.swiglu
    with mk.patch():
        late = importlib.import_module("mlx_lm.models.olmo2")
        assert early.swiglu is late.swiglu is activations.swiglu is not original
    assert early.swiglu is late.swiglu is activations.swiglu is original


@pytest.mark.parametrize("name", ["swiglu", "precise_swiglu", "swiglu_oai", "silu", "gelu_approx"])
def test_activation_and_its_two_derivatives(name):
    owner = nn if hasattr(nn, name) else importlib.import_module("mlx_lm.models.activations")
    count = 1 if owner is nn else 3 if name == "precise_swiglu" else 2
    x = mx.linspace(-9.1, 9.3, 200)

    def value(x):
        return getattr(owner, name)(*[x, x[::-1] * 1.1, x][:count])

    def slopes(x):
        return mx.grad(lambda x: value(x).sum())(x)

    def all_three():
        return [value(x), slopes(x), mx.jvp(slopes, [x], [mx.ones_like(x)])[1][0]]

    with patched():
        ours = all_three()
    assert "MkElementwise" in graph_of(ours[0])
    for got, expected in zip(ours, all_three(), strict=True):
        assert relative_error(to_numpy(got), to_numpy(expected)) < 1e-5


@pytest.mark.parametrize("prompt", [TOKENS, TOKENS[0]], ids=["batch", "single"])
def test_benchmark_times_generation(prompt):
    with patched():
        assert min(speeds(on_gpu.random_model(CONFIGS["llama"], 4), prompt, 3)) > 0
