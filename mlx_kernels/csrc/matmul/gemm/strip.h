// The CPU's inner loop: packed rows of a times a strip of one or two panels of b.
#pragma once

#include "csrc/matmul/gemm/lookahead.h"
#include "csrc/matmul/gemm/pack.h"

namespace mk::MK_ISA {

// Runs along k are multiplied together until they have this many words. Sums stay in registers
// for that long, and the strip stays in the first-level cache.
constexpr int group_words = 128;
constexpr int a_panel_size = group_words * panel_lines;

// One kept run of a strip. Offsets are in words.
template <typename T>
struct Segment {
  const T *a, *b;
  int words;
  T scale;
};

// The strip from `row` on.
template <typename T>
struct StripRows {
  const Segment<T>*segments, *end;
  int64_t panel_size, next, pitch;
  T* totals;
  int row, round, rounds;

  const T* left(const Segment<T>& segment) const {
    return segment.a + row / panel_lines * a_panel_size + row % panel_lines;
  }
  T* total(int down, int across) const { return totals + (row + down) * pitch + across * lanes<T>; }

  // Each round over the rows fetches its share of the next strip from a far cache.
  template <int Panels>
  MK_INLINE void prefetch(const Segment<T>& segment) const {
    for (int word = round; word < segment.words; word += rounds) {
      for (int panel = 0; panel < Panels; panel++)
        __builtin_prefetch(segment.b + next + panel * panel_size + word * panel_lines, 0, 2);
    }
  }
};

template <int Values, int Panels, typename T>
struct FloatBlock {
  static constexpr int per_panel = panel_lines / lanes<T>, across = Panels * per_panel;

  template <int Down>
  static MK_INLINE void multiply(const StripRows<T>& strip) {
    for (const Segment<T>* segment = strip.segments; segment < strip.end;) {
      Vec<T> sums[Down][across] = {};
      T scale = segment->scale;
      do {
        const T *a = strip.left(*segment), *b = segment->b;
        strip.template prefetch<Panels>(*segment);
        _Pragma("GCC unroll 4") for (const T* end = b + segment->words * panel_lines; b < end;
                                     a += panel_lines, b += panel_lines) {
          Vec<T> right[across];
          MK_UNROLL
          for (int j = 0; j < across; j++)
            right[j] = load(b + j / per_panel * strip.panel_size + j % per_panel * lanes<T>);
          MK_UNROLL
          for (int i = 0; i < Down * across; i++) {
            Vec<T>& sum = sums[i / across][i % across];
            sum = multiply_words<Values>(splat(a[i / across]), right[i % across], sum);
          }
        }
      } while (++segment < strip.end && segment->scale == scale);
      MK_UNROLL
      for (int i = 0; i < Down * across; i++) {
        T* total = strip.total(i / across, i % across);
        store(total, multiply_add(sums[i / across][i % across], splat(scale), load(total)));
      }
    }
  }
};

// totals += scale * a @ b for each segment. `next` words on lies the strip that follows.
template <typename Block, typename T>
void multiply_strip(const Segment<T>* segments, int count, int64_t panel_size, int64_t next,
                    int rows, T* totals, int64_t pitch, Lookahead& lookahead) {
  constexpr int down = vector_registers / 2 / Block::across;
  // Sums for four rows only just keep the multipliers busy, so a panel then goes as 6, 6 and 4.
  constexpr bool is_uneven = down == 4;
  StripRows<T> strip = {segments,
                        segments + count,
                        panel_size,
                        next,
                        pitch,
                        totals,
                        0,
                        0,
                        int(is_uneven ? ceil_div(3 * rows, panel_lines) : ceil_div(rows, down))};
  // As much is fetched as this strip took to pack.
  int bytes = 0;
  for (int i = 0; i < count; i++) bytes += segments[i].words * Block::across * vector_bytes;
  bytes /= strip.rounds;
  for (; strip.row < rows; strip.round++) {
    lookahead.fetch(bytes);
    if constexpr (is_uneven) {
      bool is_last = strip.row % panel_lines == 12 || (rows - strip.row <= 4);
      is_last ? Block::template multiply<4>(strip) : Block::template multiply<6>(strip);
      strip.row += is_last ? 4 : 6;
    } else {
      Block::template multiply<down>(strip);
      strip.row += down;
    }
  }
}

}  // namespace mk::MK_ISA
