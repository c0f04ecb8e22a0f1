// Lists, in threadgroup memory, the entries of a slab of k that a tile needs. Streaming then
// has no gaps, however few are kept.
#pragma once

#include "metal/matmul/gemv/vectors.h"
#include "metal/portable/threads.h"

namespace mk {
namespace gemv {

// For a column-major matrix the list also holds the vectors' values, ready to multiply by.
template <typename C>
struct KeptList {
  MK_CONST int value_count = C::along_k ? 0 : C::vectors;

  threadgroup float* values;

  MK_INLINE threadgroup uint* depths() const thread {
    return reinterpret_cast<threadgroup uint*>(values + C::slab * value_count);
  }
};

// Leaves the vectors' values at this depth in x, if there is one for each.
template <typename C>
MK_INLINE bool is_kept(const thread Operands<C>& operands, uint row, uint first_column, uint depth,
                       thread float* x) {
  float scale = C::lists_lhs ? operands.lhs_scale(row, depth) : 1.0f;
  bool kept = !C::has_rhs_mask && !C::has_threshold;
  MK_UNROLL
  for (int v = 0; v < C::vectors; v++) {
    uint column = min(first_column + v, operands.n() - 1);
    float values[part_depth<C>()];
    load_vector(operands, depth, column, values);
    x[v] = values[0] * scale;
    MK_UNROLL
    for (int e = 0; e < part_depth<C>(); e++) {
      // Without a threshold a zero is an ordinary value, and 0 * NaN is NaN.
      if (C::has_threshold) kept |= values[e] != 0.0f;
      if (!C::has_threshold && e % (1 << C::k_shift) == 0)
        kept |= operands.rhs_scale(depth + e, column) != 0.0f;
    }
  }
  return kept & (scale != 0.0f);
}

// Returns how many entries of [first, end) it put in the list, in order.
template <typename C>
MK_INLINE uint list_kept(const thread Operands<C>& operands, uint row, uint first_column,
                         uint first, uint end, KeptList<C> list, uint index) {
  constexpr int rounds = C::slab / C::threads;
  threadgroup uint* counts = list.depths() + C::slab;
  uint simdgroup = index / simd_lanes, lane = index % simd_lanes;
  uint start = first + (simdgroup * rounds * simd_lanes + lane) * entry_depth<C>();
  bool kept[rounds];
  float x[rounds][C::vectors];
  MK_UNROLL
  for (int i = 0; i < rounds; i++) {
    uint depth = start + i * simd_lanes * entry_depth<C>();
    kept[i] =
        is_kept(operands, row, first_column, depth < end ? depth : first, x[i]) & (depth < end);
  }
  uint slots[rounds], count = 0;
  MK_UNROLL
  for (int i = 0; i < rounds; i++) {
    uint votes = ballot(kept[i]);
    slots[i] = count + popcount(votes & ((1u << lane) - 1));
    count += popcount(votes);
  }
  if (lane == 0) counts[simdgroup] = count;
  barrier();
  uint before = 0, total = 0;
  MK_UNROLL
  for (uint s = 0; s < C::threads / simd_lanes; s++) {
    before += s < simdgroup ? counts[s] : 0;
    total += counts[s];
  }
  MK_UNROLL
  for (int i = 0; i < rounds; i++) {
    if (!kept[i]) continue;
    list.depths()[before + slots[i]] = start + i * simd_lanes * entry_depth<C>();
    if constexpr (!C::along_k)
      write_wide<C::vectors>(x[i], list.values + (before + slots[i]) * C::vectors);
  }
  barrier();
  return total;
}

}  // namespace gemv
}  // namespace mk
