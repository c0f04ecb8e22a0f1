// Looks the bytes of a vector up in a table of 16.
#pragma once

#include "csrc/runtime/simd/vector.h"

namespace mk::MK_ISA {

using Bytes16 = VectorType<uint8_t, 16>::type;

// Byte i of the result is table[indices[i]]. Indices are under 16.
MK_INLINE Vec<uint32_t> look_up(Bytes16 table, Vec<uint32_t> indices) {
#if defined(__AVX512F__)
  return Vec<uint32_t>(
      _mm512_shuffle_epi8(_mm512_broadcast_i32x4(__m128i(table)), __m512i(indices)));
#elif defined(__AVX2__)
  return Vec<uint32_t>(
      _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(__m128i(table)), __m256i(indices)));
#elif defined(__aarch64__)
  return Vec<uint32_t>(vqtbl1q_u8(uint8x16_t(table), uint8x16_t(indices)));
#else
  Bytes16 result;
  for (int i = 0; i < 16; i++) result[i] = table[Bytes16(indices)[i]];
  return Vec<uint32_t>(result);
#endif
}

}  // namespace mk::MK_ISA
