// Lengths m 2^k with any m > 1. The tile goes to threadgroup memory as a matrix of m lines, the
// matrix units multiply it by H_m in place, and one round of butterflies carries it out.
#pragma once

#include "hadamard/round.h"
#include "portable/sign_product.h"

namespace mk {
namespace hadamard {

// A simdgroup's rows of H_m times one chunk of the tile's columns.
template <typename C>
struct ChunkProduct {
  MK_CONST int steps = ceil_div(C::order, 16);
  MK_CONST int step_words = ceil_div(C::row_tiles, 4);
  // The matrix comes from device memory, so it is fetched this many steps early.
  MK_CONST int ahead = steps < C::ahead ? steps : C::ahead;

  SignProduct<C::row_tiles, C::column_tiles, C::terms> product;
  uint words[ahead][step_words];

  MK_INLINE void compute(const device uint* bits, const threadgroup float* lines,
                         uint lane) thread {
    product.start(lane);
    bits += product.word();
    MK_UNROLL
    for (int i = 0; i < ahead; i++) fetch(bits, i, i);
    constexpr int looped = (steps - 1) / ahead * ahead;
    MK_NO_UNROLL
    for (int first = 0; first < looped; first += ahead) {
      MK_UNROLL
      for (int i = 0; i < ahead; i++) {
        product.add(words[i], lines + (first + i) * 16 * C::pitch, C::pitch, 16);
        fetch(bits, min(first + i + ahead, steps - 1), i);
      }
    }
    MK_UNROLL
    for (int step = looped; step < steps; step++) {
      product.add(words[step - looped], lines + step * 16 * C::pitch, C::pitch,
                  C::order - 16 * step);
    }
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
  int first_line = row_group * C::row_tiles * 16;
  bits += row_group * ChunkProduct<C>::steps * ChunkProduct<C>::step_words * simd_lanes;
  memory += index / simd_lanes / C::row_groups * chunk;

  MK_NO_UNROLL
  for (int column = 0; column < Tile<C>::values / C::order; column += chunks_at_once * chunk) {
    ChunkProduct<C> share;
    share.compute(bits, memory + column, index % simd_lanes);
    barrier();
    share.product.write(memory + column + first_line * C::pitch, C::pitch, C::order - first_line);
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
