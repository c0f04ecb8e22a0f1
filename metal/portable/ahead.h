// Loads that start long before their values are used. The compiler would move them down to there,
// but keeps these before the next finish_loads_ahead. A half-precision value stays in a word of its
// own, since packing it would wait for it. What is not present is not read, and is zero.
#pragma once

#include "metal/portable/wide.h"

namespace mk {

#if defined(__METAL_VERSION__)

template <int N>
MK_INLINE Pack<uint, N> load_words_ahead(bool present, const device uint* from) {
  return load_pack_if<N>(present, from);
}

template <typename T>
MK_INLINE uint load_half_ahead(bool present, const device T* from) {
  return as_type<ushort>(load_pack_if<1>(present, from).values[0]);
}

MK_INLINE void finish_loads_ahead() {}

#else

#define MK_LOAD_AHEAD(form, ...)                                                      \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p ld.global." form ", [%0]; }" \
               : "+l"(from), "+r"(flag), __VA_ARGS__)

template <int N>
MK_INLINE Pack<uint, N> load_words_ahead(bool present, const uint* from) {
  Pack<uint, N> words = {};
  uint *w = words.values, flag = present;
  if constexpr (N == 1) MK_LOAD_AHEAD("u32 %2", "+r"(w[0]));
  if constexpr (N == 2) MK_LOAD_AHEAD("v2.u32 {%2, %3}", "+r"(w[0]), "+r"(w[1]));
  if constexpr (N == 4)
    MK_LOAD_AHEAD("v4.u32 {%2, %3, %4, %5}", "+r"(w[0]), "+r"(w[1]), "+r"(w[2]), "+r"(w[3]));
  return words;
}

template <typename T>
MK_INLINE uint load_half_ahead(bool present, const T* from) {
  uint word = 0, flag = present;
  MK_LOAD_AHEAD("u16 %2", "+r"(word));
  return word;
}

MK_INLINE void finish_loads_ahead() {
  __syncwarp();
}

#endif

}  // namespace mk
