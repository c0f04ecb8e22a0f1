// Writes a tile's sums, and the fill of skipped blocks, in chunks along the output's rows.
#pragma once

#include "gemm/schedule.h"
#include "portable/fragment.h"
#include "portable/tile_layout.h"

namespace mk {
namespace gemm {

template <typename C>
struct Output {
  using T = typename C::Out;
  // Whether neighbours in memory are in one column, as they are after the plan has transposed.
  MK_CONST bool by_columns = C::out_by_columns;
  MK_CONST uint chunk = 16 / sizeof(T);
  MK_CONST uint per_row = (by_columns ? C::narrow : C::wide) / chunk;
  MK_CONST uint chunks = C::narrow * C::wide / chunk;
  using Layout = Panels<T, by_columns ? C::wide : C::narrow, by_columns ? C::narrow : C::wide>;

  // A tile fills the skipped blocks among the columns that it would have had without a mask.
  static MK_INLINE void fill(const thread Operands<C>& operands, const thread Tile<C>& tile,
                             uint index) {
    Pack<T, chunk> values;
    MK_UNROLL
    for (uint i = 0; i < chunk; i++) values.values[i] = T(operands.fill);
    for (uint at = index; at < chunks; at += C::threads) {
      uint column = tile.first_column + wide_line(at);
      if (column < operands.n() && operands.out_scale(tile.first_row, column) == 0.0f) {
        store(operands, tile.first_row + narrow_line(at), column, values);
      }
    }
  }

  template <typename Product>
  static MK_INLINE void write(const thread Operands<C>& operands, const thread Tile<C>& tile,
                              const thread Product& product, uint line, threadgroup T* memory,
                              uint index) {
    uint lane = index % simd_lanes;
    barrier();
    MK_UNROLL
    for (int s = 0; s < C::strips; s++) {
      float scale = C::scales_output
                        ? operands.out_scale(tile.first_row,
                                             min(tile.column(line + 64 * s), operands.n() - 1))
                        : 1.0f;
      MK_UNROLL
      for (int i = 0; i < 2 * Product::tiles; i++) {
        uint wide = line + 64 * s + i % 2 * 8 + fragment_row(lane);
        uint narrow = i / 2 * 8 + fragment_column(lane);
        float pair[2] = {scale * product.sums[s][i / 2][i % 2 * 2],
                         scale * product.sums[s][i / 2][i % 2 * 2 + 1]};
        if constexpr (by_columns) {
          write_wide<2>(pair, memory + Layout::offset(wide, narrow));
        } else {
          memory[Layout::offset(narrow, wide)] = T(pair[0]);
          memory[Layout::offset(narrow + 1, wide)] = T(pair[1]);
        }
      }
    }
    barrier();
    MK_UNROLL
    for (uint i = 0; i < chunks / C::threads; i++) {
      uint at = index + i * C::threads;
      store(operands, tile.first_row + narrow_line(at), tile.column(wide_line(at)),
            read_pack<chunk>(memory + Layout::offset(at / per_row, at % per_row * chunk)));
    }
  }

  static MK_INLINE uint wide_line(uint at) {
    return by_columns ? at / per_row : at % per_row * chunk;
  }
  static MK_INLINE uint narrow_line(uint at) {
    return by_columns ? at % per_row * chunk : at / per_row;
  }

  static MK_INLINE void store(const thread Operands<C>& operands, uint row, uint column,
                              Pack<T, chunk> values) {
    if (row >= operands.m() || column >= operands.n()) return;
    device T* to = operands.out + operands.at(masked::role_out, row, column);
    if constexpr (C::out_packed) {
      store_pack(values, to);
    } else {
      uint size = by_columns ? operands.m() - row : operands.n() - column;
      MK_UNROLL
      for (uint i = 0; i < chunk; i++) {
        if (i < size) to[i] = values.values[i];
      }
    }
  }
};

}  // namespace gemm
}  // namespace mk
