// A masked matrix times up to eight vectors, as dot products that stream the kept parts of the
// matrix once. C::k_lanes threads share each set of rows, and add their sums at the end.
#pragma once

#include "metal/matmul/gemv/kept_list.h"
#include "metal/matmul/gemv/rows.h"

namespace mk {
namespace gemv {

template <typename C>
struct Group {
  MK_CONST uint row_lanes = C::threads / C::k_lanes;
  MK_CONST uint tile_rows = row_lanes * C::rows;
  // Threads next to each other read memory next to each other.
  MK_CONST uint k_lane_step = C::along_k ? 1 : row_lanes;
  MK_CONST uint simd_k_lanes = k_lane_step >= simd_lanes               ? 1
                               : C::k_lanes * k_lane_step < simd_lanes ? C::k_lanes
                                                                       : simd_lanes / k_lane_step;

  Rows<C> rows;
  uint index, row_lane, k_lane, first_row;

  MK_INLINE void start(const thread Operands<C>& operands, uint first_column) thread {
    row_lane = C::along_k ? index / C::k_lanes : index % row_lanes;
    k_lane = index / k_lane_step % C::k_lanes;
    rows.first_row = first_row + row_lane * C::rows;
    rows.first_column = first_column;
    rows.start(operands);
  }

  // The same for all threads, unlike Rows::wanted.
  MK_INLINE bool is_skipped(const thread Operands<C>& operands) const thread {
    bool skipped = C::has_out_mask && tile_rows <= 1 << C::m_shift;
    MK_UNROLL
    for (int v = 0; v < C::vectors; v++) {
      skipped &=
          operands.out_scale(first_row, min(rows.first_column + v, operands.n() - 1)) == 0.0f;
    }
    return skipped;
  }

  MK_INLINE void add(const thread Operands<C>& operands, KeptList<C> list) thread {
    constexpr uint slab_depth = C::slab * entry_depth<C>();
    for (uint first = 0, end = operands.k(); first < end;
         first += C::listed ? slab_depth : end - first) {
      uint count = (end - first) / entry_depth<C>();
      if constexpr (C::listed)
        count = list_kept(operands, first_row, rows.first_column, first,
                          min(end, first + slab_depth), list, index);
      MK_NO_UNROLL
      for (uint entry = k_lane; entry < count; entry += C::batch * C::k_lanes) {
        rows.add(operands, list, first, entry, count);
      }
    }
  }

  // Sums over k lanes in a fixed order: by shuffles, and then through threadgroup memory.
  MK_INLINE void write(const thread Operands<C>& operands, threadgroup float* memory) thread {
    constexpr uint slots = C::k_lanes / simd_k_lanes;
    constexpr uint together = C::vectors_at_once;
    MK_UNROLL
    for (uint first = 0; first < C::vectors; first += together) {
      if (C::listed || first > 0) barrier();
      MK_UNROLL
      for (uint i = 0; i < together * C::rows; i++) {
        float sum = rows.sums[i % C::rows][first + i / C::rows];
        MK_UNROLL
        for (uint mask = 1; mask < simd_k_lanes; mask *= 2)
          sum += shuffle_xor(sum, mask * k_lane_step);
        uint at = i / C::rows * tile_rows + row_lane * C::rows + i % C::rows;
        if (k_lane % simd_k_lanes == 0)
          memory[k_lane / simd_k_lanes * together * tile_rows + at] = sum;
      }
      barrier();
      for (uint at = index; at < together * tile_rows; at += C::threads) {
        uint row = first_row + at % tile_rows, column = rows.first_column + first + at / tile_rows;
        if (row >= operands.m() || column >= operands.n()) continue;
        float sum = 0.0f, scale = operands.out_scale(row, column);
        MK_UNROLL
        for (uint slot = 0; slot < slots; slot++) sum += memory[slot * together * tile_rows + at];
        operands.out[operands.at(matmul::role_out, row, column)] =
            typename C::Out(scale != 0.0f ? sum * scale : operands.fill);
      }
    }
  }
};

template <typename C>
MK_INLINE void product(MK_MASKED_ARGUMENTS) {
  Operands<C> operands = {a, b, out_mask, lhs_mask, rhs_mask, threshold, out, &params, 0, 0.0f};
  // Groups that read the same rows are neighbours.
  int64_t column_tile;
  int64_t row_tile =
      matmul::quotient_of(operands.select(position.group), params.header.column_tiles, column_tile);

  Group<C> group;
  group.index = position.index;
  group.first_row = uint(row_tile) * Group<C>::tile_rows;
  group.start(operands, uint(column_tile) * C::vectors);
  uint terms = group.is_skipped(operands) ? 0 : operands.terms();
  for (uint term = 0; term < terms; term++) {
    Operands<C> one = operands;
    one.select_term(term);
    group.add(one, KeptList<C>{memory});
  }
  group.write(operands, memory);
}

}  // namespace gemv
}  // namespace mk
