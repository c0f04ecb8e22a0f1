"""mlx-lm's tools give, on a model with our layers, what they give on a plain one."""

import contextlib
import copy
import json

import mlx.core as mx
import mlx.nn as nn
import mlx.optimizers as optim
import numpy as np
import pytest
from mlx.utils import tree_flatten, tree_unflatten

import mlx_kernels as mk
from mlx_kernels.reference import relative_error, to_numpy
from tests.harness.arrays import normal
from tests.harness.call import assert_close
from tests.harness.routing import every_class_goes_to, graph_of
from tests.nn.tiny import CONFIG, TOKENS, tiny_llama

utils = pytest.importorskip("mlx_lm.utils")
tuner = pytest.importorskip("mlx_lm.tuner.utils")

CALIBRATION = mx.array(np.random.default_rng(0).integers(50, size=(8, 32)))


@pytest.fixture(params=["accelerated", "dropping activations", "pruned"])
def models(request):
    """A model with our layers, and a plain one that computes the same."""
    ours, plain = tiny_llama(), tiny_llama()
    if request.param != "pruned":
        mk.nn.accelerate(ours, activation_sparsity=0.5 * (request.param != "accelerated"))
        return ours, plain
    for block, plain_block in zip(ours.layers, plain.layers, strict=True):
        dense = block.mlp.up_proj
        block.mlp.up_proj = mk.nn.BlockSparseLinear.from_linear(dense, 0.5, 16)
        # As version 0.2.2 saved it, with the dropped blocks' values still there.
        block.mlp.up_proj.update(dense.parameters())
        kept = np.kron(np.array(block.mlp.up_proj.mask), np.ones((16, 16), np.float32))
        plain_block.mlp.up_proj.weight = dense.weight * mx.array(kept)
    return ours, plain


def kinds(model):
    return {name: (type(m).__name__, vars(m).get("bits")) for name, m in model.named_modules()}


def assert_alike(ours, plain, tolerance=1e-5):
    assert relative_error(to_numpy(ours(TOKENS)), to_numpy(plain(TOKENS))) < tolerance


def test_save_and_load(models, tmp_path):
    ours, plain = models
    again = copy.deepcopy(ours)
    utils.save_model(tmp_path, ours, donate_model=True)
    with pytest.raises((ValueError, IndexError)):
        ours(TOKENS)
    assert_alike(again.load_weights(str(tmp_path / "model.safetensors")), plain)
    assert_alike(ours.load_weights(str(tmp_path / "model.safetensors"), strict=False), plain)
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    if "mask" in ours.layers[0].mlp.up_proj:
        with pytest.raises(ValueError, match="parameters not in model"):
            utils.load_model(tmp_path)
    else:
        assert_alike(utils.load_model(tmp_path)[0], plain)


def test_saving_a_model_with_a_rotation(tmp_path):
    model, x = nn.Sequential(mk.nn.HadamardRotation(64, seed=1), nn.Linear(64, 8)), normal(64)
    expected = to_numpy(model(x))
    utils.save_model(tmp_path, model, donate_model=True)
    with pytest.raises(ValueError, match="signs has shape"):
        model(x)
    with pytest.raises(ValueError, match="signs has shape"):
        model.layers[0].signs = mx.ones((4, 16))
    model.load_weights(str(tmp_path / "model.safetensors"), strict=False)
    assert_close(model(x), expected)


@pytest.mark.parametrize("use_dora", [False, True], ids=["lora", "dora"])
def test_adapters_train_and_fuse(models, use_dora):
    for model in models:
        mx.random.seed(1)
        model.freeze()
        tuner.linear_to_lora_layers(model, 2, {"rank": 4, "scale": 2.0, "dropout": 0.0}, use_dora)
        step = nn.value_and_grad(model, lambda model=model: mx.square(model(TOKENS)).mean())
        optim.SGD(0.5).update(model, step()[1])
    assert_alike(*models)
    expected = to_numpy(models[1](TOKENS))
    for model in models:
        fused = [(name, m.fuse()) for name, m in model.named_modules() if hasattr(m, "fuse")]
        model.update_modules(tree_unflatten(fused))
        assert len(fused) == 14
        assert_close(model(TOKENS), expected, slack=10)


