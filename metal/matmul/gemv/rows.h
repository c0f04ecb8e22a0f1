// One thread's rows of the matrix, times a few vectors.
//
// A chunk is C::chunk neighbours in memory. In a row-major matrix (C::along_k) a thread takes one
// from each of its rows. In a column-major one its rows are one chunk.
#pragma once

#include "metal/matmul/gemv/kept_list.h"

namespace mk {
namespace gemv {

template <typename C>
struct Rows {
  using T = typename C::T;
  MK_CONST int chunks = C::along_k ? C::rows : 1;
  // Elements of a chunk that share a block of the matrix's mask.
  MK_CONST int block = 1 << (C::along_k ? C::k_shift : C::m_shift);
  MK_CONST int scale_count = ceil_div(C::chunk, block);
  MK_CONST bool masks_chunks = C::has_lhs_mask && !C::lists_lhs;

  float sums[C::rows][C::vectors];
  uint first_row, first_column;
  bool wanted[chunks];

  MK_INLINE void start(const thread Operands<C>& operands) thread {
    MK_UNROLL
    for (int c = 0; c < chunks; c++) wanted[c] = false;
    MK_UNROLL
    for (int i = 0; i < C::rows * C::vectors; i++) {
      uint r = i / C::vectors, v = i % C::vectors;
      sums[r][v] = 0.0f;
      float scale = operands.out_scale(min(first_row + r, operands.m() - 1),
                                       min(first_column + v, operands.n() - 1));
      wanted[r % chunks] |= (first_row + r < operands.m()) & (scale != 0.0f);
    }
  }

  // All the loads come first, so that they are in flight together.
  MK_INLINE void add(const thread Operands<C>& operands, KeptList<C> list, uint first, uint entry,
                     uint count) thread {
    uint entries[C::batch], depths[C::batch];
    bool exists[C::batch];
    MK_UNROLL
    for (int u = 0; u < C::batch; u++) {
      exists[u] = entry + u * C::k_lanes < count;
      entries[u] = exists[u] ? entry + u * C::k_lanes : entry;
      depths[u] = C::listed ? list.depths()[entries[u]] : first + entries[u] * entry_depth<C>();
    }
    const device T* starts[chunks];
    MK_UNROLL
    for (int c = 0; c < chunks; c++)
      starts[c] = operands.a + operands.at(matmul::role_a, first_row + c, 0);
    Pack<T, C::chunk> packs[C::batch][chunks];
    float scales[C::batch][chunks][scale_count];
    MK_UNROLL
    for (int i = 0; i < C::batch * chunks; i++) {
      int u = i / chunks, c = i % chunks;
      bool kept = !masks_chunks;
      if constexpr (masks_chunks) {
        uint row = wanted[c] ? first_row + c : 0;
        MK_UNROLL
        for (int j = 0; j < scale_count; j++) {
          scales[u][c][j] = C::along_k ? operands.lhs_scale(row, depths[u] + j * block)
                                       : operands.lhs_scale(row + j * block, depths[u]);
          kept |= scales[u][c][j] != 0.0f;
        }
      }
      const device T* from = C::along_k && C::chunk > 1
                                 ? starts[c] + depths[u]
                                 : starts[c] + depths[u] * operands.column_stride(matmul::role_a);
      packs[u][c] = load_pack_if<C::chunk>(kept & exists[u] & wanted[c], from);
    }
    MK_UNROLL
    for (int u = 0; u < C::batch; u++) {
      float x[C::vectors * entry_depth<C>()];
      if constexpr (C::along_k) {
        load_vectors(operands, depths[u], x);
      } else {
        read_wide<C::vectors>(list.values + entries[u] * C::vectors, x);
      }
      MK_UNROLL
      for (int i = 0; i < C::vectors * entry_depth<C>(); i++)
        x[i] = u == 0 || exists[u] ? x[i] : 0.0f;
      MK_UNROLL
      for (int c = 0; c < chunks; c++) {
        float values[C::chunk];
        to_floats(packs[u][c], values);
        MK_UNROLL
        for (int e = 0; e < C::chunk; e++) {
          if constexpr (masks_chunks)
            values[e] =
                scales[u][c][e / block] != 0.0f ? values[e] * scales[u][c][e / block] : 0.0f;
          MK_UNROLL
          for (int v = 0; v < C::vectors; v++) {
            float factor = x[C::along_k ? v * C::chunk + e : v];
            // A dropped column may have been read with its neighbours, but must not count.
            if (!C::has_threshold || factor != 0.0f)
              sums[C::along_k ? c : e][v] += values[e] * factor;
          }
        }
      }
    }
  }

  MK_INLINE void load_vectors(const thread Operands<C>& operands, uint depth,
                              thread float* x) const thread {
    MK_UNROLL
    for (int v = 0; v < C::vectors; v++)
      load_vector(operands, depth, min(first_column + v, operands.n() - 1), x + v * C::chunk);
    if constexpr (C::lists_lhs && C::lhs_scales) {
      float scale = operands.lhs_scale(min(first_row, operands.m() - 1), depth);
      MK_UNROLL
      for (int i = 0; i < C::vectors * C::chunk; i++) x[i] *= scale;
    }
  }
};

}  // namespace gemv
}  // namespace mk
