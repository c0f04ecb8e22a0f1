// The values that one thread holds during one round of a tile's transform.
//
// An item is Radix vectors that lie Stride vectors apart, and a round mixes each item. A thread
// holds Count items. Neighbouring threads hold neighbouring vectors, so accesses to device memory
// are coalesced and those to threadgroup memory meet no bank conflict.
#pragma once

#include "metal/hadamard/mix.h"
#include "metal/hadamard/tile.h"

namespace mk {
namespace hadamard {

template <typename C, int Radix, int Stride,
          int Count = ceil_div(Tile<C>::vectors / Radix, C::threads)>
struct Round {
  MK_CONST int items = Tile<C>::vectors / Radix;
  MK_CONST int axis_steps = Stride * C::width / C::columns;

  float x[Count][Radix * C::width];
  uint first_item;

  MK_INLINE void load(const thread Tile<C>& tile) thread {
    MK_UNROLL
    for (int n = 0; n < Count; n++) {
      Place at = tile.place(vector(n));
      // A branch would make each item wait for the last. Items past the edge load the first.
      if (!at.inside) at.in = at.signs = 0;
      MK_UNROLL
      for (int i = 0; i < Radix; i++) tile.load(at, i * axis_steps, x[n] + i * C::width);
    }
  }

  MK_INLINE void store(const thread Tile<C>& tile) thread {
    MK_UNROLL
    for (int n = 0; n < Count; n++) {
      Place at = tile.place(vector(n));
      if (!at.inside) continue;
      MK_UNROLL
      for (int i = 0; i < Radix; i++) tile.store(at, i * axis_steps, x[n] + i * C::width);
    }
  }

  // Threadgroup memory takes C::part values of every vector at once, starting at `offset`.
  MK_INLINE void write(threadgroup float* memory, int offset) const thread {
    MK_UNROLL
    for (int n = 0; n < Count; n++) {
      threadgroup float* to = memory + slot(vector(n));
      if (!exists(n)) continue;
      MK_UNROLL
      for (int i = 0; i < Radix; i++) {
        write_wide<C::part>(x[n] + i * C::width + offset, to + i * Stride * C::part);
      }
    }
  }

  MK_INLINE void read(const threadgroup float* memory, int offset) thread {
    MK_UNROLL
    for (int n = 0; n < Count; n++) {
      const threadgroup float* from = memory + (exists(n) ? slot(vector(n)) : 0);
      MK_UNROLL
      for (int i = 0; i < Radix; i++) {
        read_wide<C::part>(from + i * Stride * C::part, x[n] + i * C::width + offset);
      }
    }
  }

  MK_INLINE void mix_items() thread {
    MK_UNROLL
    for (int n = 0; n < Count; n++) {
      MK_UNROLL
      for (int v = 0; v < C::width; v++) mix<Radix, C::transposed, C::width>(x[n] + v);
    }
  }

  // The lowest bits of the axis: those inside a vector, then those across C::lanes lanes.
  MK_INLINE void mix_low_bits() thread {
    MK_UNROLL
    for (int n = 0; n < Count; n++) {
      if constexpr (C::columns == 1) {
        MK_UNROLL
        for (int i = 0; i < Radix; i++) mix<C::width, false, 1>(x[n] + i * C::width);
      }
      MK_UNROLL
      for (int mask = ceil_div(C::columns, C::width); mask < C::lanes; mask *= 2) {
        float sign = (first_item & uint(mask)) != 0 ? -1.0f : 1.0f;
        MK_UNROLL
        for (int i = 0; i < Radix * C::width; i++) {
          x[n][i] = fma(sign, x[n][i], shuffle_xor(x[n][i], mask));
        }
      }
    }
  }

  MK_INLINE bool exists(int n) const thread {
    return items % (Count * C::threads) == 0 || first_item + n * C::threads < items;
  }

  MK_INLINE uint vector(int n) const thread {
    uint item = first_item + n * C::threads;
    return item / Stride * (Stride * Radix) + item % Stride;
  }

  // The matrix kernel keeps the tile as `order` lines, C::pitch apart, with the even ones first if
  // it takes them in halves. Others keep it in order.
  static MK_INLINE uint slot(uint vector) {
    if constexpr (C::pitch == 0) {
      return vector * C::part;
    } else {
      constexpr uint run = C::length / C::order * C::columns / C::width;
      uint line = vector / run;
      uint row = C::rows == 1 ? 0 : line / C::order;
      line -= row * C::order;
      return (line % C::halves * (C::order / C::halves) + line / C::halves) * C::pitch +
             (row * run + vector % run) * C::part;
    }
  }
};

}  // namespace hadamard
}  // namespace mk
