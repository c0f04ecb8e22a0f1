"""The layers of mk.nn, as ordinary modules."""

import copy

import mlx.core as mx
import mlx.nn as nn
import mlx.optimizers as optim
import numpy as np
import pytest
from mlx.utils import tree_flatten

import mlx_kernels as mk
from mlx_kernels import reference
from mlx_kernels.fft import reference as signal
from mlx_kernels.reference import to_numpy
from tests.harness.arrays import normal
from tests.harness.call import assert_close


def build(seed=0):
    mx.random.seed(seed)
    return nn.Sequential(
        mk.nn.LogMel(8000, 64, 16, 24),
        lambda x: x.swapaxes(-1, -2),
        mk.nn.FFTConv1d(24, 5, bias=True),
        mk.nn.HadamardRotation(24, seed=seed, block_size=12),
        mk.nn.BlockSparseLinear(24, 40, density=0.5, block_size=16),
    )


def expanded(layer):
    blocks = np.kron(to_numpy(layer.mask), np.ones((layer.block_size,) * 2))
    return blocks[: layer.weight.shape[0], : layer.weight.shape[1]]


def test_from_linear_keeps_the_largest_blocks(backend):
    linear = nn.Linear(40, 32)
    sizes = np.array([[1, 6, 5], [4, 2, 3]])
    linear.weight = mx.array(
        np.kron(sizes, np.ones((16, 16)))[:, :40] * np.sign(to_numpy(linear.weight)), mx.float32
    )
    layer, x = mk.nn.BlockSparseLinear.from_linear(linear, 0.5, 16), normal(3, 5, 40)
    assert layer.mask.tolist() == (sizes > 3).tolist()
    assert_close(layer(x[:1, :1]), to_numpy(layer(x))[:1, :1])
    assert_close(
        layer(x),
        to_numpy(x) @ (to_numpy(linear.weight) * expanded(layer)).T + to_numpy(linear.bias),
    )


