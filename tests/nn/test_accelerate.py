"""mk.nn.accelerate, on a small model of mlx-lm's."""

import re

import mlx.core as mx
import mlx.nn as nn
import numpy as np
import pytest
from mlx.utils import tree_flatten

import mlx_kernels as mk
from mlx_kernels.reference import to_numpy
from tests.harness.arrays import normal
from tests.harness.call import assert_close
from tests.harness.routing import graph_of
from tests.nn.tiny import TOKENS, tiny_llama


@pytest.fixture
def model():
    return tiny_llama()


@pytest.mark.parametrize("sparsity", [0, 0.5])
def test_prompt_logits_and_saved_weights_stay(backend, model, sparsity, tmp_path):
    expected, weights = to_numpy(model(TOKENS)), dict(tree_flatten(model.parameters()))
    assert mk.nn.accelerate(model, activation_sparsity=sparsity) is model
    assert_close(model(TOKENS), expected, slack=4)
    model.save_weights(str(tmp_path / "weights.safetensors"))
    saved = mx.load(tmp_path / "weights.safetensors")
    assert saved.keys() == weights.keys()
    assert all(mx.array_equal(saved[name], weights[name]) for name in weights)


def test_weights_are_not_held_twice():
    mx.eval((layer := nn.Linear(1024, 1024)).parameters())
    mx.synchronize()
    before = mx.get_active_memory()
    mk.nn.accelerate(layer, activation_sparsity=0.25)
    mx.synchronize()
    assert mx.get_active_memory() < before + layer.weight.nbytes // 50


def test_products_are_ours(model):
    mk.nn.accelerate(model)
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


@pytest.mark.parametrize("mode", ["affine", "mxfp4"])
def test_quantized_model_runs_on_our_products(backend, model, mode):
    nn.quantize(model, 32, 4, mode=mode)
    expected = to_numpy(model(TOKENS))
    logits = mk.nn.accelerate(mk.nn.accelerate(model))(TOKENS)
    assert "QuantizedMatmul" not in graph_of(logits)
    assert_close(logits, expected, slack=8)


@pytest.mark.parametrize("tokens", [1, 40])
@pytest.mark.parametrize("options", [None, {}, {"group_size": 16, "mode": "nvfp4"}], ids=str)
def test_experts_keep_their_values_and_gradients(backend, options, tokens):
    switch_layers = pytest.importorskip("mlx_lm.models.switch_layers")
    experts, x = switch_layers.SwitchGLU(64, 128, 4, bias=True), normal(1, tokens, 64)
    if options is not None:
        nn.quantize(experts, **options)
    chosen = mx.argsort(normal(1, tokens, 4))[..., :2]
    both = mx.value_and_grad(lambda x: ((y := experts(x, chosen)).square().sum(), y))
    (_, expected), gradient = both(x)
    mx.eval(expected, gradient)
    mk.nn.accelerate(experts)
    (_, y), got = both(x)
    assert not re.search("GatherQ?MM", graph_of(y))
    assert_close(y, to_numpy(expected), slack=8)
    assert_close(got, to_numpy(gradient), slack=8)


@pytest.mark.parametrize("sparsity", [-0.1, 1.1, float("nan")])
def test_sparsity_outside_0_to_1_is_refused(sparsity):
    with pytest.raises(ValueError, match="activation_sparsity must be from 0 to 1"):
        mk.nn.accelerate(nn.Linear(2, 2), activation_sparsity=sparsity)


def test_warning_is_one_short_line_that_counts_what_is_left(model):
    class Scaled(nn.Linear):
        pass

    nn.quantize(model)
    with pytest.warns(UserWarning) as caught:
        mk.nn.accelerate(nn.Sequential(*[model] * 20, Scaled(2, 2)), activation_sparsity=0.5)
    (message,) = (str(warning.message) for warning in caught)
    assert "280 QuantizedLinear (drops no inputs), 1 Scaled" in message
    assert len(message) < 260 and "\n" not in message


@pytest.mark.parametrize("sparsity", [0.01, 0.5, 0.99])
def test_ties_are_kept_so_that_no_more_than_the_share_is_dropped(backend, sparsity):
    layer = nn.Linear(200, 200, bias=False)
    layer.weight = mx.eye(200)
    mk.nn.accelerate(layer, activation_sparsity=sparsity)
    assert layer(mx.ones(200)).all()
    pairs = mx.arange(2, 202) // 2 * 1.0
    assert (layer(pairs[1:][mx.arange(200) % 199]) == 0).sum().item() <= sparsity * 200


def test_transforms_give_the_plain_calls_values_or_an_error():
    layer, x = mk.nn.accelerate(nn.Linear(40, 24), activation_sparsity=0.5), normal(3, 5, 40)
    for given in (x, x[:, :1]):
        for transformed in (mx.vmap(layer), mx.compile(layer)):
            assert_close(transformed(given), to_numpy(layer(given)))
    with pytest.raises(ValueError, match="Do not vmap over the tokens"):
        mx.vmap(layer)(x[0])
    shapeless = mx.compile(lambda x: layer(x), shapeless=True)
    for given in (x, x[:2, :3]):
        assert_close(shapeless(given), to_numpy(layer(given)))
    with pytest.raises(ValueError, match="traced for several"):
        shapeless(x[:, :1])


def is_column_major(weight):
    return np.asarray(weight).strides[0] == weight.itemsize


def test_second_call_restores_the_layout_of_loaded_weights():
    layer = mk.nn.accelerate(nn.Linear(40, 24), activation_sparsity=0.5)
    layer.load_weights(tree_flatten(nn.Linear(40, 24).parameters()))
    values = to_numpy(layer.weight)
    assert not is_column_major(layer.weight)
    assert is_column_major(mk.nn.accelerate(layer, activation_sparsity=0.5).weight)
    assert not is_column_major(mk.nn.accelerate(layer).weight)
    np.testing.assert_array_equal(to_numpy(layer.weight), values)


def test_shared_weight_stays_one_array():
    layers = [nn.Linear(40, 24), nn.Linear(40, 24), nn.Embedding(24, 40)]
    layers[1].weight = layers[2].weight = layers[0].weight
    mk.nn.accelerate(nn.Sequential(*layers), activation_sparsity=0.5)
    assert layers[0].weight is layers[1].weight is layers[2].weight
    assert is_column_major(layers[0].weight)
