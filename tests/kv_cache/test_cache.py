"""The rotated cache, inside mlx-lm's own tools."""

import importlib
import subprocess
import sys

import mlx.core as mx
import numpy as np
import pytest
import scipy.linalg

import mlx_kernels as mk
from mlx_kernels import reference
from mlx_kernels.bench.language_model.on_gpu import random_model
from mlx_kernels.reference import relative_error, to_numpy
from tests.harness.arrays import normal
from tests.harness.routing import graph_of
from tests.patch.test_models import CONFIGS, SMALL, TOKENS

lm = pytest.importorskip("mlx_kernels.lm")
base, caches, generate = (
    importlib.import_module(f"mlx_lm.{name}")
    for name in ("models.base", "models.cache", "generate")
)

SHARING = {
    "model_type": "gemma3n",
    "text_config": SMALL
    | {
        "model_type": "gemma3n_text",
        "head_dim": 64,
        "num_hidden_layers": 4,
        "num_kv_shared_layers": 2,
        "layer_types": ["sliding_attention", "full_attention"] * 2,
        "sliding_window": 8,
        "rms_norm_eps": 1e-6,
        "vocab_size_per_layer_input": 96,
        "hidden_size_per_layer_input": 16,
        "max_position_embeddings": 128,
        "rope_local_base_freq": 1e4,
        "rope_theta": 1e6,
        "final_logit_softcapping": 30.0,
        "activation_sparsity_pattern": [0.0] * 4,
        "altup_num_inputs": 2,
        "altup_coef_clip": 120.0,
        "altup_correct_scale": True,
        "altup_active_idx": 0,
        "laurel_rank": 8,
    },
}
MODELS = CONFIGS | {"sharing": SMALL | SHARING}

# Gemma has sliding windows, and gpt-oss has those and sinks. In Gemma 3n, layers share caches.
each_model = pytest.mark.parametrize("name", ["llama", "gemma", "gpt-oss", "sharing"])


def model_of(name, **changes):
    mx.random.seed(0)
    # With every expert, a small error cannot change a choice among them.
    changes = {"head_dim": 64, "num_experts_per_tok": 4} | changes
    return random_model(MODELS[name] | changes, None, mx.float32)


def logits(model, cache, cuts=(20, 40, 41, 42, 43), tokens=TOKENS[:1]):
    return mx.concatenate([model(piece, cache=cache) for piece in mx.split(tokens, cuts, 1)], 1)


def generated(model, prompt, **options):
    return [
        int(token) for token, _ in generate.generate_step(prompt, model, max_tokens=12, **options)
    ]


@each_model
def test_logits_approach_the_plain_cache_with_more_bits(name):
    model = model_of(name)
    plain = to_numpy(logits(model, caches.make_prompt_cache(model)))
    coarse, fine = (
        relative_error(to_numpy(logits(model, lm.make_prompt_cache(model, bits))), plain)
        for bits in ((5, 4), 8)
    )
    assert fine < 0.02 and 2 * fine < coarse < 0.3


@each_model
def test_a_batch_generates_what_its_prompts_do_alone(name):
    model = model_of(name)
    prompts = [TOKENS[0, :30], TOKENS[1, :3], TOKENS[1, 5:19]]
    alone = [generated(model, p, prompt_cache=lm.make_prompt_cache(model, 8)) for p in prompts]
    generator = generate.BatchGenerator(model, max_tokens=12, prefill_batch_size=2)
    ids = generator.insert(
        [p.tolist() for p in prompts], caches=[lm.make_prompt_cache(model, 8) for _ in prompts]
    )
    together = {uid: [] for uid in ids}
    for response in (r for step in iter(generator.next_generated, []) for r in step):
        together[response.uid].append(response.token)
        if response.finish_reason:
            assert isinstance(response.prompt_cache[0], lm.RotatedKVCache)
    assert list(together.values()) == alone


@each_model
def test_saved_cache_goes_on_where_it_stopped(name, tmp_path):
    model, path = model_of(name), str(tmp_path / "cache.safetensors")
    cache = lm.make_prompt_cache(model, (5, 3), 32)
    logits(model, cache)
    caches.save_prompt_cache(path, cache)
    loaded = caches.load_prompt_cache(path)
    assert mx.array_equal(*(logits(model, c, (1,), TOKENS[1:]) for c in (loaded, cache)))


def test_speculative_decoding_trims_both_caches():
    model, draft = model_of("llama"), model_of("llama", num_hidden_layers=1)
    cache = [*lm.make_prompt_cache(model, 8), *lm.make_prompt_cache(draft, 8)]
    steps = generate.speculative_generate_step(
        TOKENS[0], model, draft, num_draft_tokens=5, max_tokens=12, prompt_cache=cache
    )
    assert [token for token, *_ in steps] == generated(model, TOKENS[0])


def test_trim():
    model = model_of("llama")
    cache = lm.make_prompt_cache(model)
    first = logits(model, cache, (40,))
    assert caches.trim_prompt_cache(cache, 4) == 4
    assert mx.array_equal(model(TOKENS[:1, 40:], cache=cache), first[:, 40:])


