"""mk.nn.accelerate, on a small model of mlx-lm's."""

import mlx.core as mx
import mlx.nn as nn
import numpy as np
import pytest
from mlx.utils import tree_flatten

import mlx_kernels as mk
from mlx_kernels.reference import to_numpy
from tests.harness.call import assert_close
from tests.ops.test_hadamard import normal

TOKENS = mx.array([[3, 1, 4, 1, 5, 9, 2, 6, 5, 3]])


@pytest.fixture
def model():
    llama = pytest.importorskip("mlx_lm.models.llama")
    mx.random.seed(0)
    sizes = {
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_attention_heads": 2,
        "vocab_size": 50,
    }
    return llama.Model(
        llama.ModelArgs("llama", num_hidden_layers=2, rms_norm_eps=1e-5, mlp_bias=True, **sizes)
    )


@pytest.mark.parametrize("sparsity", [0, 0.5])
def test_prompt_logits_and_saved_weights_stay(backend, model, sparsity, tmp_path):
    expected, weights = to_numpy(model(TOKENS)), dict(tree_flatten(model.parameters()))
    assert mk.nn.accelerate(model, activation_sparsity=sparsity) is model
    assert_close(model(TOKENS), expected, slack=4)
    model.save_weights(str(tmp_path / "weights.safetensors"))
    saved = mx.load(tmp_path / "weights.safetensors")
    assert saved.keys() == weights.keys()
    assert all(mx.array_equal(saved[name], weights[name]) for name in weights)


def test_products_are_ours_and_the_weights_are_not_held_twice(model):
    with mx.stream(mx.cpu):
        mx.eval(model.parameters())
        before = mx.get_active_memory()
        mk.nn.accelerate(model, activation_sparsity=0.25)
        mx.synchronize()
        assert mx.get_active_memory() < before + 4096
    names = {type(layer).__name__ for layer in model.modules()}
    assert {"AcceleratedLinear", "AcceleratedEmbedding"} <= names and "Linear" not in names


def test_decoding_drops_each_rows_smallest_inputs(backend):
    layer, x = nn.Linear(40, 24), normal(3, 1, 40)
    weight, bias, values = map(to_numpy, (layer.weight, layer.bias, x))
    kept = np.argsort(np.argsort(abs(values))) >= 10
    assert_close(
        mk.nn.accelerate(layer, activation_sparsity=0.25)(x), values * kept @ weight.T + bias
    )
    assert_close(mk.nn.accelerate(layer, activation_sparsity=1)(x[0, 0]), bias)
    assert_close(mk.nn.accelerate(layer)(x), values @ weight.T + bias)


def test_quantized_layers_are_named_and_still_work(model):
    nn.quantize(model, class_predicate=lambda name, _: name.endswith("1.mlp.up_proj"))
    expected = to_numpy(model(TOKENS))
    with pytest.warns(UserWarning, match=r": model.layers.1.mlp.up_proj \(QuantizedLinear\).$"):
        mk.nn.accelerate(model)
    assert_close(model(TOKENS), expected, slack=4)


@pytest.mark.parametrize("sparsity", [-0.1, 1.1, float("nan")])
def test_sparsity_outside_0_to_1_is_refused(sparsity):
    with pytest.raises(ValueError, match="activation_sparsity must be from 0 to 1"):
        mk.nn.accelerate(nn.Linear(2, 2), activation_sparsity=sparsity)
