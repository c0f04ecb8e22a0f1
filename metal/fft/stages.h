// Stockham's algorithm on values in registers. Threadgroup memory only hands them between stages.
#pragma once

#include "metal/fft/butterfly.h"
#include "metal/fft/line.h"

namespace mk {
namespace fft {

// Butterfly j takes values j + r * butterflies, and joins transforms of length `span`.
template <typename C, int S>
struct Stage {
  MK_CONST int radix = C::radix(S);
  MK_CONST int span = C::span(S);
  MK_CONST int butterflies = C::butterflies(S);
  MK_CONST int rounds = (butterflies + C::lanes - 1) / C::lanes;
  MK_CONST int outputs = S == 0 && C::pruned ? radix / 2 + 1 : radix;
  MK_CONST bool across = C::across(S) != 0;

  static MK_INLINE bool has(Seat seat, int round) {
    if (C::threads == C::lines * C::lanes && (round + 1) * C::lanes <= butterflies) return true;
    return seat.lane + round * C::lanes < butterflies;
  }
  static MK_INLINE int index(Seat seat, int round, int r) {
    return seat.lane + round * C::lanes + r * butterflies;
  }

  static MK_INLINE void compute(thread Point* values, Seat seat, const device float* table) {
    MK_UNROLL
    for (int round = 0; round < rounds; round++) {
      if (!has(seat, round)) continue;
      thread Point* x = values + round * radix;
      if (span > 1) {
        // Most roots are a product of two, which is cheaper than a load.
        int column = C::twiddles(S) + int(uint(index(seat, round, 0)) % span) - span;
        Point roots[radix];
        MK_UNROLL
        for (int r = 1; r < radix; r++) {
          roots[r] = r < 4 || r % 4 == 0 ? point_at(table, column + r * span)
                                         : roots[r - r % 4] * roots[r % 4];
          x[r] = x[r] * roots[r];
        }
      }
      butterfly<radix>(x);
    }
  }
};

// Hands stage S's outputs to the next. If they do not fit, the real parts go first and then the
// imaginary ones, each in C::windows turns. Every block of outputs is padded against bank
// conflicts.
template <typename C, int S>
struct Exchange {
  using From = Stage<C, S>;
  using To = Stage<C, S + 1>;
  MK_CONST int block = From::span * From::outputs;
  MK_CONST int pad = C::pad(S);

  static MK_INLINE int written(Seat seat, int round, int r) {
    uint j = uint(From::index(seat, round, 0));
    return seat.line * C::pitch(S) + int(j / From::span * (block + pad) + j % From::span) +
           r * From::span;
  }
  static MK_INLINE int read(Seat seat, int round, int r) {
    uint j = uint(To::index(seat, round, 0));
    return seat.line * C::pitch(S) + int(j + j / block * pad) +
           r * (To::butterflies / block * (block + pad));
  }
  static MK_INLINE bool in_window(int slot) {
    return C::windows == 1 || uint(slot) < uint(C::window_slots);
  }

  static MK_INLINE void run(thread Point* values, threadgroup float* memory, Position position) {
    Seat from = seat_of<C, From::across>(position), to = seat_of<C, To::across>(position);
    Point next[To::rounds * To::radix] = {};
    MK_UNROLL
    for (int turn = 0; turn < (C::splits ? 2 * C::windows : 1); turn++) {
      bool real = turn < C::windows;
      int start = turn % C::windows * C::window_slots;
      if (S > 0 || C::staged_in || turn > 0) barrier();
      MK_UNROLL
      for (int i = 0; i < From::rounds * From::radix; i++) {
        int slot = written(from, i / From::radix, i % From::radix) - start;
        if (!From::has(from, i / From::radix) || i % From::radix >= From::outputs ||
            !in_window(slot))
          continue;
        if (C::splits) {
          memory[slot] = real ? values[i].re : values[i].im;
        } else {
          put_point(memory, slot, values[i]);
        }
      }
      barrier();
      MK_UNROLL
      for (int i = 0; i < To::rounds * To::radix; i++) {
        int slot = read(to, i / To::radix, i % To::radix) - start;
        if (!To::has(to, i / To::radix) || !in_window(slot)) continue;
        if (!C::splits) {
          next[i] = get_point(memory, slot);
        } else if (real) {
          next[i].re = memory[slot];
        } else {
          next[i].im = memory[slot];
        }
      }
    }
    MK_UNROLL
    for (int i = 0; i < To::rounds * To::radix; i++) values[i] = next[i];
  }
};

// Stages First to Last. Outputs are then held as the inputs of stage Last were.
template <typename C, int First, int Last>
MK_INLINE void run_stages(thread Point* values, const device float* table,
                          threadgroup float* memory, Position position) {
  Stage<C, First>::compute(values, seat_of<C, Stage<C, First>::across>(position), table);
  if constexpr (First < Last) {
    Exchange<C, First>::run(values, memory, position);
    run_stages<C, First + 1, Last>(values, table, memory, position);
  }
}

}  // namespace fft
}  // namespace mk
