// Comparisons that give a bit for each lane, and stores of only the lanes whose bit is set.
#pragma once

#include "csrc/runtime/simd/vector.h"

namespace mk::MK_ISA {

template <typename Key>
MK_INLINE uint32_t lanes_below(Vec<Key> a, Vec<Key> b) {
#if defined(__AVX512F__)
  if constexpr (sizeof(Key) == 4) return _mm512_cmplt_epu32_mask(__m512i(a), __m512i(b));
  return _mm512_cmplt_epu64_mask(__m512i(a), __m512i(b));
#elif defined(__AVX2__)
  return sizeof(Key) == 4 ? _mm256_movemask_ps(__m256(a < b)) : _mm256_movemask_pd(__m256d(a < b));
#else
  Vec<Key> bits = Vec<Key>(a < b) & splat(Key(1)) << lane_numbers<Vec<Key> >();
  uint32_t all = 0;
  for (int i = 0; i < lanes<Key>; i++) all |= bits[i];
  return all;
#endif
}

// The bits of the first `count` lanes, or of all.
template <typename Key>
MK_INLINE uint32_t first_lanes(int64_t count) {
  return (1u << least<int64_t>(count, lanes<Key>)) - 1;
}

// Returns how many are chosen. It may write a whole vector.
template <typename Key>
MK_INLINE int store_chosen(Key* to, Vec<Key> values, uint32_t chosen) {
#if defined(__AVX512F__)
  _mm512_storeu_si512(to, sizeof(Key) == 4 ? _mm512_maskz_compress_epi32(chosen, __m512i(values))
                                           : _mm512_maskz_compress_epi64(chosen, __m512i(values)));
  return __builtin_popcount(chosen);
#else
#if defined(__AVX2__)
  if constexpr (sizeof(Key) == 4) {
    // The numbers of the chosen lanes, in four bits each.
    static constexpr struct Table {
      uint32_t sources[256] = {};
      constexpr Table() {
        for (int bits = 1; bits < 256; bits++)
          sources[bits] = sources[bits & (bits - 1)] << 4 | __builtin_ctz(bits);
      }
    } table;
    auto sources = splat(table.sources[chosen]) >> lane_numbers<Vec<uint32_t> >() * 4;
    store(reinterpret_cast<float*>(to), permute(Vec<float>(values), Vec<int32_t>(sources)));
    return __builtin_popcount(chosen);
  }
#endif
  int count = 0;
  MK_UNROLL
  for (int i = 0; i < lanes<Key>; i++) to[count] = values[i], count += chosen >> i & 1;
  return count;
#endif
}

}  // namespace mk::MK_ISA
