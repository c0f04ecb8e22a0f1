"""Random histories of one layer's cache, beside a list of all the tokens that it was given."""

import importlib

import mlx.core as mx
import numpy as np
import pytest

from mlx_kernels import reference
from mlx_kernels.reference import relative_error, to_numpy

lm = pytest.importorskip("mlx_kernels.lm")
base, caches = (importlib.import_module(f"mlx_lm.models.{name}") for name in ("base", "cache"))

SIZE, SCALE = 32, 0.2
CHUNKS = (1, 1, 1, 1, 2, 7, 31, 32, 33, 70)


class History:
    """`items` has the keys and values of each item of the batch, of shape (2, tokens, SIZE)."""

    def __init__(self, rng, cache, window, tolerance, first_kept=0):
        self.rng, self.cache, self.items = rng, cache, [np.zeros((2, 0, SIZE))]
        self.window, self.tolerance, self.first_kept = window, tolerance, first_kept

    def add(self, lengths, step=100):
        """Shorter items are padded on the right, as mlx-lm pads prompts."""
        padding = [max(lengths) - length for length in lengths]
        if any(padding):
            self.cache.prepare(lengths=lengths, right_padding=padding)
        new = self.rng.standard_normal((3, len(lengths), 1, max(lengths), SIZE), "f4")
        chunks = np.split(new, range(step, max(lengths) - 1, step), 3)
        results = np.concatenate([self._attend(*map(mx.array, chunk)) for chunk in chunks], 2)
        if any(padding):
            self.cache.finalize()
        assert np.isfinite(results).all()
        for i, length in enumerate(lengths):
            self.items[i] = np.concatenate([self.items[i], new[1:, i, 0, :length]], 1)
            self._check(results[i, 0, :length], new[0, i, 0, :length], *self.items[i])
        assert np.ravel(self.cache.offset).tolist() == [item.shape[1] for item in self.items]

    def _attend(self, q, k, v):
        mask = self.cache.make_mask(q.shape[2], window_size=self.window, return_array=False)
        fetched = self.cache.update_and_fetch(k, v)
        return to_numpy(base.scaled_dot_product_attention(q, *fetched, self.cache, SCALE, mask))

    def _check(self, result, queries, keys, values):
        places = np.arange(len(keys))
        age = places[-len(queries) :, None] - places
        near = age < (self.window or np.inf) - self.first_kept
        heads = (rows[None, None] for rows in (queries.astype(float), keys, values))
        mask = (age >= 0) & (near | (places < self.first_kept))
        expected = reference.scaled_dot_product_attention(*heads, scale=SCALE, mask=mask)[0]
        assert relative_error(result, expected[0, 0]) < self.tolerance


# With two bits, only exact tokens pass. Eight bits show a token that is lost or misplaced.
each_setting = pytest.mark.parametrize(
    ("bits", "kept", "window", "tolerance"),
    [
        (2, None, 33, 1e-5),
        (2, 5, 5, 1e-5),
        (2, 33, 33, 1e-5),
        (8, None, None, 0.015),
        (8, 50, 50, 0.015),
        (8, 120, 70, 0.015),
    ],
)
each_seed = pytest.mark.parametrize("seed", range(3))


@each_seed
@each_setting
def test_one_sequence(bits, kept, window, tolerance, seed):
    rng = np.random.default_rng(seed)
    history = History(rng, lm.RotatedKVCache(bits, SIZE, window_size=kept), window, tolerance)
    for _ in range(30):
        history.add([int(rng.choice(CHUNKS))])
        if rng.random() < 0.2:
            history.cache = lm.RotatedKVCache.from_state(history.cache.state)
        # Trimming can go back past the exact tokens.
        if rng.random() < 0.3 and bits == 8 and history.cache.is_trimmable():
            left = history.items[0].shape[1] - history.cache.trim(int(rng.choice(CHUNKS)))
            history.items[0] = history.items[0][:, :left]


@each_seed
@each_setting
def test_a_changing_batch(bits, kept, window, tolerance, seed):
    def empty():
        return lm.RotatedKVCache(bits, SIZE, window_size=kept)

    rng = np.random.default_rng(seed)
    history = History(rng, lm.RotatedKVCache.merge([empty()]), window, tolerance)
    for _ in range(8):
        other = History(rng, empty(), window, tolerance)
        if rng.random() < 0.6:
            other.add([int(rng.choice(CHUNKS))])
        history.cache.extend(lm.RotatedKVCache.merge([other.cache]))
        history.items += other.items
        history.add(rng.choice(CHUNKS[3:], len(history.items)).tolist(), step=20)
        for _ in range(rng.integers(1, 5)):
            history.add([1] * len(history.items))
        chosen = rng.permutation(len(history.items))[:3].tolist()
        history.items = [history.items[i] for i in chosen]
        if rng.random() < 0.5:
            history.cache.filter(chosen)
        else:
            history.cache = lm.RotatedKVCache.merge([history.cache.extract(i) for i in chosen])


@pytest.mark.parametrize("converted_after", [0, 10, 75])
@pytest.mark.parametrize("kept", [20, 50])
def test_max_kv_size_keeps_the_first_tokens(kept, converted_after):
    history = History(np.random.default_rng(0), caches.RotatingKVCache(kept, 4), kept, 0.015, 4)
    for step in range(120):
        if step == converted_after:
            history.cache = lm.RotatedKVCache.from_cache(history.cache, SIZE, 8)
        history.add([1])


@pytest.mark.parametrize(
    ("kept", "chunks"),
    [(None, [2048]), (512, [256, 256, *[1] * 40]), (32, [1] * 320)],
    ids=["prompt", "window", "window of exact tokens"],
)
def test_memory_is_what_nbytes_says(kept, chunks):
    mx.synchronize()
    cache, before = lm.RotatedKVCache(4, window_size=kept), mx.get_active_memory()
    for count in chunks:
        rows = mx.ones((1, 8, count, 64)) + 1
        fetched = cache.update_and_fetch(rows, rows)
        mx.eval(base.scaled_dot_product_attention(rows, *fetched, cache, SCALE, "causal"))
    del rows, fetched
    mx.synchronize()
    # CUDA's allocator rounds each array up to whole pages.
    slack = 1.25 if mx.cuda.is_available() else 1.1
    assert mx.get_active_memory() - before < slack * cache.nbytes