def test_quantize_and_dequantize(models):
    configs = [utils.quantize_model(model, CONFIG, 32, 4)[1] for model in models]
    assert configs[0] == configs[1] and kinds(models[0]) == kinds(models[1])
    ours, plain = (dict(tree_flatten(model.parameters())) for model in models)
    assert ours.keys() == plain.keys()
    assert all(mx.array_equal(ours[name], plain[name]) for name in plain)
    assert_alike(*map(utils.dequantize_model, models))


def test_gptq(models):
    from mlx_lm.quant.gptq import gptq_quantize

    configs = [gptq_quantize(model, CALIBRATION, 4, 32, 8, 32)[1] for model in models]
    assert configs[0] == configs[1] and kinds(models[0]) == kinds(models[1])
    assert models[0].layers[0].mlp.up_proj.bits == 4
    # A difference in the last bit of an activation can round a weight the other way.
    assert_alike(*models, tolerance=0.02)


def test_awq(models):
    from mlx_lm.quant.awq import AWQ_MODEL_CONFIGS, awq_quantize

    for model in models:
        awq_quantize(model, CALIBRATION, AWQ_MODEL_CONFIGS["llama"], 32, 4, n_grid=2)
    assert kinds(models[0]) == kinds(models[1])
    assert_alike(*models, tolerance=0.02)


def test_dwq(models, tmp_path):
    from mlx_lm.quant.dwq import dwq_quantize

    data = [(row.tolist(), 0) for row in CALIBRATION[:2]]
    students = [copy.deepcopy(teacher) for teacher in models]
    for teacher, student in zip(models, students, strict=True):
        nn.quantize(student, 32, 4)

        def target(batch, *_, teacher=teacher, **__):
            return teacher(batch)

        dwq_quantize(student, target, optim.SGD(0.01), data, data, 2, 32, 0, mx.float32)
    assert kinds(students[0]) == kinds(students[1])
    assert_alike(*students, tolerance=1e-4)


def test_generate(models):
    from mlx_lm.generate import generate_step

    mk.nn.accelerate(models[0])
    ours, plain = ([t for t, _ in generate_step(TOKENS[0], m, max_tokens=4)] for m in models)
    assert ours == plain


@pytest.mark.parametrize("how", ["accelerate", "patch"])
def test_qlora_trains_on_our_kernels_as_on_stocks(how, tmp_path):
    def train(model):
        mx.random.seed(1)
        model.freeze()
        tuner.linear_to_lora_layers(model, 2, {"rank": 4, "scale": 2.0, "dropout": 0.0})
        optimizer = optim.SGD(0.1)
        step = nn.value_and_grad(
            model, lambda: nn.losses.cross_entropy(model(TOKENS), TOKENS, reduction="mean")
        )
        for _ in range(3):
            gradients = step()[1]
            graph = graph_of(gradients["model"]["layers"][0]["mlp"]["up_proj"]["lora_a"])
            optimizer.update(model, gradients)
            mx.eval(model.parameters())
        return graph

    ours, plain = tiny_llama(), tiny_llama()
    for model in (ours, plain):
        nn.quantize(model)
    assert "QuantizedMatmul" in train(plain)
    with every_class_goes_to("ours"), mk.patch() if how == "patch" else contextlib.nullcontext():
        assert "QuantizedMatmul" not in train(ours if how == "patch" else mk.nn.accelerate(ours))
    assert_alike(ours, plain, 1e-4)
    utils.save_model(tmp_path, ours)
    assert_alike(ours, plain.load_weights(str(tmp_path / "model.safetensors")), 1e-4)
