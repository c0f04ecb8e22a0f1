// (a - b) * c in float32, rounded once. A thread takes C::count vectors of C::width neighbours.
#pragma once

#include "math/magnitude.h"
#include "portable/math.h"
#include "portable/threads.h"
#include "portable/wide.h"
#include "scaled_gap/params.h"

namespace mk {
namespace scaled_gap {

template <typename C>
MK_INLINE void elementwise(const device typename C::A* a, const device typename C::B* b,
                           const device typename C::Factor* c, device typename C::Out* out,
                           constant Params<C::rank>& params, threadgroup float*,
                           Position position) {
  using Index = typename C::Index;
  Index first = ((Index(params.header.first_group) + position.group) * C::count * C::threads +
                 position.index) *
                C::width;
  Index size = Index(params.header.size);
  float x[C::count][3][C::width];
  MK_UNROLL
  for (int n = 0; n < C::count; n++) {
    Index index = min(Index(first + n * C::threads * C::width), Index(size - C::width));
    int64_t at[3] = {0, 0, 0};
    MK_UNROLL
    for (int d = 0; d < C::rank; d++) {
      Index extent = Index(params.dims[d].extent);
      int64_t coordinate = int64_t(d + 1 < C::rank ? index % extent : index);
      index /= extent;
      MK_UNROLL
      for (int i = 0; i < 3; i++) at[i] += coordinate * params.dims[d].strides[i];
    }
    to_floats(load_stepped<C::width, C::a_step>(a + at[0], params.dims[0].strides[0]), x[n][0]);
    if (C::subtracts)
      to_floats(load_stepped<C::width, C::b_step>(b + at[1], params.dims[0].strides[1]), x[n][1]);
    if (C::scales)
      to_floats(load_stepped<C::width, C::c_step>(c + at[2], params.dims[0].strides[2]), x[n][2]);
  }
  MK_UNROLL
  for (int n = 0; n < C::count; n++) {
    if constexpr (C::weighs) {
      MK_UNROLL
      for (int i = 0; i < C::width; i += 2) {
        thread float* z = x[n][0] + i;
        const auto magnitude = Magnitude<float, ScalarMath>::of(Complex<float>{z[0], z[1]});
        Complex<float> weighed = magnitude.times_power(params.header.exponent);
        z[0] = weighed.re, z[1] = weighed.im;
      }
    }
    MK_UNROLL
    for (int i = 0; i < C::width; i++) {
      if (C::subtracts) x[n][0][i] -= x[n][1][i];
      if (C::scales) x[n][0][i] = C::selects && x[n][2][i] == 0.0f ? 0.0f : x[n][0][i] * x[n][2][i];
    }
    Index index = first + n * C::threads * C::width;
    if (index < size) store_wide<C::width>(x[n][0], out + index);
  }
}

}  // namespace scaled_gap
}  // namespace mk
