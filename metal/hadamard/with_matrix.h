// Lengths m 2^k with any m > 1. The tile goes to threadgroup memory as a matrix of m lines, the
// matrix units multiply it by H_m in place, and one round of butterflies carries it out.
#pragma once

#include "hadamard/round.h"
#include "portable/sign_product.h"

namespace mk {
namespace hadamard {

// C::row_groups simdgroups share each chunk of columns; the others take further chunks.
template <typename C>
MK_INLINE void multiply_in_place(const device uint* bits, threadgroup float* memory, uint index) {
  constexpr int chunk = 8 * C::column_tiles;
  constexpr int chunks_at_once = C::threads / simd_lanes / C::row_groups;
  constexpr int steps = ceil_div(C::order, 16);
  constexpr int step_words = ceil_div(C::row_tiles, 4) * simd_lanes;
  int simdgroup = int(index / simd_lanes);
  int first_line = simdgroup % C::row_groups * C::row_tiles * 16;
  bits += simdgroup % C::row_groups * steps * step_words;
  memory += simdgroup / C::row_groups * chunk;

  for (int column = 0; column < Tile<C>::values / C::order; column += chunks_at_once * chunk) {
    SignProduct<C::row_tiles, C::column_tiles, C::terms> product;
    product.start(index % simd_lanes);
    const threadgroup float* lines = memory + column;
    for (int step = 0; step < steps - 1; step++) {
      product.add(bits + step * step_words, lines + step * 16 * C::pitch, C::pitch, 16);
    }
    constexpr int last = steps - 1;
    product.add(bits + last * step_words, lines + last * 16 * C::pitch, C::pitch,
                C::order - last * 16);
    barrier();
    product.write(memory + column + first_line * C::pitch, C::pitch, C::order - first_line);
  }
}

template <typename C>
MK_INLINE void with_matrix(const device typename C::In* in, const device typename C::Sign* signs,
                           const device uint* bits, device typename C::Out* out,
                           constant Params<C::column_rank + C::row_rank>& params,
                           threadgroup float* memory, Position position) {
  Tile<C> tile = {in, signs, out, &params, 0, 0};
  tile.locate(position.group);

  for (uint item = 0; item < Tile<C>::vectors; item += C::load_count * C::threads) {
    Round<C, 1, 1, C::load_count> arriving;
    arriving.start(item + position.index);
    arriving.load(tile);
    arriving.write(memory, 0);
  }
  tile.prefetch_ahead(position.index);
  barrier();
  multiply_in_place<C>(bits, memory, position.index);
  barrier();

  constexpr uint items = Tile<C>::vectors / C::second_radix;
  for (uint item = 0; item < items; item += C::store_count * C::threads) {
    Round<C, C::second_radix, C::lanes, C::store_count> leaving;
    leaving.start(item + position.index);
    leaving.read(memory, 0);
    leaving.mix_low_bits();
    leaving.mix_items();
    leaving.store(tile);
  }
}

}  // namespace hadamard
}  // namespace mk
