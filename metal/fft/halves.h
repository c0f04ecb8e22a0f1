// A line that is too long for the registers. Its even points and its odd points are transformed in
// turn, while the other half waits in threadgroup memory. One step of radix 2 then joins the two.
#pragma once

#include "metal/fft/real.h"
#include "metal/fft/stages.h"

namespace mk {
namespace fft {

template <typename C>
struct Halves {
  using First = Stage<C, 0>;
  using Last = Stage<C, C::stages - 1>;

  const device float* table;
  threadgroup float* memory;
  Position position;
  Point values[C::values];

  // Each thread has a slot of its own for each of its values.
  static MK_INLINE int slot(int v, uint index) { return C::waiting + v * C::threads + int(index); }

  template <bool Checked>
  MK_INLINE void read(const thread Reader<C>& reader, Seat seat) thread {
    MK_UNROLL
    for (int v = 0; v < C::values; v++) {
      values[v] = Point{0.0f, 0.0f};
      if (v >= First::rounds * First::radix) continue;
      // Lanes without a butterfly repeat the last one's loads, which saves a branch for each.
      int j = min(First::index(seat, v / First::radix, 0), First::butterflies - 1);
      int i = j + v % First::radix * First::butterflies;
      values[v] = read_point<C, Checked>(reader, table, 2 * i);
      put_point(memory, slot(v, position.index), read_point<C, Checked>(reader, table, 2 * i + 1));
    }
  }

  MK_INLINE void transform() thread {
    MK_NO_UNROLL
    for (int turn = 0;; turn++) {
      run_stages<C, 0, C::stages - 1>(values, table, memory, position);
      if (turn == 1) break;
      MK_UNROLL
      for (int v = 0; v < C::values; v++) {
        Point odd = get_point(memory, slot(v, position.index));
        put_point(memory, slot(v, position.index), values[v]);
        values[v] = odd;
      }
      barrier();
    }
  }

  MK_INLINE void write(const thread Writer<C>& writer) thread {
    Seat seat = seat_of<C, false>(position);
    MK_UNROLL
    for (int round = 0; round < Last::rounds; round++) {
      if (!Last::has(seat, round)) continue;
      Point root = point_at(table, C::half_roots + Last::index(seat, round, 0));
      MK_UNROLL
      for (int r = 0; r < Last::radix; r++) {
        int v = round * Last::radix + r, k = Last::index(seat, round, r);
        Point even = get_point(memory, slot(v, position.index));
        Point odd = values[v] * rotated<2 * Last::radix>(root, r);
        write_point(writer, k, even + odd);
        write_point(writer, k + C::size, even - odd);
      }
    }
  }
};

}  // namespace fft
}  // namespace mk
