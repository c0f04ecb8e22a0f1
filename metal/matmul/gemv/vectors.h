// The vectors' values, with their mask and threshold applied as they are loaded.
#pragma once

#include "metal/matmul/operands.h"
#include "metal/portable/wide.h"

namespace mk {
namespace gemv {

using matmul::Operands;

// An entry is what a thread takes along k at once: a chunk of a row, or one column.
template <typename C>
constexpr int entry_depth() {
  return C::along_k ? C::chunk : 1;
}

// The values along k that are multiplied at once. A quantized entry would take too many registers.
template <typename C>
constexpr int part_depth() {
  return entry_depth<C>() < 8 ? entry_depth<C>() : 8;
}

template <typename C>
MK_INLINE void load_vector(const thread Operands<C>& operands, uint depth, uint column,
                           thread float* x) {
  constexpr int count = part_depth<C>();
  const device typename C::T* from = operands.b + operands.at(matmul::role_b, depth, column);
  if constexpr (C::b_packed) {
    load_wide<count>(from, x);
  } else {
    MK_UNROLL
    for (int e = 0; e < count; e++) x[e] = float(from[e * operands.row_stride(matmul::role_b)]);
  }
  float scale = 1.0f;
  MK_UNROLL
  for (int e = 0; e < count; e++) {
    if constexpr (C::has_threshold) {
      float limit =
          C::threshold_array
              ? float(operands.threshold[operands.at(matmul::role_threshold, depth + e, column)])
              : operands.params->header.threshold;
      x[e] = abs(x[e]) <= limit ? 0.0f : x[e];
    }
    if constexpr (C::has_rhs_mask) {
      if (e % (1 << C::k_shift) == 0) scale = operands.rhs_scale(depth + e, column);
      x[e] = scale != 0.0f ? x[e] * scale : 0.0f;
    }
  }
}

}  // namespace gemv
}  // namespace mk
