// Two half-precision values in one word, as the matrix units take them.
#pragma once

#include "metal/portable/wide.h"

namespace mk {

template <typename T>
struct FractionBits {
  MK_CONST int count = 10;
};

template <>
struct FractionBits<bfloat> {
  MK_CONST int count = 7;
};

#if defined(__METAL_VERSION__)

template <typename T>
MK_INLINE uint pack_pair(float low, float high) {
  return uint(as_type<ushort>(T(low))) | uint(as_type<ushort>(T(high))) << 16;
}

template <typename T>
MK_INLINE float half_of_pair(uint pair, int which) {
  return float(as_type<T>(ushort(pair >> 16 * which)));
}

template <typename T>
MK_INLINE uint multiply_add_pairs(T, uint a, uint b, uint c) {
  return pack_pair<T>(fma(half_of_pair<T>(a, 0), half_of_pair<T>(b, 0), half_of_pair<T>(c, 0)),
                      fma(half_of_pair<T>(a, 1), half_of_pair<T>(b, 1), half_of_pair<T>(c, 1)));
}

MK_INLINE uint pair_of_bytes(uint low, uint high, int byte) {
  return (low >> 8 * byte & 0xffffu) | high >> 8 * byte << 16;
}

#else

MK_INLINE uint multiply_add_pairs(bfloat, uint a, uint b, uint c) {
  asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}

MK_INLINE uint multiply_add_pairs(half, uint a, uint b, uint c) {
  asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}

// That byte of each word, at the bottom of each half. The other two bytes are arbitrary.
MK_INLINE uint pair_of_bytes(uint low, uint high, int byte) {
  return __byte_perm(low, high, byte | (4 + byte) << 8);
}

#endif

template <typename T>
MK_INLINE uint pair_of(T low, T high) {
  return uint(as_type<ushort>(high)) * 0x10000u + as_type<ushort>(low);
}

// (a & mask) | b. Written so, CUDA takes two instructions if both are constants.
MK_INLINE uint mask_and_set(uint a, uint mask, uint b) {
#if defined(__METAL_VERSION__)
  return (a & mask) | b;
#else
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(a) : "r"(mask), "r"(b));
  return a;
#endif
}

// The 32 bits from bit `shift` of `low` up, where `shift` is under 32.
MK_INLINE uint funnel_shift(uint low, uint high, int shift) {
#if defined(__METAL_VERSION__)
  return shift == 0 ? low : low >> shift | high << (32 - shift);
#else
  return shift == 0 ? low : __funnelshift_r(low, high, shift);
#endif
}

}  // namespace mk
