// Operations on the bytes and the 16-bit halves of a vector's lanes.
#pragma once

#include "csrc/runtime/simd/vector.h"

namespace mk::MK_ISA {

using Bytes16 = VectorType<uint8_t, 16>::type;

// Each 16 bytes of the vector come from `step` bytes further on than those before.
MK_INLINE Vec<uint32_t> load_sixteens(const void* from, int step) {
  [[maybe_unused]] auto part = [&](int i) {
    return load_as<Bytes16>(static_cast<const char*>(from) + i * step);
  };
#if defined(__AVX2__)
  auto two = [&](int i) { return _mm256_set_m128i(__m128i(part(i + 1)), __m128i(part(i))); };
#endif
#if defined(__AVX512F__)
  return Vec<uint32_t>(step == 0 ? _mm512_broadcast_i32x4(__m128i(part(0)))
                                 : _mm512_inserti64x4(_mm512_castsi256_si512(two(0)), two(2), 1));
#elif defined(__AVX2__)
  return Vec<uint32_t>(step == 0 ? _mm256_broadcastsi128_si256(__m128i(part(0))) : two(0));
#else
  return Vec<uint32_t>(part(0));
#endif
}

// Each byte of `indices`, which is under 16, picks one of the 16 bytes of `table` beside it.
MK_INLINE Vec<uint32_t> look_up(Vec<uint32_t> table, Vec<uint32_t> indices) {
#if defined(__AVX512F__)
  return Vec<uint32_t>(_mm512_shuffle_epi8(__m512i(table), __m512i(indices)));
#elif defined(__AVX2__)
  return Vec<uint32_t>(_mm256_shuffle_epi8(__m256i(table), __m256i(indices)));
#elif defined(__aarch64__)
  return Vec<uint32_t>(vqtbl1q_u8(uint8x16_t(table), uint8x16_t(indices)));
#else
  Bytes16 result;
  for (int i = 0; i < 16; i++) result[i] = Bytes16(table)[Bytes16(indices)[i]];
  return Vec<uint32_t>(result);
#endif
}

// Each lane gets a's value as a 16-bit integer, and b's above it.
MK_INLINE Vec<uint32_t> round_to_halves(Vec<float> a, Vec<float> b) {
  // These sums are rounded to integers, which stand in their low bits.
  return (Vec<uint32_t>(a + 0x1.8p23f) & 0xffff) | Vec<uint32_t>(b + 0x1.8p23f) << 16;
}

// Adds the products of both signed halves of each lane to `sums`.
MK_INLINE Vec<int32_t> add_pair_products(Vec<int32_t> sums, Vec<uint32_t> a, Vec<uint32_t> b) {
#if defined(__AVX512F__)
  return Vec<int32_t>(_mm512_dpwssd_epi32(__m512i(sums), __m512i(a), __m512i(b)));
#elif defined(__AVX2__)
  return sums + Vec<int32_t>(_mm256_madd_epi16(__m256i(a), __m256i(b)));
#elif defined(__aarch64__)
  int16x8_t left = int16x8_t(a), right = int16x8_t(b);
  return sums + Vec<int32_t>(vpaddq_s32(vmull_s16(vget_low_s16(left), vget_low_s16(right)),
                                        vmull_high_s16(left, right)));
#else
  return sums + Vec<int32_t>(_mm_madd_epi16(__m128i(a), __m128i(b)));
#endif
}

}  // namespace mk::MK_ISA