def write_saved_form(path, version):
    """40 tokens of one head of 96, with 8 bits for keys and 2 for values, and from version 2 on
    three more that are not packed. Returns what attention sees. Never change a version's form."""
    rng = np.random.default_rng(0)
    keys, values = (
        [
            rng.integers(1 << 32, size=(1, 1, 40, 3 * bits), dtype="u4"),
            *(rng.random((2, 1, 1, 40, 3), "f4") / 2**bits),
        ]
        for bits in (8, 2)
    )
    state = {f"0.{i}": (number, "scalar") for i, number in enumerate((version, 8, 2, 32))}
    for part in range(3):
        state[f"0.4.{part}.0.0"], state[f"0.4.{part}.0.1"] = (
            (keys[part], None),
            (values[part], None),
        )
        state[f"0.4.{part}.0.2"] = 40, "scalar"
        state[f"0.4.{part}.1"] = list(b"KVCache"), "string"
    rotation = np.kron(np.eye(3), scipy.linalg.hadamard(32)) / 32**0.5
    seen = [reference.dequantize(*a, 32, bits) @ rotation for a, bits in ((keys, 8), (values, 2))]
    if version > 1:
        recent = rng.random((2, 1, 1, 35, 96), "f4")
        state["0.5"], state["0.6"] = ((rows, None) for rows in recent)
        seen = [np.concatenate([a[:, :, :8], b], 2) for a, b in zip(seen, recent, strict=True)]
    metadata = {"1.0": "RotatedKVCache", "2.0": ""}
    for i, (name, kind) in enumerate(((n, kind) for n, (_, kind) in state.items() if kind), 1):
        metadata |= {f"2.{i}.0": name, f"2.{i}.1": kind}
    mx.save_safetensors(
        path, {name: mx.array(value) for name, (value, _) in state.items()}, metadata
    )
    return seen


@pytest.mark.parametrize("version", [1, 2])
def test_every_saved_form_loads(version, tmp_path):
    seen = write_saved_form(path := str(tmp_path / "cache.safetensors"), version)
    (cache,) = caches.load_prompt_cache(path)
    q, new = normal(1, 2, 1, 96), normal(1, 1, 1, 96)
    got = base.scaled_dot_product_attention(q, *cache.update_and_fetch(new, new), cache, 0.3, None)
    keys, values = (np.concatenate([rows, to_numpy(new)], 2) for rows in seen)
    expected = reference.scaled_dot_product_attention(to_numpy(q), keys, values, scale=0.3)[0]
    assert relative_error(to_numpy(got), expected) < 1e-5


def test_saved_form_is_frozen(tmp_path):
    path, again = str(tmp_path / "old.safetensors"), str(tmp_path / "new.safetensors")
    write_saved_form(path, 2)
    caches.save_prompt_cache(again, caches.load_prompt_cache(path))
    (old, old_metadata), (new, new_metadata) = (
        mx.load(p, return_metadata=True) for p in (path, again)
    )
    assert new_metadata == old_metadata and new.keys() == old.keys()
    assert all(mx.array_equal(new[name], old[name]) for name in old)


def test_never_loaded_without_its_rotation(tmp_path):
    write_saved_form(path := str(tmp_path / "cache.safetensors"), 3)
    with pytest.raises(ValueError, match=r"format 3\. Upgrade"):
        caches.load_prompt_cache(path)
    script = "import sys; from mlx_lm.models import cache; cache.load_prompt_cache(sys.argv[1])"
    result = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert "KeyError: 'RotatedKVCache'" in result.stderr


def test_kv_bits_runs_on_the_fused_kernel_under_the_patch():
    model = model_of("llama")

    def compute():
        return logits(model, [caches.QuantizedKVCache(64, 8) for _ in model.layers])

    with mk.patch():
        ours = compute()
    assert "MkAttention" in graph_of(ours) and "Softmax" not in graph_of(ours)
    # On CUDA, stock MLX has no kernel for these shapes.
    with mx.stream(mx.cpu):
        stock = compute()
    assert relative_error(to_numpy(ours), to_numpy(stock)) < 2e-3


@each_model
def test_kv_bits_can_be_rotated(name, monkeypatch):
    for kind in (caches.KVCache, caches.RotatingKVCache):
        monkeypatch.setattr(kind, "to_quantized", kind.to_quantized)
    lm.rotate_kv_bits()
    model = model_of(name)
    cache = caches.make_prompt_cache(model)
    tokens = generated(model, TOKENS[0], prompt_cache=cache, kv_bits=8, quantized_kv_start=46)
    assert all(isinstance(layer, lm.RotatedKVCache) for layer in cache)
    assert tokens[:6] == generated(model, TOKENS[0])[:6]


def test_attention_follows_a_growing_cache_under_shapeless_compile():
    def attend(q, *packed):
        return mk.fast.quantized_scaled_dot_product_attention(
            q, packed, packed, scale=0.1, mask="causal"
        )

    compiled, q = mx.compile(attend, shapeless=True), normal(1, 4, 2, 64)
    for length in (3, 200):
        packed = mk.quantize(normal(1, 2, length, 64), bits=8)
        assert mx.array_equal(compiled(q, *packed), attend(q, *packed))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: lm.RotatedKVCache(7), r"bits must be one of \[1, 2, 3, 4, 5, 6, 8\]"),
        (lambda: lm.RotatedKVCache(window_size=0), "window_size must be positive"),
        (lambda: lm.make_prompt_cache(model_of("llama", head_dim=96)), "group_size=32 would work"),
        (lambda: lm.make_prompt_cache(model_of("llama", head_dim=80)), "use a plain cache"),
        (
            lambda: lm.make_prompt_cache(model_of("llama", model_type="gemma2")),
            "reads its cache by itself",
        ),
        (
            lambda: lm.RotatedKVCache.merge([lm.RotatedKVCache(4), lm.RotatedKVCache(8)]),
            "same bits",
        ),
        (lambda: lm.RotatedKVCache((4, 1)), "bits must be 2 to 6 or 8"),
    ],
)
def test_bad_settings_raise_when_the_cache_is_made(make, message):
    with pytest.raises(ValueError, match=message):
        make()
