// Sixteen codes take whole bytes, and no more than 16. Each lane looks up the two bytes that its
// code lies in.
#pragma once

#include "csrc/runtime/simd/math.h"
#include "csrc/runtime/simd/narrow.h"

namespace mk::MK_ISA {

struct SixteenCodes {
  static constexpr int parts = 16 / lanes<float>;

  Vec<uint32_t> places[parts], shifts[parts];
  uint32_t mask;

  explicit SixteenCodes(uint32_t bits) : mask((1 << bits) - 1) {
    for (int i = 0; i < parts; i++) {
      Vec<uint32_t> bit = (lane_numbers<Vec<uint32_t>>() + i * lanes<float>)*bits;
      places[i] = ((bit >> 3) * 0x101 + 0x100) & 0x0f0f;
      shifts[i] = bit & 7;
    }
  }

  // It reads 16 bytes. Other bits stand above each code.
  MK_INLINE Vec<uint32_t> codes(const char* from, int part) const {
    return look_up(load_sixteens(from, 0), places[part]) >> shifts[part];
  }

  MK_INLINE Vec<float> affine(const char* from, int part, float scale, float bias) const {
    return multiply_add(VectorMath::signed_value(codes(from, part) & mask), splat(scale),
                        splat(bias));
  }
};

}  // namespace mk::MK_ISA
