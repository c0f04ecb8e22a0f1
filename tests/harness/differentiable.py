"""Derivatives of a call, by differences of its float64 reference."""

import dataclasses

import mlx.core as mx
import numpy as np

from mlx_kernels.reference import TOLERANCE, to_numpy

STEP = 1e-4
# About float32's rounding, so the slopes to the two sides part as far as that rounding can matter.
SIDE_STEP = 1e-6
# A slope below this is only the rounding of the differences.
CANCELLED = 1e-8


class Differentiable:
    """A call as a function of its floating operands alone."""

    def __init__(self, call):
        self.call = call
        self.slots = [i for i, a in enumerate(call.arrays) if mx.issubdtype(a.dtype, mx.inexact)]
        self.primals = self.pick(call.arrays)

    def pick(self, arrays):
        return [arrays[i] for i in self.slots]

    def direction(self):
        # Nowhere zero, so that the gradient counts also where an operand is zero.
        operands = self.pick(list(self.call.case.operands.values()))
        dense = (dataclasses.replace(operand, density=1.0) for operand in operands)
        return [operand.make(self.call.rng, self.call.dtype) for operand in dense]

    def cotangent(self):
        result = self.op(*self.primals)
        operand = next(iter(self.call.case.operands.values()))
        return dataclasses.replace(operand, shape=result.shape).make(self.call.rng, result.dtype)

    def op(self, *values):
        return self.call.op(*self.merged(self.call.arrays, values))

    def reference(self, at=None):
        return self.call.reference(
            *self.merged(map(to_numpy, self.call.arrays), at or list(map(to_numpy, self.primals)))
        )

    def derivative(self, *directions, at=None, ends=(STEP, -STEP)):
        """The reference's mixed derivative along the directions, by differences between `ends`."""
        at = at or [to_numpy(a) for a in self.primals]
        if not directions:
            return self.reference(at)
        moves = list(map(to_numpy, directions[0]))
        ahead, behind = (
            self.derivative(
                *directions[1:], at=[x + end * move for x, move in zip(at, moves, strict=True)]
            )
            for end in ends
        )
        # A constant infinity or NaN has no slope.
        change = np.subtract(ahead, behind, out=np.zeros_like(ahead), where=np.isfinite(ahead))
        return change / (ends[0] - ends[1])

    def assert_gradients(self, gradients, cotangent, *earlier, slack=1):
        """Projects each gradient on random directions, where the reference is a derivative."""
        for i, (gradient, primal) in enumerate(zip(gradients, self.primals, strict=True)):
            assert (gradient.shape, gradient.dtype) == (primal.shape, primal.dtype)
            # In half precision, one projection in thirty is too small to tell from zero. The
            # gradient's rounding is no smaller then, so the largest of three sets the tolerance.
            directions = [
                [d * (j == i) for j, d in enumerate(self.direction())]
                for _ in range(3 if primal.itemsize < 4 else 1)
            ]
            all_slopes = [self.derivative(*earlier, direction) for direction in directions]
            size = max(np.linalg.norm(to_numpy(cotangent) * slopes) for slopes in all_slopes)
            if size < CANCELLED and self.call.entry.cancels_slopes:
                size = np.linalg.norm(to_numpy(cotangent) * self.reference())
            for direction, slopes in zip(directions, all_slopes, strict=True):
                self.assert_projection([gradient], [direction[i]], cotangent, slopes, slack, size)

    def assert_projection(self, gradients, direction, cotangent, slopes, slack, least_size=0):
        """`slopes` is the result's derivative along `direction`, and sets the tolerance."""
        terms = (to_numpy(cotangent).conj() * slopes).ravel()
        pairs = zip(gradients, direction, strict=True)
        got = sum(np.vdot(to_numpy(gradient), to_numpy(move)).real for gradient, move in pairs)
        size = max(np.linalg.norm(terms), least_size)
        allowed = slack * (10 * TOLERANCE[self.call.dtype] * size + 1e-6)
        expected = terms.real.sum()
        assert abs(got - expected) <= allowed < np.inf, f"projects to {got}, not {expected}"

    def assert_derivatives_at_kinks(self):
        """At a tie or a threshold, a tangent lies between the slopes to its two sides.

        The gradient is that tangent's transpose. Results that are not finite are left out.
        """
        direction, finite = self.direction(), np.isfinite(self.reference())
        sides = [self.derivative(direction, ends=(step, 0)) for step in (SIDE_STEP, -SIDE_STEP)]
        tangent = mx.jvp(self.op, self.primals, direction)[1][0]
        got = np.where(finite, to_numpy(tangent), 0)
        slopes = sum(
            unit * np.clip(part(got), *np.sort([part(side) for side in sides], axis=0))
            for part, unit in ((np.real, 1), (np.imag, 1j))
        )
        # A tie of complex values is settled by the real parts, so the imaginary ones jump.
        tied = abs(np.real(sides[0] - sides[1])) > STEP * (1 + abs(sides[0]))
        slopes = np.where(tied, slopes.real + 1j * got.imag, slopes)
        size = np.linalg.norm(slopes.ravel()) + (got.size + 32) ** 0.5
        error = np.linalg.norm((got - slopes).ravel())
        assert error <= 20 * TOLERANCE[self.call.dtype] * size, f"tangent is off by {error:.1e}"
        cotangent = self.cotangent() * mx.array(finite)
        gradients = mx.vjp(self.op, self.primals, [cotangent])[1]
        self.assert_projection(gradients, direction, cotangent, got, 10 if self.is_single() else 2)

    def is_single(self):
        return self.call.dtype.size >= 4

    def merged(self, arrays, values):
        replaced = dict(zip(self.slots, values, strict=True))
        return [replaced.get(i, array) for i, array in enumerate(arrays)]
