// One thread's rows of the matrix, times a few vectors.
//
// A chunk is C::chunk neighbours in memory. In a row-major matrix (C::along_k) a thread takes one
// from each of its rows. In a column-major one its rows are one chunk.
#pragma once

#include "metal/matmul/gemv/kept_list.h"

namespace mk {
namespace gemv {

template <typename C, bool Quantized = C::quantizes_a>
struct Chunk {
  Pack<typename C::T, C::chunk> pack;

  MK_INLINE void load(const thread Operands<C>& operands, bool present, uint row,
                      uint depth) thread {
    int64_t step = C::along_k && C::chunk > 1 ? 1 : operands.column_stride(matmul::role_a);
    pack = load_pack_if<C::chunk>(present,
                                  operands.a + operands.at(matmul::role_a, row, 0) + depth * step);
  }

  template <int Count>
  MK_INLINE void decode(int, thread float* values) const thread {
    to_floats(pack, values);
  }
};

template <typename C>
struct Chunk<C, true> {
  quantized::Run<typename C::Format> run;

  MK_INLINE void load(const thread Operands<C>& operands, bool present, uint row,
                      uint depth) thread {
    run.load(present, C::along_k ? operands.run_at(row, depth) : operands.run_at(depth, row));
  }

  template <int Count>
  MK_INLINE void decode(int first, thread float* values) const thread {
    MK_UNROLL
    for (int i = 0; i < Count; i++) values[i] = run.value(first + i);
  }
};

template <typename C>
struct Rows {
  MK_CONST uint row_lanes = C::threads / C::k_lanes;
  MK_CONST uint tile_rows = row_lanes * C::rows;
  // Threads next to each other read memory next to each other.
  MK_CONST uint k_lane_step = C::along_k ? 1 : row_lanes;
  MK_CONST uint simd_k_lanes = k_lane_step >= simd_lanes               ? 1
                               : C::k_lanes * k_lane_step < simd_lanes ? C::k_lanes
                                                                       : simd_lanes / k_lane_step;
  // Each row has this many partial sums in threadgroup memory.
  MK_CONST uint shares = C::k_lanes / simd_k_lanes;
  MK_CONST int chunks = C::along_k ? C::rows : 1;
  // Elements of a chunk that share a block of the matrix's mask.
  MK_CONST int block = 1 << (C::along_k ? C::k_shift : C::m_shift);
  MK_CONST int scale_count = ceil_div(C::chunk, block);
  MK_CONST bool masks_chunks = C::has_lhs_mask && !C::lists_lhs;

  float sums[C::rows][C::vectors];
  uint row_lane, k_lane, first_row, first_column;
  bool wanted[chunks];

  MK_INLINE void start(const thread Operands<C>& operands, uint tile_row, uint tile_column,
                       uint index) thread {
    row_lane = C::along_k ? index / C::k_lanes : index % row_lanes;
    k_lane = index / k_lane_step % C::k_lanes;
    first_row = tile_row + row_lane * C::rows;
    first_column = tile_column;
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

  MK_INLINE uint first_entry() const thread { return k_lane; }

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
    Chunk<C> loaded[C::batch][chunks];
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
      loaded[u][c].load(operands, kept & exists[u] & wanted[c], first_row + c, depths[u]);
    }
    constexpr int part = C::along_k ? part_depth<C>() : C::chunk, parts = C::chunk / part;
    MK_UNROLL
    for (int step = 0; step < C::batch * parts; step++) {
      int u = step / parts, start = step % parts * part;
      float x[C::vectors * part_depth<C>()];
      if constexpr (C::along_k) {
        load_vectors(operands, depths[u] + start, x);
      } else {
        read_wide<C::vectors>(list.values + entries[u] * C::vectors, x);
      }
      MK_UNROLL
      for (int i = 0; i < C::vectors * part_depth<C>(); i++)
        x[i] = u == 0 || exists[u] ? x[i] : 0.0f;
      MK_UNROLL
      for (int c = 0; c < chunks; c++) {
        float values[part];
        loaded[u][c].template decode<part>(start, values);
        MK_UNROLL
        for (int e = 0; e < part; e++) {
          if constexpr (masks_chunks)
            values[e] =
                scales[u][c][e / block] != 0.0f ? values[e] * scales[u][c][e / block] : 0.0f;
          MK_UNROLL
          for (int v = 0; v < C::vectors; v++) {
            float factor = x[C::along_k ? v * part + e : v];
            // A dropped column may have been read with its neighbours, but must not count.
            if (!C::has_threshold || factor != 0.0f)
              sums[C::along_k ? c : e][v] += values[e] * factor;
          }
        }
      }
    }
  }

  // Puts the sums of some vectors, from `first` on, in memory[share][vector][row].
  MK_INLINE void deposit(uint first, threadgroup float* memory) const thread {
    MK_UNROLL
    for (uint i = 0; i < C::vectors_at_once * C::rows; i++) {
      float sum = sums[i % C::rows][first + i / C::rows];
      MK_UNROLL
      for (uint mask = 1; mask < simd_k_lanes; mask *= 2)
        sum += shuffle_xor(sum, mask * k_lane_step);
      uint at = i / C::rows * tile_rows + row_lane * C::rows + i % C::rows;
      if (k_lane % simd_k_lanes == 0)
        memory[k_lane / simd_k_lanes * C::vectors_at_once * tile_rows + at] = sum;
    }
  }

  MK_INLINE void load_vectors(const thread Operands<C>& operands, uint depth,
                              thread float* x) const thread {
    MK_UNROLL
    for (int v = 0; v < C::vectors; v++)
      load_vector(operands, depth, min(first_column + v, operands.n() - 1),
                  x + v * part_depth<C>());
    if constexpr (C::lists_lhs && C::lhs_scales) {
      float scale = operands.lhs_scale(min(first_row, operands.m() - 1), depth);
      MK_UNROLL
      for (int i = 0; i < C::vectors * part_depth<C>(); i++) x[i] *= scale;
    }
  }
};

}  // namespace gemv
}  // namespace mk
