"""The harness's own checks of derivatives catch faults that are planted in a right op."""

import dataclasses

import mlx.core as mx
import pytest

from tests.harness.call import Call
from tests.harness.differentiable import Differentiable
from tests.harness.table import ENTRIES

FAULTS = {"infinite": mx.inf, "NaN": mx.nan, "zero": 0.0, "doubled": 2.0}

each_op = pytest.mark.parametrize("name", ["hadamard_transform", "max", "std", "prod"])
each_fault = pytest.mark.parametrize("fault", FAULTS)
each_dtype = pytest.mark.parametrize("dtype", [mx.float32, mx.bfloat16], ids=str)


def planted(name, dtype, gradient_factor=1.0, tangent_factor=1.0):
    """The op's first case, with right values and with derivatives that are multiplied."""
    entry = next(entry for entry in ENTRIES if entry.name == name)

    def op(*arguments, **options):
        spoil = mx.custom_function(lambda y: y)
        spoil.vjp(lambda _, cotangent, __: cotangent * gradient_factor)
        spoil.jvp(lambda _, tangent: tangent * tangent_factor)
        return spoil(entry.op(*arguments, **options))

    return Differentiable(Call(dataclasses.replace(entry, op=op), entry.typical[0], dtype))


def check_gradients(f):
    cotangent = f.cotangent()
    f.assert_gradients(mx.vjp(f.op, f.primals, [cotangent])[1], cotangent)


@each_op
@each_dtype
def test_checks_pass_when_nothing_is_planted(name, dtype):
    check_gradients(planted(name, dtype))
    planted(name, dtype).assert_derivatives_at_kinks()


@each_op
@each_dtype
@each_fault
def test_gradient_check_catches(name, dtype, fault):
    with pytest.raises(AssertionError, match="projects to"):
        check_gradients(planted(name, dtype, FAULTS[fault]))


@each_op
@each_fault
def test_check_at_kinks_catches(name, fault):
    with pytest.raises(AssertionError, match="projects to"):
        planted(name, mx.float32, FAULTS[fault]).assert_derivatives_at_kinks()
    # The two are still each other's transpose.
    with pytest.raises(AssertionError, match="tangent is off"):
        planted(name, mx.float32, FAULTS[fault], FAULTS[fault]).assert_derivatives_at_kinks()
