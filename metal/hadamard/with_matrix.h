// The Hadamard transform of lengths m 2^k with any m > 1, as the Kronecker product of a dense H_m
// and a fast Walsh-Hadamard transform.
//
// The tile goes to threadgroup memory as a matrix of m lines, the matrix units multiply it by H_m
// in place, and one round of butterflies carries it out.
#pragma once

#include "metal/hadamard/round.h"
#include "metal/portable/sign_product.h"

namespace mk {
namespace hadamard {

// A simdgroup's rows of H_m times one chunk of the tile's columns.
//
// Off its diagonal, a Paley II matrix is one of half the order, times [[1, 1], [1, -1]]. So with
// C::halves = 2, the even lines and the odd ones are multiplied apart and then mixed, in half the
// products. The tiles on the diagonal are left out of that, and take four further steps.
template <typename C>
struct ChunkProduct {
  MK_CONST int order = C::order / C::halves;
  MK_CONST int steps = ceil_div(order, 16);
  MK_CONST int step_words = ceil_div(C::row_tiles, 4);
  MK_CONST int words_in_all = (steps + (C::halves - 1) * 4) * step_words * simd_lanes;
  // The matrix comes from device memory, so it is fetched this many steps early.
  MK_CONST int ahead = steps < C::ahead ? steps : C::ahead;

  SignProduct<C::row_tiles, C::column_tiles, C::terms> products[C::halves];
  uint words[ahead][step_words];
  int first_tile;

  MK_INLINE void compute(const device uint* bits, const threadgroup float* lines,
                         uint lane) thread {
    MK_UNROLL
    for (int h = 0; h < C::halves; h++) products[h].start(lane);
    bits += products[0].word();
    MK_UNROLL
    for (int i = 0; i < ahead; i++) fetch(bits, i, i);
    constexpr int looped = (steps - 1) / ahead * ahead;
    MK_NO_UNROLL
    for (int first = 0; first < looped; first += ahead) {
      MK_UNROLL
      for (int i = 0; i < ahead; i++) {
        add(i, lines, first + i, 16);
        fetch(bits, min(first + i + ahead, steps - 1), i);
      }
    }
    MK_UNROLL
    for (int step = looped; step < steps; step++)
      add(step - looped, lines, step, order - 16 * step);
    if constexpr (C::halves == 2) add_diagonal(bits + steps * step_words * simd_lanes, lines);
  }

  MK_INLINE void add(int slot, const threadgroup float* lines, int step, int rows) thread {
    uint diagonal = uint(step - first_tile);
    // Apart, so that the usual step tests nothing.
    if (C::halves == 2 && diagonal < uint(C::row_tiles)) {
      add_to(~(1u << diagonal), slot, lines, step, rows);
    } else {
      add_to(~0u, slot, lines, step, rows);
    }
  }

  MK_INLINE void add_to(uint tiles, int slot, const threadgroup float* lines, int step,
                        int rows) thread {
    MK_UNROLL
    for (int h = 0; h < C::halves; h++)
      products[h].add(words[slot], lines + (h * order + step * 16) * C::pitch, C::pitch, rows,
                      tiles);
  }

  MK_INLINE void add_diagonal(const device uint* bits, const threadgroup float* lines) thread {
    products[0].butterfly(products[1]);
    MK_UNROLL
    for (int step = 0; step < 4; step++) {
      fetch(bits, step, 0);
      MK_UNROLL
      for (int i = 0; i < C::row_tiles; i++) {
        int line = (first_tile + i) * 16;
        products[step % 2].add(words[0], lines + (step / 2 * order + line) * C::pitch, C::pitch,
                               order - line, 1u << i);
      }
    }
  }

  MK_INLINE void write(threadgroup float* lines) thread {
    MK_UNROLL
    for (int h = 0; h < C::halves; h++)
      products[h].write(lines + (h * order + first_tile * 16) * C::pitch, C::pitch,
                        order - first_tile * 16);
  }

  MK_INLINE void fetch(const device uint* bits, int step, int slot) thread {
    MK_UNROLL
    for (int i = 0; i < step_words; i++)
      words[slot][i] = bits[(step * step_words + i) * simd_lanes];
  }
};

// C::row_groups simdgroups share each chunk of columns; the others take further chunks.
template <typename C>
MK_INLINE void multiply_in_place(const device uint* bits, threadgroup float* memory, uint index) {
  constexpr int chunk = 8 * C::column_tiles;
  constexpr int chunks_at_once = C::threads / simd_lanes / C::row_groups;
  int row_group = int(index / simd_lanes % C::row_groups);
  bits += row_group * ChunkProduct<C>::words_in_all;
  memory += index / simd_lanes / C::row_groups * chunk;

  MK_NO_UNROLL
  for (int column = 0; column < Tile<C>::values / C::order; column += chunks_at_once * chunk) {
    ChunkProduct<C> share;
    share.first_tile = row_group * C::row_tiles;
    share.compute(bits, memory + column, index % simd_lanes);
    barrier();
    share.write(memory + column);
  }
}

template <typename C>
MK_INLINE void with_matrix(const device typename C::In* in, const device typename C::Sign* signs,
                           const device uint* bits, device typename C::Out* out,
                           constant Params<C::column_rank + C::row_rank>& params,
                           threadgroup float* memory, Position position) {
  Tile<C> tile = {in, signs, out, &params, 0, 0};
  tile.locate(position.group);

  MK_NO_UNROLL
  for (uint item = 0; item < Tile<C>::vectors; item += C::load_count * C::threads) {
    Round<C, 1, 1, C::load_count> arriving;
    arriving.first_item = item + position.index;
    arriving.load(tile);
    arriving.write(memory, 0);
  }
  tile.prefetch_ahead(position.index);
  barrier();
  multiply_in_place<C>(bits, memory, position.index);
  barrier();

  constexpr uint items = Tile<C>::vectors / C::second_radix;
  MK_NO_UNROLL
  for (uint item = 0; item < items; item += C::store_count * C::threads) {
    Round<C, C::second_radix, C::lanes, C::store_count> leaving;
    leaving.first_item = item + position.index;
    leaving.read(memory, 0);
    leaving.mix_low_bits();
    leaving.mix_items();
    leaving.store(tile);
  }
}

}  // namespace hadamard
}  // namespace mk
