// Maps one operator over broadcast arrays, in float32, and rounds once. A thread loads C::count
// vectors of C::width neighbours from each input before it computes any.
#pragma once

#include "metal/elementwise/operators.h"
#include "metal/portable/math.h"
#include "metal/portable/threads.h"
#include "metal/portable/wide.h"

namespace mk {
namespace elementwise {

template <typename C, int Input, typename T>
MK_INLINE void load_input(const device T* data, const thread int64_t* at, constant Dim& inner,
                          thread float (&to)[most_inputs][C::width]) {
  if constexpr (Input < input_count(C::op))
    to_floats(load_stepped<C::width, C::step(Input)>(data + at[Input], inner.strides[Input]),
              to[Input]);
}

// Inputs that the operator lacks repeat the first.
template <typename C>
MK_INLINE void map(const device typename C::In0* in0, const device typename C::In1* in1,
                   const device typename C::In2* in2, device typename C::Out* out,
                   constant Params<C::rank>& params, threadgroup float*, Position position) {
  using Index = typename C::Index;
  constexpr int inputs = input_count(C::op);
  Index first = ((Index(params.header.first_group) + position.group) * C::count * C::threads +
                 position.index) *
                C::width;
  constant Parameters& given = params.header.parameters;
  Index size = Index(params.header.size);
  float loaded[C::count][most_inputs][C::width];
  MK_UNROLL
  for (int n = 0; n < C::count; n++) {
    Index index = min(Index(first + n * C::threads * C::width), Index(size - C::width));
    int64_t at[most_inputs] = {};
    MK_UNROLL
    for (int d = 0; d < C::rank; d++) {
      Index extent = Index(params.dims[d].extent);
      int64_t coordinate = int64_t(d + 1 < C::rank ? index % extent : index);
      index /= extent;
      MK_UNROLL
      for (int i = 0; i < inputs; i++) at[i] += coordinate * params.dims[d].strides[i];
    }
    load_input<C, 0>(in0, at, params.dims[0], loaded[n]);
    load_input<C, 1>(in1, at, params.dims[0], loaded[n]);
    load_input<C, 2>(in2, at, params.dims[0], loaded[n]);
  }
  MK_UNROLL
  for (int n = 0; n < C::count; n++) {
    float results[C::width];
    MK_UNROLL
    for (int e = 0; e < C::width; e++) {
      float x[inputs + 1];
      MK_UNROLL
      for (int i = 0; i < inputs; i++) x[i] = loaded[n][i][e];
      if constexpr (takes_pairs(C::op)) x[inputs] = loaded[n][0][e ^ 1];
      results[e] = apply<C::op, MathFor<typename C::Out> >(x, {given.a, given.b, given.c, given.d});
    }
    Index index = first + n * C::threads * C::width;
    if (index < size) store_wide<C::width>(results, out + index);
  }
}

}  // namespace elementwise
}  // namespace mk
