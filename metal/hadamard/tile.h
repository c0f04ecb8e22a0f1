// A threadgroup's tile of (rows, length, columns), and where its values lie in device memory.
//
// The tile is numbered in vectors of C::width neighbouring values. They lie along the columns,
// or along the transformed axis if there is only one column. C is the plan's configuration.
#pragma once

#include "metal/hadamard/params.h"
#include "metal/portable/threads.h"
#include "metal/portable/wide.h"

namespace mk {
namespace hadamard {

// Element offsets of one vector.
struct Place {
  int64_t in;
  int64_t signs;
  int64_t out;
  bool inside;
};

template <typename C>
struct Tile {
  using Index = typename C::Index;
  MK_CONST int values = C::rows * C::length * C::columns;
  MK_CONST int vectors = values / C::width;

  const device typename C::In* in;
  const device typename C::Sign* signs;
  device typename C::Out* out;
  constant Params<C::column_rank + C::row_rank>* params;
  Index first_row;
  Index first_column;

  MK_INLINE void locate(uint group) thread {
    Index tile = Index(params->header.first_tile) + group;
    Index column_tiles = C::columns == 1 ? Index(1) : Index(params->header.column_tiles);
    first_row = tile / column_tiles * C::rows;
    first_column = tile % column_tiles * C::columns;
  }

  // A vector past the tile's end is not inside.
  MK_INLINE Place place(uint vector) const thread {
    uint value = vector * C::width;
    Index row = first_row + (C::rows == 1 ? 0 : value / (C::length * C::columns));
    Index column = first_column + value % C::columns;
    int64_t position = C::rows == 1 ? value / C::columns : value / C::columns % C::length;
    Place at;
    at.inside = value < values && row < Index(params->header.rows) && column < Index(columns());
    at.in = position * in_stride();
    at.signs = position * sign_stride();
    at.out = (int64_t(row) * C::length + position) * columns() + int64_t(column);
    walk<0, C::column_rank>(column, at);
    walk<C::column_rank, C::row_rank>(row, at);
    if constexpr (C::columns == 1) {
      // The tile is one run of the output, which takes far less arithmetic.
      Index rows_left = min(Index(params->header.rows) - first_row, Index(C::rows));
      at.inside = value < uint(rows_left) * C::length;
      at.out = int64_t(first_row) * C::length + value;
      if constexpr (C::in_dense) at.in = at.out;
    }
    return at;
  }

  // Reads the vector that lies `steps` along the axis from `at`.
  MK_INLINE void load(Place at, int steps, thread float* x) const thread {
    int64_t gap = C::columns == 1 ? in_stride() : params->dims[0].in_stride;
    gather<C::in_packed>(in + at.in + steps * in_stride(), gap, x);
    if constexpr (C::signs_before) apply_signs(at, steps, x);
  }

  MK_INLINE void store(Place at, int steps, thread float* x) const thread {
    MK_UNROLL
    for (int i = 0; i < C::width; i++) x[i] *= params->header.scale;
    if constexpr (C::signs_after) apply_signs(at, steps, x);
    store_wide<C::width>(x, out + at.out + steps * columns());
  }

  // A tile that fills a core leaves memory idle while it computes, so it fetches a later one.
  MK_INLINE void prefetch_ahead(uint index) const thread {
    if constexpr (C::prefetch) {
      constexpr int line = 128 / sizeof(typename C::In);
      int64_t row = int64_t(first_row) + params->header.prefetch_rows;
      if (row + C::rows > params->header.rows) return;
      for (int i = int(index) * line; i < values; i += C::threads * line) {
        prefetch(in + row * C::length + i);
      }
    }
  }

  MK_INLINE int64_t columns() const thread { return C::columns == 1 ? 1 : params->header.columns; }

  MK_INLINE int64_t in_stride() const thread {
    return C::columns == 1 && C::in_packed ? 1 : params->header.in_stride;
  }

  MK_INLINE int64_t sign_stride() const thread {
    return C::columns == 1 && C::signs_packed ? 1 : params->header.sign_stride;
  }

  template <int First, int Rank>
  MK_INLINE void walk(Index index, thread Place& at) const thread {
    MK_UNROLL
    for (int d = 0; d < Rank; d++) {
      Index extent = Index(params->dims[First + d].extent);
      int64_t coordinate = int64_t(d + 1 < Rank ? index % extent : index);
      index /= extent;
      at.in += coordinate * params->dims[First + d].in_stride;
      at.signs += coordinate * params->dims[First + d].sign_stride;
    }
  }

  MK_INLINE void apply_signs(Place at, int steps, thread float* x) const thread {
    float factors[C::width];
    int64_t gap = C::columns == 1 ? sign_stride() : params->dims[0].sign_stride;
    gather<C::signs_packed>(signs + at.signs + steps * sign_stride(), gap, factors);
    MK_UNROLL
    for (int i = 0; i < C::width; i++) x[i] *= factors[i];
  }

  template <bool Packed, typename T>
  static MK_INLINE void gather(const device T* from, int64_t gap, thread float* x) {
    if constexpr (Packed) {
      load_wide<C::width>(from, x);
    } else {
      MK_UNROLL
      for (int i = 0; i < C::width; i++) x[i] = float(from[i * gap]);
    }
  }
};

}  // namespace hadamard
}  // namespace mk
