// Which blocks a threadgroup multiplies.
//
// Its tile is C::narrow rows of C::stack block rows, by C::wide columns. The columns come in
// pieces, gathered from those that the output mask keeps in any of these rows. Along k it steps
// through the units that the operand masks keep. Both lists are read off the masks by ballots, and
// never stored.
#pragma once

#include "metal/matmul/operands.h"
#include "metal/walk/walk.h"

namespace mk {
namespace gemm {

using matmul::Operands;

template <typename C>
struct Tile {
  MK_CONST int pieces = C::wide / C::piece;
  MK_CONST bool gathered = C::has_out_mask;

  uint first_row;
  uint first_column;  // if nothing were skipped
  const threadgroup uint* piece_columns;

  // Column tiles go in bands that stay in cache while all rows pass over them.
  MK_INLINE void locate(const thread Operands<C>& operands, uint index) thread {
    uint row_tiles = operands.params->header.row_tiles;
    uint band = index / (C::band * row_tiles) * C::band;
    uint width = min(uint(C::band), operands.params->header.column_tiles - band);
    index -= band * row_tiles;
    uint row = index / width;
    // Long rows go first, or the last ones would run alone. A causal mask has them at the bottom.
    if (C::has_lhs_mask && operands.k() > 0 && operands.lhs_scale(0, operands.k() - 1) == 0.0f)
      row = row_tiles - 1 - row;
    first_row = row * C::narrow;
    first_column = (band + index % width) * C::wide;
  }

  // The t-th tile of a row takes the t-th set of kept pieces. Missing ones start at n.
  MK_INLINE void gather(const thread Operands<C>& operands, threadgroup uint* columns,
                        uint index) thread {
    piece_columns = columns;
    if constexpr (gathered) {
      if (index < simd_lanes) find_pieces(operands, columns, index);
      barrier();
    }
  }

  MK_INLINE uint column(uint line) const thread {
    return gathered ? piece_columns[line / C::piece] + line % C::piece : first_column + line;
  }

  MK_INLINE uint block_row(const thread Operands<C>& operands, int i) const thread {
    return i == 0 ? first_row : min(first_row + i * (C::narrow / C::stack), operands.m() - 1);
  }

  MK_INLINE bool keeps(const thread Operands<C>& operands, uint column) const thread {
    bool kept = false;
    MK_UNROLL
    for (int i = 0; i < C::stack; i++)
      kept |= operands.out_scale(block_row(operands, i), column) != 0.0f;
    return kept;
  }

  MK_INLINE void find_pieces(const thread Operands<C>& operands, threadgroup uint* columns,
                             uint lane) const thread {
    constexpr int at_once = 4;
    uint first = first_column / C::piece, seen = 0;
    for (uint start = 0; start < operands.n() && seen < first + pieces;
         start += at_once * simd_lanes * C::piece) {
      bool wanted[at_once];
      MK_UNROLL
      for (int i = 0; i < at_once; i++)
        wanted[i] =
            keeps(operands, min(start + (i * simd_lanes + lane) * C::piece, operands.n() - 1));
      MK_UNROLL
      for (int i = 0; i < at_once; i++) {
        uint at = start + (i * simd_lanes + lane) * C::piece;
        bool kept = at < operands.n() && wanted[i];
        uint votes = ballot(kept);
        uint slot = seen + popcount(votes & ((1u << lane) - 1)) - first;
        if (kept && slot < pieces) columns[slot] = at;
        seen += popcount(votes);
      }
    }
    if (lane < pieces && first + lane >= seen) columns[lane] = operands.n();
  }
};

// A step is C::step_bytes along k, made of units that start at these depths. Missing ones start at
// k.
template <typename C>
struct Step {
  MK_CONST int units = C::step_bytes / sizeof(typename C::T) / C::unit;

  uint starts[units];

  MK_INLINE uint depth(uint offset) const thread {
    uint start = starts[0];
    MK_UNROLL
    for (int u = 1; u < units; u++) start = offset / C::unit == uint(u) ? starts[u] : start;
    return start + offset % C::unit;
  }

  // The same for first + rest, where only `rest` is unknown when compiling, and under `bound`.
  MK_INLINE uint depth(uint first, uint rest, uint bound) const thread {
    return bound <= C::unit ? depth(first) + rest : depth(first + rest);
  }
};

// The units along k, for a Walk.
template <typename C>
struct Units {
  const thread Operands<C>& operands;
  const thread Tile<C>& tile;

  MK_INLINE uint end() const thread { return operands.k(); }

  // Not 0 if the unit is kept for any of the tile's rows and columns.
  MK_INLINE uint flags(uint depth) const thread {
    bool wanted = !C::has_rhs_mask;
    if constexpr (C::has_rhs_mask) {
      MK_UNROLL
      for (int p = 0; p < Tile<C>::pieces; p++) {
        wanted |=
            operands.rhs_scale(depth, min(tile.column(p * C::piece), operands.n() - 1)) != 0.0f;
      }
    }
    if (!wanted) return 0;
    // Stacked rows have a bool mask, whose scales cannot cancel.
    float sum = operands.lhs_scale(tile.first_row, depth);
    MK_UNROLL
    for (int i = 1; i < C::stack; i++)
      sum += operands.lhs_scale(tile.block_row(operands, i), depth);
    return sum != 0.0f;
  }
};

}  // namespace gemm
}  // namespace mk
