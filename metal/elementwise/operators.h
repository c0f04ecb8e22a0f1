// Every elementwise operator, once. V is a float on a GPU and a SIMD vector on the CPU, and Math
// has the functions that differ between them.
//
// An operator sees the two parts of a complex value as two real values. If it `takes_pairs`, the
// other part of input 0 follows its inputs.
#pragma once

#include "metal/elementwise/gate.h"
#include "metal/math/magnitude.h"

namespace mk {
namespace elementwise {

template <int Op, typename Math, typename V>
MK_INLINE V apply(const MK_THREAD V* x, Parameters p) {
  V zero = Math::template number<V>(0);
  if constexpr (Op == op_multiply) {
    return x[0] * x[1];
  } else if constexpr (Op == op_subtract) {
    return x[0] - x[1];
  } else if constexpr (Op == op_add) {
    return x[0] * p.a + x[1] * p.b;
  } else if constexpr (Op >= op_gate) {
    const auto gate = Gate<V, Math>::of(x[0], x[1], p);
    if constexpr (Op == op_gate) return gate.value();
    return (Op == op_gate_slope_by_gate ? gate.slope_by_gate(p) : gate.slope_by_input()) * x[2];
  } else if constexpr (Op == op_scale_difference) {
    return (x[0] - x[1]) * x[2];
  } else if constexpr (Op == op_keep) {
    return x[1] != zero ? x[0] : zero;
  } else if constexpr (Op == op_scale_by_ratio) {
    return x[2] <= p.a ? zero : x[0] * (x[1] / x[2]);
  } else {
    static_assert(Op == op_scale_by_magnitude, "Each operator needs a formula.");
    const auto magnitude = Magnitude<V, Math>::of(Complex<V>{x[0], x[2]});
    return magnitude.times_power(p.a).re * x[1];
  }
}

}  // namespace elementwise
}  // namespace mk
