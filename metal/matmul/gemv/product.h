// A masked matrix times a few vectors, as dot products that stream the kept parts of the matrix
// once. C::k_lanes threads share each set of rows, and add their sums at the end.
#pragma once

#include "metal/matmul/gemv/fragment_rows.h"
#include "metal/matmul/gemv/rows.h"

namespace mk {
namespace gemv {

template <typename C>
struct Group {
  using ThreadRows = typename Either<C::fragments, FragmentRows<C>, Rows<C> >::Type;
  MK_CONST uint tile_rows = ThreadRows::tile_rows;

  ThreadRows rows;
  uint index, first_row, first_column;

  // The same for all threads, unlike Rows::wanted.
  MK_INLINE bool is_skipped(const thread Operands<C>& operands) const thread {
    bool skipped = C::has_out_mask && tile_rows <= 1 << C::m_shift;
    MK_UNROLL
    for (int v = 0; v < C::vectors; v++)
      skipped &= operands.out_scale(first_row, min(first_column + v, operands.n() - 1)) == 0.0f;
    return skipped;
  }

  MK_INLINE void add(const thread Operands<C>& operands, KeptList<C> list) thread {
    constexpr uint slab_depth = C::slab * entry_depth<C>();
    for (uint first = 0, end = operands.k(); first < end;
         first += C::listed ? slab_depth : end - first) {
      uint count = (end - first) / entry_depth<C>();
      if constexpr (C::listed)
        count = list_kept(operands, first_row, first_column, first, min(end, first + slab_depth),
                          list, index);
      MK_NO_UNROLL
      for (uint entry = rows.first_entry(); entry < count; entry += C::batch * C::k_lanes) {
        rows.add(operands, list, first, entry, count);
      }
    }
  }

  // Sums over k lanes in a fixed order: within simdgroups, and then through threadgroup memory.
  MK_INLINE void write(const thread Operands<C>& operands, threadgroup float* memory) thread {
    constexpr uint together = C::vectors_at_once;
    MK_UNROLL
    for (uint first = 0; first < C::vectors; first += together) {
      if (C::listed || first > 0) barrier();
      rows.deposit(first, memory);
      barrier();
      for (uint at = index; at < together * tile_rows; at += C::threads) {
        uint row = first_row + at % tile_rows, column = first_column + first + at / tile_rows;
        if (row >= operands.m() || column >= operands.n()) continue;
        float sum = 0.0f, scale = operands.out_scale(row, column);
        MK_UNROLL
        for (uint share = 0; share < ThreadRows::shares; share++)
          sum += memory[share * together * tile_rows + at];
        operands.out[operands.at(matmul::role_out, row, column)] =
            typename C::Out(scale != 0.0f ? sum * scale : operands.fill);
      }
    }
  }
};

template <typename C>
MK_INLINE void multiply_tile(const thread Operands<C>& operands, int64_t number,
                             threadgroup float* memory, uint index) {
  // Groups that read the same rows are neighbours.
  int64_t column_tile;
  int64_t row_tile = matmul::quotient_of(number, operands.params->header.column_tiles, column_tile);

  Group<C> group;
  group.index = index;
  group.first_row = uint(row_tile) * Group<C>::tile_rows;
  group.first_column = uint(column_tile) * C::vectors;
  group.rows.start(operands, group.first_row, group.first_column, index);
  uint terms = group.is_skipped(operands) ? 0 : operands.terms();
  for (uint term = 0; term < terms; term++) {
    Operands<C> one = operands;
    one.select_term(term);
    group.add(one, KeptList<C>{memory});
  }
  group.write(operands, memory);
}

template <typename C>
MK_INLINE void product(MK_PRODUCT_ARGUMENTS) {
  MK_FOR_EACH_TILE(multiply_tile)
}

}  // namespace gemv
}  // namespace mk
