"""The matrix for each length is a storage format. These tests freeze it."""

import hashlib
from pathlib import Path

import numpy as np
import pytest

import mlx_kernels as mk
from mlx_kernels._hadamard_orders import matrix_of_order, order_for
from mlx_kernels.reference import to_numpy
from tests.hadamard.test_hadamard import MODEL_SIZES

# Each line: an order, and the start of the SHA-256 of its matrix as row-major int8.
# Lines may be added, for odd parts that have none. None may change.
LINES = Path(__file__).with_name("checksums.txt").read_text().splitlines()
CHECKSUMS = {int(order): digest for order, digest in map(str.split, LINES)}


@pytest.mark.parametrize("order", CHECKSUMS)
def test_matrix_is_orthogonal_and_unchanged(order):
    matrix = to_numpy(mk.hadamard_matrix(order))
    np.testing.assert_array_equal(matrix @ matrix.T, order * np.eye(order))
    assert hashlib.sha256(matrix.astype(np.int8).tobytes()).hexdigest()[:16] == CHECKSUMS[order]


def test_each_length_keeps_its_order():
    expected = {order << k: order for order in CHECKSUMS for k in range(16)}
    assert {n: order_for(n) for n in expected} == expected
    assert not any(order_for(n) for n in range(1, 1 << 15) if n not in expected)
    assert all(order_for(n) == order for order, sizes in MODEL_SIZES.items() for n in sizes)


@pytest.mark.parametrize(("order", "power"), [(1, 1024), (20, 4), (36, 32)])
def test_matrix_is_the_kronecker_product(order, power):
    index = np.arange(power)
    parity = np.vectorize(lambda bits: int(bits).bit_count() % 2)(index[:, None] & index)
    expected = np.kron(matrix_of_order(order), 1 - 2 * parity)
    np.testing.assert_array_equal(to_numpy(mk.hadamard_matrix(order * power)), expected)


def test_paley_one_follows_the_quadratic_residues():
    residues = {i * i % 43 for i in range(1, 43)}
    core = [[1 if i == j or (i - j) % 43 in residues else -1 for j in range(43)] for i in range(43)]
    assert matrix_of_order(44).tolist() == [[1] * 44] + [[-1, *row] for row in core]


@pytest.mark.parametrize("n", [0, -4, 6, 92, 1 << 17])
def test_other_sizes_are_refused(n):
    with pytest.raises(ValueError, match=rf"\[hadamard_matrix\] .* n = {n}\."):
        mk.hadamard_matrix(n)
