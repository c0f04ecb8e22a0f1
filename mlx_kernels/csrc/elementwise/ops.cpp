// Each op names its operator in metal/elementwise/operators.h, and gives its derivatives.
#include "csrc/elementwise/ops.h"

#include "csrc/elementwise/primitive.h"
#include "mlx/ops.h"

namespace mk::elementwise {

mx::array multiply(const mx::array& a, const mx::array& b, mx::Dtype dtype, mx::Stream stream) {
  auto slope_times = [](const Call& c, int input, const mx::array& change) {
    if (input == 0) return multiply(change, c.x[1], c.dtype, c.stream);
    // b is real, so a complex change is the result's cotangent.
    if (change.dtype() == mx::complex64)
      return mx::multiply(mx::conjugate(c.x[0], c.stream), change, c.stream);
    return multiply(c.x[0], change, c.dtype, c.stream);
  };
  return map(op_multiply, {{a, b}, {}, dtype, stream}, {slope_times});
}

mx::array subtract(const mx::array& a, const mx::array& b, mx::Dtype dtype, mx::Stream stream) {
  auto slope_times = [](const Call& c, int input, const mx::array& change) {
    mx::array cast = mx::astype(change, c.dtype, c.stream);
    return input == 0 ? cast : mx::negative(cast, c.stream);
  };
  return map(op_subtract, {{a, b}, {}, dtype, stream}, {slope_times});
}

mx::array add(const mx::array& a, const mx::array& b, float of_a, float of_b, mx::Dtype dtype,
              mx::Stream stream) {
  auto slope_times = [](const Call& c, int input, const mx::array& change) {
    float factor = input == 0 ? c.parameters.a : c.parameters.b;
    return factor == 1 ? mx::astype(change, c.dtype, c.stream)
                       : multiply(change, mx::array(factor), c.dtype, c.stream);
  };
  return map(op_add, {{a, b}, {of_a, of_b}, dtype, stream}, {slope_times});
}

mx::array scale_difference(const mx::array& a, const mx::array& b, const mx::array& c,
                           mx::Dtype dtype, mx::Stream stream) {
  auto slope_times = [](const Call& c, int input, const mx::array& change) {
    if (input == 2) return scale_difference(c.x[0], c.x[1], change, c.dtype, c.stream);
    mx::array scaled = multiply(change, c.x[2], c.dtype, c.stream);
    return input == 0 ? scaled : mx::negative(scaled, c.stream);
  };
  return map(op_scale_difference, {{a, b, c}, {}, dtype, stream}, {slope_times});
}

mx::array keep(const mx::array& a, const mx::array& kept, mx::Dtype dtype, mx::Stream stream) {
  auto slope_times = [](const Call& c, int, const mx::array& change) {
    return keep(change, c.x[1], c.dtype, c.stream);
  };
  return map(op_keep, {{a, kept}, {}, dtype, stream}, {slope_times});
}

mx::array scale_by_ratio(const mx::array& a, const mx::array& b, const mx::array& c, float least,
                         mx::Stream stream) {
  auto formula = [](const Call& c) {
    mx::Stream s = c.stream;
    mx::array least(c.parameters.a), inverse = mx::reciprocal(mx::maximum(c.x[2], least, s), s);
    mx::array ratio =
        multiply(keep(inverse, mx::greater(c.x[2], least, s), c.dtype, s), c.x[1], c.dtype, s);
    return multiply(c.x[0], ratio, c.dtype, s);
  };
  return map(op_scale_by_ratio, {{a, b, c}, {least}, mx::float32, stream}, {.formula = formula});
}

mx::array scale_by_magnitude(const mx::array& z, float exponent, const mx::array& b,
                             mx::Stream stream) {
  auto formula = [](const Call& c) {
    mx::Stream s = c.stream;
    auto times = [&](const mx::array& a, const mx::array& b) { return multiply(a, b, c.dtype, s); };
    // In units of its larger part, the square of z is in range.
    mx::array z = c.x[0], one(1.0f);
    mx::array unit = mx::maximum(mx::abs(mx::real(z, s), s), mx::abs(mx::imag(z, s), s), s);
    mx::array nonzero = mx::greater_equal(unit, mx::array(std::numeric_limits<float>::min()), s);
    unit = mx::stop_gradient(mx::where(nonzero, unit, one, s), s);
    z = times(z, mx::reciprocal(unit, s));
    mx::array squares = mx::add(mx::square(mx::real(z, s), s), mx::square(mx::imag(z, s), s), s);
    mx::array power = mx::power(mx::where(mx::stop_gradient(nonzero, s), squares, one, s),
                                mx::array(c.parameters.a / 2), s);
    z = keep(times(z, power), nonzero, c.dtype, s);
    return times(times(z, mx::power(unit, mx::array(c.parameters.a + 1), s)), c.x[1]);
  };
  return map(op_scale_by_magnitude, {{z, b}, {exponent}, mx::complex64, stream},
             {.formula = formula});
}

}  // namespace mk::elementwise
