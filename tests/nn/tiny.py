"""A model of mlx-lm's that is small enough to build in each test."""

import mlx.core as mx
import pytest

TOKENS = mx.array([[3, 1, 4, 1, 5, 9, 2, 6, 5, 3]])
CONFIG = {
    "model_type": "llama",
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
    "vocab_size": 50,
    "rms_norm_eps": 1e-5,
    "mlp_bias": True,
}


def tiny_llama():
    llama = pytest.importorskip("mlx_lm.models.llama")
    mx.random.seed(0)
    return llama.Model(llama.ModelArgs(**CONFIG))
