// Rows of a quantized matrix times up to 32 vectors, on the matrix units, as in Frantar and others,
// "MARLIN" (2024). Codes go from device memory to registers, and are decoded into fragments there.
//
// A simdgroup has all of the tile's rows, in strips of 16. Each of the four lanes that share a row
// of a fragment takes a whole run along k, and the same run of the vectors. That reorders the terms
// of a sum, and nothing else.
#pragma once

#include "metal/matmul/gemv/kept_list.h"
#include "metal/portable/fragment.h"

namespace mk {
namespace gemv {

template <typename C>
struct FragmentRows {
  using T = typename C::T;
  MK_CONST uint tile_rows = 8 * C::rows;
  MK_CONST uint shares = C::threads / simd_lanes;
  MK_CONST int strips = C::rows / 2, tiles = C::vectors / 8;

  float sums[strips][tiles][4];
  uint lane, simdgroup;
  // Past the edges they repeat the last, whose results are never stored.
  uint rows[C::rows], columns[tiles];

  MK_INLINE void start(const thread Operands<C>& operands, uint tile_row, uint tile_column,
                       uint index) thread {
    lane = index % simd_lanes;
    simdgroup = index / simd_lanes;
    MK_UNROLL
    for (int r = 0; r < C::rows; r++)
      rows[r] = min(tile_row + 8 * r + fragment_row(lane), operands.m() - 1);
    MK_UNROLL
    for (int t = 0; t < tiles; t++)
      columns[t] = min(tile_column + 8 * t + fragment_row(lane), operands.n() - 1);
    MK_UNROLL
    for (int i = 0; i < strips * tiles * 4; i++) sums[i / 4 / tiles][i / 4 % tiles][i % 4] = 0.0f;
  }

  // The same for all lanes, since they multiply together.
  MK_INLINE uint first_entry() const thread { return 4 * C::batch * simdgroup; }

  MK_INLINE void add(const thread Operands<C>& operands, KeptList<C> list, uint first, uint entry,
                     uint count) thread {
    quantized::Run<typename C::Format> runs[C::batch][C::rows];
    uint depths[C::batch];
    bool exists[C::batch];
    MK_UNROLL
    for (int u = 0; u < C::batch; u++) {
      uint own = entry + 4 * u + fragment_column(lane) / 2;
      exists[u] = own < count;
      own = exists[u] ? own : entry;
      depths[u] = C::listed ? list.depths()[own] : first + own * C::chunk;
      MK_UNROLL
      for (int r = 0; r < C::rows; r++)
        runs[u][r].load(exists[u], operands.run_at(rows[r], depths[u]));
    }
    MK_UNROLL
    for (int step = 0; step < C::batch * C::chunk / 8; step++) {
      int u = step / (C::chunk / 8), start = step % (C::chunk / 8) * 8;
      Pack<uint, 4> x[tiles];
      MK_UNROLL
      for (int t = 0; t < tiles; t++)
        x[t] = load_pairs(operands, exists[u], depths[u] + start, columns[t]);
      MK_UNROLL
      for (int i = 0; i < 2 * strips; i++) {
        int s = i % strips, pair = i / strips * 2;
        uint left[4];
        MK_UNROLL
        for (int e = 0; e < 4; e++)
          left[e] = runs[u][2 * s + e % 2].template pair<T>(start / 2 + pair + e / 2);
        MK_UNROLL
        for (int t = 0; t < tiles; t++)
          multiply_fragments(T(), sums[s][t], left, x[t].values[pair], x[t].values[pair + 1], lane);
      }
    }
  }

  // Eight values of a vector.
  static MK_INLINE Pack<uint, 4> load_pairs(const thread Operands<C>& operands, bool present,
                                            uint depth, uint column) {
    const device T* from = operands.b + operands.at(matmul::role_b, 0, column);
    Pack<uint, 4> pairs = {};
    if (!present) return pairs;
    if (C::b_packed) return load_pack<4>(reinterpret_cast<const device uint*>(from + depth));
    MK_UNROLL
    for (int i = 0; i < 8; i++) {
      uint value = as_type<ushort>(from[(depth + i) * operands.row_stride(matmul::role_b)]);
      pairs.values[i / 2] |= value << i % 2 * 16;
    }
    return pairs;
  }

  // As in Rows.
  MK_INLINE void deposit(uint first, threadgroup float* memory) const thread {
    MK_UNROLL
    for (uint i = 0; i < strips * C::vectors_at_once / 2; i++) {
      uint e = i % 4, s = i / 4 % strips, t = i / 4 / strips;
      uint row = 16 * s + e / 2 * 8 + fragment_row(lane);
      uint column = 8 * t + fragment_column(lane) + e % 2;
      memory[(simdgroup * C::vectors_at_once + column) * tile_rows + row] =
          sums[s][first / 8 + t][e];
    }
  }
};

}  // namespace gemv
}  // namespace mk
