// Writes a tile's sums, and the fill of skipped blocks, in chunks along the output's rows.
#pragma once

#include "metal/matmul/gemm/schedule.h"
#include "metal/portable/fragment.h"
#include "metal/portable/tile_layout.h"

namespace mk {
namespace gemm {

template <typename C>
struct Output {
  using T = typename C::Out;
  // Whether neighbours in memory are in one column, as they are after the plan has transposed.
  MK_CONST bool by_columns = C::out_by_columns;
  // If whole chunks cannot be stored, neighbouring threads take neighbouring elements.
  MK_CONST uint chunk = C::out_packed ? 16 / sizeof(T) : 1;
  // In memory the tile is `lines` runs of `run` elements. A thread takes one place in many runs.
  MK_CONST uint run = by_columns ? C::narrow : C::wide;
  MK_CONST uint lines = by_columns ? C::wide : C::narrow;
  MK_CONST uint along = run / chunk < C::threads ? run / chunk : C::threads;
  MK_CONST uint line_step = C::threads / along;
  using Layout = Panels<T, lines, run>;

  // A tile fills the skipped blocks among the columns that it would have had without a mask.
  static MK_INLINE void fill(const thread Operands<C>& operands, const thread Tile<C>& tile,
                             uint index) {
    Pack<T, chunk> values;
    MK_UNROLL
    for (uint i = 0; i < chunk; i++) values.values[i] = T(operands.fill);
    for (uint at = index % along * chunk; at < run; at += along * chunk) {
      if (!by_columns && !is_skipped(operands, tile, at)) continue;
      for (uint line = index / along; line < lines; line += line_step) {
        if (by_columns && !is_skipped(operands, tile, line)) continue;
        store(operands, tile.first_row + (by_columns ? at : line),
              tile.first_column + (by_columns ? line : at), values);
      }
    }
  }

  static MK_INLINE bool is_skipped(const thread Operands<C>& operands, const thread Tile<C>& tile,
                                   uint line) {
    uint column = tile.first_column + line;
    return column < operands.n() && !tile.keeps(operands, column);
  }

  template <typename Product>
  static MK_INLINE void write(const thread Operands<C>& operands, const thread Tile<C>& tile,
                              const thread Product& product, uint line, threadgroup T* memory,
                              uint index) {
    uint lane = index % simd_lanes;
    barrier();
    MK_UNROLL
    for (int s = 0; s < C::strips; s++) {
      uint column = min(tile.column(line + 64 * s), operands.n() - 1);
      float scales[C::stack];
      MK_UNROLL
      for (int i = 0; i < C::stack; i++) {
        scales[i] = C::scales_output || C::stack > 1
                        ? operands.out_scale(tile.block_row(operands, i), column)
                        : 1.0f;
      }
      MK_UNROLL
      for (int i = 0; i < 2 * Product::tiles; i++) {
        uint wide = line + 64 * s + i % 2 * 8 + fragment_row(lane);
        uint narrow = i / 2 * 8 + fragment_column(lane);
        float scale = scales[i / 2 * C::stack / Product::tiles];
        float pair[2] = {scale * product.sums[s][i / 2][i % 2 * 2],
                         scale * product.sums[s][i / 2][i % 2 * 2 + 1]};
        // This block was multiplied for the sake of another in its stack.
        if (C::stack > 1 && scale == 0.0f) pair[0] = pair[1] = operands.fill;
        if constexpr (by_columns) {
          write_wide<2>(pair, memory + Layout::offset(wide, narrow));
        } else {
          memory[Layout::offset(narrow, wide)] = T(pair[0]);
          memory[Layout::offset(narrow + 1, wide)] = T(pair[1]);
        }
      }
    }
    barrier();
    constexpr uint each = lines / line_step, together = C::out_packed || each < 8 ? each : 8;
    for (uint at = index % along * chunk; at < run; at += along * chunk) {
      uint column = by_columns ? 0 : tile.column(at);
      MK_NO_UNROLL
      for (uint first = 0; first < each; first += together) {
        MK_UNROLL
        for (uint i = 0; i < together; i++) {
          uint of = index / along + (first + i) * line_step;
          store(operands, tile.first_row + (by_columns ? at : of),
                by_columns ? tile.column(of) : column,
                read_pack<chunk>(memory + Layout::offset(of, at)));
        }
      }
    }
  }

  static MK_INLINE void store(const thread Operands<C>& operands, uint row, uint column,
                              Pack<T, chunk> values) {
    if (row >= operands.m() || column >= operands.n()) return;
    store_pack(values, operands.out + operands.at(matmul::role_out, row, column));
  }
};

}  // namespace gemm
}  // namespace mk
