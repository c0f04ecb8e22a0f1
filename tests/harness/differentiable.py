"""Derivatives of a call, by differences of its float64 reference."""

import dataclasses

import mlx.core as mx
import numpy as np

from mlx_kernels.reference import TOLERANCE, to_numpy

STEP = 1e-4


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

    def derivative(self, *directions, at=None):
        """The reference's mixed derivative along the directions, by central differences."""
        at = at or [to_numpy(a) for a in self.primals]
        if not directions:
            return self.call.reference(*self.merged(map(to_numpy, self.call.arrays), at))
        steps = [STEP * to_numpy(d) for d in directions[0]]
        ahead, behind = (
            self.derivative(
                *directions[1:], at=[x + sign * s for x, s in zip(at, steps, strict=True)]
            )
            for sign in (1, -1)
        )
        # A constant infinity or NaN has no slope.
        return np.subtract(ahead, behind, out=np.zeros_like(ahead), where=np.isfinite(ahead)) / (
            2 * STEP
        )

    def assert_gradients(self, gradients, cotangent, *earlier, slack=1):
        """Projects each gradient on a random direction, where the reference is a derivative."""
        for i, (gradient, primal) in enumerate(zip(gradients, self.primals, strict=True)):
            assert (gradient.shape, gradient.dtype) == (primal.shape, primal.dtype)
            direction = [d * (j == i) for j, d in enumerate(self.direction())]
            expected = np.vdot(to_numpy(cotangent), self.derivative(*earlier, direction)).real
            got = np.vdot(to_numpy(gradient), to_numpy(direction[i])).real
            size = np.linalg.norm(to_numpy(gradient).ravel())
            allowed = 10 * slack * TOLERANCE[self.call.dtype] * size + 1e-6 * slack
            assert abs(got - expected) <= allowed, f"gradient {i}: {got}, not {expected}"

    def merged(self, arrays, values):
        replaced = dict(zip(self.slots, values, strict=True))
        return [replaced.get(i, array) for i, array in enumerate(arrays)]
