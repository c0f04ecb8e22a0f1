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
  MK_CONST bool joins_pairs = C::kind == from_real && C::packed;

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
        values[v] = even + odd;
        if constexpr (joins_pairs) {
          put_point(memory, slot(v, position.index), even - odd);
        } else {
          write_point(writer, k, values[v]);
          write_point(writer, k + C::size, even - odd);
        }
      }
    }
    if constexpr (joins_pairs) write_joined(writer, seat);
  }

  // Each point of the lower half meets its mirror image, which is in the upper one.
  MK_INLINE void write_joined(const thread Writer<C>& writer, Seat seat) thread {
    barrier();
    MK_UNROLL
    for (int v = 0; v < Last::rounds * Last::radix; v++) {
      if (!Last::has(seat, v / Last::radix)) continue;
      int k = Last::index(seat, v / Last::radix, v % Last::radix);
      Point mirror = values[v];
      if (k > 0) mirror = upper(C::size - k);
      write_pair_of_bins(writer, table, k, values[v], mirror);
    }
    if (seat.lane == 0) write_pair_of_bins(writer, table, C::size, upper(0), upper(0));
  }

  MK_INLINE Point upper(uint k) const thread {
    uint j = k % Last::butterflies;
    return get_point(memory,
                     slot(int(j / C::lanes * Last::radix + k / Last::butterflies), j % C::lanes));
  }
};

}  // namespace fft
}  // namespace mk
