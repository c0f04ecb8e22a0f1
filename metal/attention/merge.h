// Joins the results of splits of the keys, each weighted by its share of the softmax's sum.
#pragma once

#include "metal/attention/arrays.h"
#include "metal/portable/math.h"

namespace mk {
namespace attention {

// A threadgroup takes 32 values of one row, and its simdgroups take the splits in turn. Results lie
// by query and then by head, and their lse by head and then by query.
template <typename C>
MK_INLINE void merge(const device float* results, const device float* logarithms,
                     device typename C::T* out, device typename C::Lse* lse,
                     constant MergeParams& params, threadgroup float* memory, Position position) {
  constexpr uint per_row = (C::value_size + simd_lanes - 1) / simd_lanes,
                 shares = C::threads / simd_lanes;
  uint group = uint(params.first_group) + position.group, row = group / per_row;
  uint lane = position.index % simd_lanes, value = group % per_row * simd_lanes + lane;
  uint item = row / params.heads / params.queries;
  uint statistic = (item * params.heads + row % params.heads) * params.queries +
                   row / params.heads % params.queries;
  logarithms += statistic;
  int64_t at = int64_t(row) * C::value_size + min(value, uint(C::value_size - 1));

  float peak = minus_infinity();
  for (uint split = lane; split < params.splits; split += simd_lanes)
    peak = max(peak, logarithms[split * params.rows]);
  MK_UNROLL
  for (int mask = 1; mask < simd_lanes; mask *= 2) peak = max(peak, shuffle_xor(peak, mask));
  float reference = peak == minus_infinity() ? 0.0f : peak, total = 0.0f, sum = 0.0f;
  for (uint split = position.index / simd_lanes; split < params.splits; split += shares) {
    float weight = ScalarMath::exp(logarithms[split * params.rows] - reference);
    total += weight;
    sum = fma(weight, results[split * params.rows * C::value_size + at], sum);
  }
  memory[position.index] = sum;
  memory[C::threads + position.index] = total;
  barrier();
  if (position.index >= simd_lanes || value >= C::value_size) return;
  MK_UNROLL
  for (uint share = 1; share < shares; share++) {
    sum += memory[share * simd_lanes + lane];
    total += memory[C::threads + share * simd_lanes + lane];
  }
  out[at] = typename C::T(total == 0.0f ? 0.0f : sum / total);
  if (C::writes_lse && value == 0)
    lse[statistic] = typename C::Lse(reference + ScalarMath::log(total));
}

}  // namespace attention
}  // namespace mk
