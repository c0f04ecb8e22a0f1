"""Every op under MLX's function transforms, against differences of its float64 reference."""

import dataclasses
import itertools

import mlx.core as mx
import numpy as np
import pytest

from mlx_kernels.reference import to_numpy
from tests.harness.call import Call, assert_close
from tests.harness.differentiable import Differentiable
from tests.harness.table import (
    each_differentiable_case,
    each_differentiable_regime,
    each_thorough_case,
    each_typical_case,
)


@each_differentiable_case
def test_jvp(backend, entry, case):
    f = Differentiable(Call(entry, case))
    direction = f.direction()
    assert_close(mx.jvp(f.op, f.primals, direction)[1][0], f.derivative(direction), slack=2)


@each_differentiable_case
def test_real_primal_takes_the_real_part_of_a_tangent(entry, case):
    f = Differentiable(Call(entry, case))
    direction = f.direction()
    tangents = [d * (1 + 2j) for d in direction]
    assert_close(mx.jvp(f.op, f.primals, tangents)[1][0], f.derivative(direction), slack=2)


@each_differentiable_case
@pytest.mark.parametrize("dtype", [mx.float32, mx.bfloat16, mx.complex64], ids=str)
def test_vjp(backend, entry, case, dtype):
    if dtype not in entry.dtypes:
        pytest.skip("not a dtype of this op")
    f = Differentiable(Call(entry, case, dtype))
    cotangent = f.cotangent()
    f.assert_gradients(mx.vjp(f.op, f.primals, [cotangent])[1], cotangent)


@each_differentiable_regime
def test_derivatives_in_every_regime(backend, entry, case):
    if backend.simulated_threads and not case.has_several_launches:
        pytest.skip("the simulator takes the regimes that have several launches")
    dtype = mx.complex64 if mx.complex64 in case.dtypes else mx.float32
    f = Differentiable(Call(entry, case, dtype))
    if entry.has_kinks:
        f.assert_derivatives_at_kinks()
    else:
        cotangent = f.cotangent()
        f.assert_gradients(mx.vjp(f.op, f.primals, [cotangent])[1], cotangent, slack=2)


@each_differentiable_case
@pytest.mark.parametrize("outer", ["jvp of vjp", "vjp of vjp", "vjp of jvp"])
def test_second_derivative(backend, entry, case, outer):
    f = Differentiable(Call(entry, case))
    cotangent, direction = f.cotangent(), f.direction()

    def gradients(*primals):
        return mx.vjp(f.op, primals, [cotangent])[1]

    def tangent(*primals):
        return mx.jvp(f.op, primals, direction)[1]

    second = {
        "jvp of vjp": lambda: mx.jvp(gradients, f.primals, direction),
        "vjp of vjp": lambda: mx.vjp(gradients, f.primals, direction),
        "vjp of jvp": lambda: mx.vjp(tangent, f.primals, [cotangent]),
    }[outer]()[1]
    f.assert_gradients(second, cotangent, direction, slack=10)


def mapped_reference(function, arrays, in_axes):
    size = next(a.shape[axis] for a, axis in zip(arrays, in_axes, strict=True) if axis is not None)
    slices = (
        [a if axis is None else a.take(i, axis) for a, axis in zip(arrays, in_axes, strict=True)]
        for i in range(size)
    )
    return np.stack([function(*arguments) for arguments in slices])


def choices_of_mapped_operands(count):
    """Each alone, and all together."""
    return {tuple(i == j for j in range(count)) for i in range(count)} | {(True,) * count}


@each_thorough_case
@pytest.mark.parametrize("axis", [0, -1])
def test_vmap(backend, entry, case, axis):
    call = Call(entry, case)
    batched = [mx.contiguous(mx.moveaxis(a, 0, axis)) for a in call.fresh_arrays(batch=(3,))]
    for mapped in sorted(choices_of_mapped_operands(len(batched))):
        arrays = [b if m else a for a, b, m in zip(call.arrays, batched, mapped, strict=True)]
        in_axes = tuple(axis if m else None for m in mapped)
        expected = mapped_reference(call.reference, list(map(to_numpy, arrays)), in_axes)
        assert_close(mx.vmap(call.op, in_axes)(*arrays), expected)


@each_thorough_case
def test_nested_vmap_over_different_operands(backend, entry, case):
    call = Call(entry, case)
    rest = len(call.arrays) - 1
    arrays = [call.fresh_arrays(batch=(3, 2))[0], *call.fresh_arrays(batch=(2,))[1:]]
    inner, outer = (0,) * (rest + 1), (0,) + (None,) * rest
    expected = mapped_reference(
        lambda *a: mapped_reference(call.reference, a, inner), list(map(to_numpy, arrays)), outer
    )
    assert_close(mx.vmap(mx.vmap(call.op, inner), outer)(*arrays), expected)


@each_differentiable_case
def test_grad_and_vmap_in_either_order(backend, entry, case):
    f = Differentiable(Call(entry, case))
    cotangent, count = f.cotangent(), len(f.primals)
    batched = f.pick(f.call.fresh_arrays(batch=(2,)))

    def gradients(*primals):
        return mx.vjp(f.op, primals, [cotangent])[1]

    for mapped in sorted(choices_of_mapped_operands(count)):
        arrays = [b if m else a for a, b, m in zip(f.primals, batched, mapped, strict=True)]
        in_axes = tuple(0 if m else None for m in mapped)
        singles = [
            gradients(*(a[i] if m else a for a, m in zip(arrays, mapped, strict=True)))
            for i in range(2)
        ]
        inside = mx.vmap(gradients, in_axes)(*arrays)
        outside = mx.vjp(mx.vmap(f.op, in_axes), arrays, [mx.stack([cotangent] * 2)])[1]
        for j in range(count):
            expected = np.stack([to_numpy(single[j]) for single in singles])
            assert_close(inside[j], expected, slack=4)
            assert_close(outside[j], expected if mapped[j] else expected.sum(0), slack=4)


