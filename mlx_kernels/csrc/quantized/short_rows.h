// Decodes many short affine rows, such as the keys of a cache, whose scales are floats already.
#pragma once

#include "csrc/quantized/sixteen_codes.h"

namespace mk::MK_ISA {

// Up to 16 bytes past each row must be readable. Meanwhile, the rows that follow are prefetched.
struct ShortRows {
  const char* codes;
  int64_t row_bytes;
  const float *scales, *biases;
  int count, groups, bits, group;

  // Calls decode(codes, scale, bias, values) for each group.
  template <typename Out, typename Decode>
  MK_INLINE void for_each_group(Out* to, int pitch, Decode decode) const {
    const ShortRows rows = *this;
    for (int row = 0, number = 0; row < rows.count; row++) {
      const char* from = rows.codes + row * rows.row_bytes;
      Out* values = to + row * pitch;
      for (int g = 0; g < rows.groups;
           g++, number++, from += rows.group * rows.bits / 8, values += rows.group) {
        __builtin_prefetch(from + rows.count * rows.row_bytes, 0, 2);
        decode(from, rows.scales[number], rows.biases[number], values);
      }
    }
  }

  template <typename Out>
  void decode(Out* to, int pitch) const {
    group == 32   ? decode_groups<32>(to, pitch)
    : group == 64 ? decode_groups<64>(to, pitch)
                  : decode_groups<128>(to, pitch);
  }

  template <int Group, typename Out>
  __attribute__((noinline)) void decode_groups(Out* to, int pitch) const {
    const int64_t bits = this->bits;
#if defined(__AVX512BF16__)
    if (std::is_same_v<Out, Bfloat> && bits <= 4) {
      // Thirty-two codes at a time are looked up in a table of the group's values.
      Vec<uint16_t> bit = lane_numbers<Vec<uint16_t>>() * uint16_t(bits), shifts = bit & 7;
      auto places = Vec<uint32_t>(((bit >> 3) * 0x101 + 0x100) & 0x0f0f);
      auto levels = VectorMath::signed_value(lane_numbers<Vec<uint32_t>>() & ((1u << bits) - 1));
      return for_each_group(to, pitch, [=](const char* from, float scale, float bias, Out* values) {
        Vec<float> floats = multiply_add(levels, splat(scale), splat(bias));
        auto table = __m512i(_mm512_cvtne2ps_pbh(floats, floats));
        MK_UNROLL
        for (int i = 0; i < Group; i += 32, from += 4 * bits) {
          auto codes = Vec<uint16_t>(look_up(load_sixteens(from, 0), places)) >> shifts;
          _mm512_storeu_si512(values + i, _mm512_permutexvar_epi16(__m512i(codes), table));
        }
      });
    }
#endif
    const SixteenCodes sixteen(bits);
    for_each_group(to, pitch, [=](const char* from, float scale, float bias, Out* values) {
      MK_UNROLL
      for (int i = 0; i < Group; i += lanes<float>)
        store(values + i,
              sixteen.affine(from + i / 16 * 2 * bits, i % 16 / lanes<float>, scale, bias));
    });
  }
};

}  // namespace mk::MK_ISA
