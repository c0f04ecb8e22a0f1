// The fast Walsh-Hadamard transform, of lengths m 2^k with m = 1, 12, 20 or 28: a butterfly for
// each bit of the index, and a small dense matrix for m.
//
// The tile stays in registers for at most two rounds. Threadgroup memory only carries it from one
// to the other, in parts if it is too small.
#pragma once

#include "metal/hadamard/round.h"

namespace mk {
namespace hadamard {

template <typename C>
MK_INLINE void in_registers(const device typename C::In* in, const device typename C::Sign* signs,
                            device typename C::Out* out,
                            constant Params<C::column_rank + C::row_rank>& params,
                            threadgroup float* memory, Position position) {
  Tile<C> tile = {in, signs, out, &params, 0, 0};
  tile.locate(position.group);

  Round<C, C::first_radix, C::second_radix * C::lanes> first;
  first.first_item = position.index;
  first.load(tile);
  tile.prefetch_ahead(position.index);
  first.mix_low_bits();
  first.mix_items();

  if constexpr (C::second_radix == 1) {
    first.store(tile);
  } else {
    Round<C, C::second_radix, C::lanes> second;
    second.first_item = position.index;
    MK_UNROLL
    for (int offset = 0; offset < C::width; offset += C::part) {
      if (offset > 0) barrier();
      first.write(memory, offset);
      barrier();
      second.read(memory, offset);
    }
    second.mix_items();
    second.store(tile);
  }
}

}  // namespace hadamard
}  // namespace mk
