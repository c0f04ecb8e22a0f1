// The CPU's inner loop: packed rows of a times a strip of one or two panels of b.
#pragma once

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

template <int Values, typename T>
MK_INLINE Vec<T> multiply_words(T a, Vec<T> b, Vec<T> sum) {
#if defined(__AVX512BF16__)
  if constexpr (Values == 2) return _mm512_dpbf16_ps(sum, __m512bh(b), __m512bh(_mm512_set1_ps(a)));
#endif
  return multiply_add(splat(a), b, sum);
}

// totals += scale * a @ b for each segment. `next` words on lies the strip that follows.
template <int Values, int Panels, typename T>
void multiply_strip(const Segment<T>* segments, int count, int64_t panel_size, int64_t next,
                    int rows, T* totals, int64_t pitch) {
  constexpr int per_panel = panel_lines / lanes<T>, across = Panels * per_panel;
  constexpr int down = vector_registers / 2 / across;
  int rounds = (rows + down - 1) / down;
  for (int row = 0; row < rows; row += down) {
    for (const Segment<T>* segment = segments; segment < segments + count;) {
      Vec<T> sums[down][across] = {};
      T scale = segment->scale;
      do {
        const T* a = segment->a + row / panel_lines * a_panel_size + row % panel_lines;
        const T* b = segment->b;
        // Each round over the rows fetches its share of the next strip from a far cache.
        for (int word = row / down; word < segment->words; word += rounds) {
          for (int panel = 0; panel < Panels; panel++)
            __builtin_prefetch(b + next + panel * panel_size + word * panel_lines, 0, 2);
        }
        for (const T* end = b + segment->words * panel_lines; b < end;
             a += panel_lines, b += panel_lines) {
          Vec<T> right[across];
          MK_UNROLL
          for (int j = 0; j < across; j++)
            right[j] = load(b + j / per_panel * panel_size + j % per_panel * lanes<T>);
          MK_UNROLL
          for (int i = 0; i < down * across; i++) {
            Vec<T>& sum = sums[i / across][i % across];
            sum = multiply_words<Values>(a[i / across], right[i % across], sum);
          }
        }
      } while (++segment < segments + count && segment->scale == scale);
      MK_UNROLL
      for (int i = 0; i < down * across; i++) {
        T* total = totals + (row + i / across) * pitch + i % across * lanes<T>;
        store(total, multiply_add(sums[i / across][i % across], splat(scale), load(total)));
      }
    }
  }
}

}  // namespace mk::MK_ISA
