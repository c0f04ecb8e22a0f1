"""The matrices H_m of H = kron(H_m, H_2^k).

Users store weights that were rotated by these, so neither the order chosen for a length nor any
entry may ever change.
"""

import itertools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from mlx_kernels import _ext

MAX_ORDER = 1024
SLOANE_ORDERS = (12, 20, 28)

Matrix = NDArray[np.int8]
Integers = NDArray[np.int64]


def order_for(n: int) -> int | None:
    """The smallest m with n = m * 2^k for which there is a matrix."""
    order = n // (n & -n)
    while order <= min(n, MAX_ORDER):
        if order == 1 or order in SLOANE_ORDERS or _paley_construction(order):
            return order
        order *= 2
    return None


def matrix_of_order(order: int) -> Matrix:
    if order == 1:
        return np.ones((1, 1), np.int8)
    if order in SLOANE_ORDERS:
        rows = np.array([_ext.hadamard_small_order_row(order, row) for row in range(order)])
        return np.asarray(1 - 2 * (rows[:, None] >> np.arange(order) & 1), np.int8)
    construction = _paley_construction(order)
    assert construction is not None
    return construction(order).astype(np.int8)


def _paley_construction(order: int) -> Callable[[int], Integers] | None:
    if order % 4 == 0 and _prime_power(order - 1):
        return _paley_one
    if order % 8 == 4 and _prime_power(order // 2 - 1):
        return _paley_two
    return None


def _paley_one(order: int) -> Integers:
    return _bordered_residues(order - 1, left=-1) + np.eye(order, dtype=np.int64)


def _paley_two(order: int) -> Integers:
    conference = _bordered_residues(order // 2 - 1, left=1)
    identity = np.eye(order // 2, dtype=np.int64)
    return np.kron(conference, [[1, 1], [1, -1]]) + np.kron(identity, [[1, -1], [-1, -1]])


def _bordered_residues(q: int, left: int) -> Integers:
    """[[0, 1...], [left..., Q]], where Q[i, j] is the quadratic character of a_i - a_j in GF(q)."""
    factors = _prime_power(q)
    assert factors is not None
    prime, degree = factors
    place_values = prime ** np.arange(degree)
    # Element i is the polynomial whose coefficients are i's digits, lowest first.
    elements = np.arange(q)[:, None] // place_values % prime
    modulus = _first_irreducible(prime, degree)
    squares = [_remainder(np.convolve(e, e), modulus, prime) @ place_values for e in elements]
    character = np.full(q, -1)
    character[squares] = 1
    character[0] = 0

    result = np.zeros((q + 1, q + 1), np.int64)
    result[0, 1:] = 1
    result[1:, 0] = left
    result[1:, 1:] = character[(elements[:, None] - elements) % prime @ place_values]
    return result


def _prime_power(q: int) -> tuple[int, int] | None:
    """(p, r) such that q = p^r."""
    prime = next((p for p in range(2, q + 1) if q % p == 0), None)
    if prime is None:
        return None
    return next(((prime, r) for r in range(1, q.bit_length() + 1) if prime**r == q), None)


def _monic(prime: int, degree: int) -> list[Integers]:
    """Lowest coefficient first, in lexicographic order from the highest coefficient down."""
    return [np.array([*c[::-1], 1]) for c in itertools.product(range(prime), repeat=degree)]


def _first_irreducible(prime: int, degree: int) -> Integers:
    divisors = [f for d in range(1, degree // 2 + 1) for f in _monic(prime, d)]
    return next(
        candidate
        for candidate in _monic(prime, degree)
        if all(_remainder(candidate, divisor, prime).any() for divisor in divisors)
    )


def _remainder(polynomial: Integers, monic: Integers, prime: int) -> Integers:
    rest, degree = polynomial % prime, len(monic) - 1
    for top in range(len(rest) - 1, degree - 1, -1):
        rest[top - degree : top + 1] = (rest[top - degree : top + 1] - rest[top] * monic) % prime
    return rest[:degree]