@each_thorough_case
def test_compile(backend, entry, case):
    call = Call(entry, case)
    compiled = mx.compile(call.op)
    call.check(call.arrays, compiled)
    call.check(call.fresh_arrays(), compiled)


def resized_calls(entry, case):
    yield Call(entry, case)
    for shapes in case.resized:
        operands = {
            name: dataclasses.replace(operand, shape=shapes.get(name, operand.shape))
            for name, operand in case.operands.items()
        }
        yield Call(entry, dataclasses.replace(case, operands=operands))


@each_typical_case
def test_shapeless_compile_from_any_first_shape(backend, entry, case):
    calls = list(resized_calls(entry, case))
    for first in range(len(calls)):
        compiled = mx.compile(lambda *arrays: calls[0].op(*arrays), shapeless=True)
        for call in itertools.chain(calls[first:], calls[:first]):
            call.check(call.arrays, compiled)


@each_differentiable_case
def test_shapeless_compile_of_gradients_from_any_first_shape(backend, entry, case):
    functions = [Differentiable(call) for call in resized_calls(entry, case)]

    def gradients(cotangent, *arrays):
        def op(*values):
            return functions[0].call.op(*functions[0].merged(arrays, values))

        return mx.vjp(op, functions[0].pick(arrays), [cotangent])[1]

    for first in range(len(functions)):
        compiled = mx.compile(lambda *arrays: gradients(*arrays), shapeless=True)
        for f in itertools.chain(functions[first:], functions[:first]):
            cotangent = f.cotangent()
            f.assert_gradients(compiled(cotangent, *f.call.arrays), cotangent)


@each_thorough_case
def test_shapeless_gradient_with_a_stale_cotangent_stays_in_bounds(backend, entry, case):
    """The simulator faults on a stray access. Elsewhere one may show as a value out of range."""
    functions = [Differentiable(call) for call in resized_calls(entry, case)]
    f = min(functions, key=lambda f: f.primals[0].size)
    cotangent = f.cotangent()

    def gradients(*arrays):
        return mx.vjp(lambda *x: f.call.op(*f.merged(arrays, x)), f.pick(arrays), [cotangent])[1]

    compiled = mx.compile(gradients, shapeless=True)
    for g in (f, *functions):
        try:
            results = compiled(*g.call.arrays)
        except ValueError:
            assert g is not f
        else:
            assert all(np.all(abs(to_numpy(result)) < 1e4) for result in results)


@each_differentiable_case
@pytest.mark.parametrize("outer", ["jvp of vjp", "vjp of vjp"])
@pytest.mark.usefixtures("fusing_on_request")
def test_shapeless_compile_of_second_derivatives(entry, case, outer):
    functions = [Differentiable(call) for call in resized_calls(entry, case)]
    f = functions[0]

    def second(cotangent, direction, arrays):
        def gradients(*primals):
            return mx.vjp(lambda *x: f.call.op(*f.merged(arrays, x)), primals, [cotangent])[1]

        return (mx.jvp if outer == "jvp of vjp" else mx.vjp)(gradients, f.pick(arrays), direction)[
            1
        ]

    for first in range(len(functions)):
        compiled = mx.compile(lambda *inputs: second(*inputs), shapeless=True)
        for g in itertools.chain(functions[first:], functions[:first]):
            inputs = g.cotangent(), g.direction(), g.call.arrays
            try:
                results = compiled(*inputs)
            except ValueError:
                # The jvp of MLX's elementwise ops keeps the traced shapes, unless it is fused.
                assert outer == "jvp of vjp" and g is not functions[first]
                continue
            for got, expected in zip(results, second(*inputs), strict=True):
                assert_close(got, to_numpy(expected), slack=4)


@each_thorough_case
def test_shapeless_compile_of_vmap_is_right_or_refused(entry, case):
    calls = list(resized_calls(entry, case))
    for mapped, order, sizes in itertools.product(
        sorted(choices_of_mapped_operands(len(case.operands))),
        (calls, calls[::-1]),
        ([1, 2, 3], [2, 2, 2]),
    ):
        in_axes = tuple(0 if m else None for m in mapped)
        op = mx.vmap(calls[0].op, in_axes)
        compiled = mx.compile(lambda *arrays, op=op: op(*arrays), shapeless=True)
        for size, call in zip(sizes, itertools.cycle(order), strict=False):
            batched = call.fresh_arrays(batch=(size,))
            arrays = [b if m else a for a, b, m in zip(call.arrays, batched, mapped, strict=True)]
            expected = mapped_reference(call.reference, list(map(to_numpy, arrays)), in_axes)
            assert_close(op(*arrays), expected)
            try:
                got = compiled(*arrays)
            except ValueError as error:
                # Each of several windows or filterbanks is a call of its own, on a slice.
                assert "Slice" in str(error)
            else:
                assert_close(got, expected)
