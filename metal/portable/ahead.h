// Loads that start long before their values are used. The compiler would move them down to there,
// but keeps these before the next finish_loads_ahead. A half-precision value stays in a word of its
// own, since packing it would wait for it.
#pragma once

#include "metal/portable/wide.h"

namespace mk {

#if defined(__METAL_VERSION__)

template <int N>
MK_INLINE Pack<uint, N> load_words_ahead(const device uint* from) {
  return load_pack<N>(from);
}

template <typename T>
MK_INLINE uint load_half_ahead(const device T* from) {
  return as_type<ushort>(*from);
}

MK_INLINE void finish_loads_ahead() {}

#else

template <int N>
MK_INLINE Pack<uint, N> load_words_ahead(const uint* from) {
  Pack<uint, N> words;
  uint* w = words.values;
  if constexpr (N == 1) asm volatile("ld.global.u32 %0, [%1];" : "=r"(w[0]) : "l"(from));
  if constexpr (N == 2)
    asm volatile("ld.global.v2.u32 {%0, %1}, [%2];" : "=r"(w[0]), "=r"(w[1]) : "l"(from));
  if constexpr (N == 4)
    asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                 : "l"(from));
  return words;
}

template <typename T>
MK_INLINE uint load_half_ahead(const T* from) {
  uint word;
  asm volatile("ld.global.u16 %0, [%1];" : "=r"(word) : "l"(from));
  return word;
}

MK_INLINE void finish_loads_ahead() {
  __syncwarp();
}

#endif

}  // namespace mk