@pytest.mark.parametrize(("inputs", "outputs", "density"), [(64, 64, 0.5), (512, 1024, 0.1)])
def test_every_output_keeps_a_block(inputs, outputs, density):
    linear = nn.Linear(inputs, outputs)
    linear.weight = linear.weight * mx.arange(outputs)[:, None]
    new = mk.nn.BlockSparseLinear(inputs, outputs, density=density)
    for layer in (new, mk.nn.BlockSparseLinear.from_linear(linear, density)):
        assert layer.mask.sum(1).tolist() == [1] * (outputs // 64)
        assert not (layer.parameters()["weight"] * (1 - mx.array(expanded(layer)))).any()
    assert not mk.nn.BlockSparseLinear(inputs, outputs, density=0).mask.any()


def test_weights_of_the_first_format_compute_the_same():
    """That format has any values in the dropped blocks, and may have rows with no block."""
    weight, bias, mask = normal(40, 24), normal(40), mx.array([[1, 0], [0, 0], [1, 1]]) > 0
    layer, x = mk.nn.BlockSparseLinear(24, 40, density=0.3, block_size=16), normal(5, 24)
    layer.load_weights([("weight", weight), ("bias", bias), ("mask", mask)])
    pruned = to_numpy(weight) * expanded(layer)
    assert layer.mask is mask
    assert_close(layer(x), to_numpy(x) @ pruned.T + to_numpy(bias))
    assert_close(layer.weight, pruned)


@pytest.mark.parametrize("samples", [1, 2, 150, 200])
def test_log_mel_of_a_short_clip_reflects_again(backend, samples):
    layer, x = mk.nn.LogMel(), normal(samples)
    options = {"n_fft": 400, "hop_length": 160, "window": np.hanning(401)[:-1]}
    powers = signal.spectrogram(to_numpy(x), filterbank=to_numpy(layer._filters), **options)
    np.testing.assert_allclose(10 ** to_numpy(layer(x)), powers, 1e-4, 1e-6 * powers.max())


def test_rotation_inverts_and_folds_into_a_linear(backend):
    rotation, linear, x = mk.nn.HadamardRotation(48, seed=3), nn.Linear(48, 7), normal(5, 48)
    expected = to_numpy(linear(x))
    assert_close(
        rotation(x), reference.hadamard_transform(to_numpy(x), signs=to_numpy(rotation.signs))
    )
    assert_close(rotation(rotation(x), inverse=True), to_numpy(x))
    assert_close(rotation.fold_into(linear)(rotation(x)), expected)
    same, other = (mk.nn.HadamardRotation(48, seed=seed).signs for seed in (3, 4))
    assert (same == rotation.signs).all() and (other != rotation.signs).any()


@pytest.mark.parametrize("n_fft", [400, 8192])
def test_log_mel_and_its_gradient(backend, n_fft):
    from transformers.audio_utils import mel_filter_bank

    layer = mk.nn.LogMel(
        n_fft=n_fft, hop_length=n_fft // 2, n_mels=20, f_min=50, f_max=7000, floor=0.01
    )
    x = mx.concatenate([normal(2 * n_fft), mx.zeros(2 * n_fft)])
    bank = mel_filter_bank(n_fft // 2 + 1, 20, 50, 7000, 16000, "slaney", "slaney").T

    def expected(x):
        options = {"n_fft": n_fft, "hop_length": n_fft // 2, "window": np.hanning(n_fft + 1)[:-1]}
        return np.log10(np.maximum(signal.spectrogram(x, filterbank=bank, **options), 0.01))

    assert_close(layer(x), expected(to_numpy(x)))
    direction = normal(x.size)[::-1]
    ahead, behind = (expected(to_numpy(x) + step * to_numpy(direction)) for step in (1e-5, -1e-5))
    slope = (ahead - behind) / 2e-5
    assert_close(mx.jvp(layer, [x], [direction])[1][0], slope, slack=10)
    gradient = mx.grad(lambda x: layer(x).sum())(x)
    assert to_numpy(gradient) @ to_numpy(direction) == pytest.approx(slope.sum(), abs=1e-4)


def test_convolution_is_mlxs_with_its_taps_reversed(backend):
    layer, x = mk.nn.FFTConv1d(6, 9, bias=True), normal(2, 30, 6)
    layer.bias = normal(6)
    padded = mx.pad(x, [(0, 0), (8, 0), (0, 0)])
    expected = (
        mx.conv1d(padded, layer.weight[::-1].T[..., None], groups=6, stream=mx.cpu) + layer.bias
    )
    assert_close(layer(x), to_numpy(expected))
    layer.set_dtype(mx.bfloat16)
    assert layer(x.astype(mx.bfloat16)).dtype == mx.bfloat16


def test_compiled_training_changes_only_what_is_trained():
    model, optimizer, x = build(), optim.Adam(0.02), normal(4, 300)
    model.freeze().unfreeze()
    before = {name: to_numpy(value) for name, value in tree_flatten(model.parameters())}
    state = [model.state, optimizer.state]

    def step(x):
        loss, gradients = nn.value_and_grad(model, lambda: mx.square(model(x)).mean())()
        optimizer.update(model, gradients)
        return loss

    compiled = mx.compile(step, inputs=state, outputs=state)
    losses = [compiled(x).item() for _ in range(20)]
    assert losses[-1] < losses[0] / 3
    changed = {
        name: to_numpy(value) != before[name] for name, value in tree_flatten(model.parameters())
    }
    assert {name for name in changed if not changed[name].any()} == {
        "layers.3.signs",
        "layers.4.mask",
    }
    np.testing.assert_array_equal(changed["layers.4.weight"], expanded(model.layers[4]) > 0)


def test_saved_weights_give_the_same_model(tmp_path):
    model, x, path = build(), normal(2, 300), str(tmp_path / "model.safetensors")
    model.save_weights(path)
    assert mx.array_equal(build(seed=1).load_weights(path)(x), model(x))
    assert mx.array_equal(copy.deepcopy(model)(x), model(x))
    # These are the storage format.
    assert {name: (value.shape, value.dtype) for name, value in mx.load(path).items()} == {
        "layers.2.weight": ((5, 24), mx.float32),
        "layers.2.bias": ((24,), mx.float32),
        "layers.3.signs": ((2, 12), mx.float32),
        "layers.4.weight": ((40, 24), mx.float32),
        "layers.4.bias": ((40,), mx.float32),
        "layers.4.mask": ((3, 2), mx.bool_),
    }


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize(
    ("saved", "loading", "name"),
    [
        (mk.nn.BlockSparseLinear(64, 64), mk.nn.BlockSparseLinear(64, 64, block_size=16), "mask"),
        (mk.nn.HadamardRotation(64), mk.nn.HadamardRotation(64, block_size=16), "signs"),
    ],
)
def test_checkpoint_that_does_not_fit_is_refused(saved, loading, name, strict):
    with pytest.raises(ValueError, match=f"{name} has shape|shape .* for parameter {name}"):
        loading.load_weights(tree_flatten(saved.parameters()), strict)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mk.nn.BlockSparseLinear(8, 8, density=1.5), "density must be from 0 to 1"),
        (lambda: mk.nn.BlockSparseLinear.from_linear(nn.Linear(8, 8), float("nan")), "got nan"),
        (lambda: mk.nn.BlockSparseLinear(8, 8, block_size=48), "block_size must be one of"),
        (lambda: mk.nn.BlockSparseLinear(8, 8)(mx.ones(7)), r"shape \(..., 8\)"),
        (lambda: mk.nn.HadamardRotation(22), "block_size=2 would work"),
        (lambda: mk.nn.HadamardRotation(8).fold_into(nn.Linear(4, 4)), "takes 4 inputs"),
        (lambda: mk.nn.LogMel(f_max=9000), "f_min and f_max"),
        (lambda: mk.nn.HadamardRotation(8).fold_into(mk.nn.BlockSparseLinear(8, 8)), "would fill"),
        (
            lambda: mk.nn.LogMel(n_fft=2, n_mels=2**24),
            "n_mels must be at least 1 and at most 65536",
        ),
        (lambda: mk.nn.LogMel(floor=0), "floor must be"),
        (lambda: mk.nn.FFTConv1d(4, 0), "kernel_size must be from 1"),
        (lambda: mk.nn.FFTConv1d(4, 2)(mx.ones((9, 1))), r"\(..., length, 4\)"),
    ],
)
def test_bad_arguments_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
