// The formats of mx.quantize. A row is a stream of codes of `bits` bits each, from the lowest bit
// of its first 32-bit word up. Each `group` of neighbouring codes shares a scale.
#pragma once

#include "metal/portable/language.h"

namespace mk {
namespace quantized {

enum Coding {
  unquantized,
  affine,    // code * scale + bias
  mx_float,  // a small float, times a power of two that is stored as its exponent
  nv_float,  // a 4-bit float, times an 8-bit float, and perhaps a scale for the whole matrix
};

// What nvfp4's scale for a whole matrix is divided by: the largest product of its two floats.
MK_CONST float nv_float_range = 448.0f * 6.0f;

// The codes that are decoded together. They fill whole words, at most 16 bytes where the width
// allows, and lie in one group.
constexpr int run_length(int bits, int group) {
  return bits == 8 || group == 16 ? 16 : 32;
}

// Of the small floats E2M1 and E4M3.
constexpr int fraction_bits(int bits) {
  return bits == 4 ? 1 : 3;
}
constexpr int exponent_bias(int bits) {
  return bits == 4 ? 1 : 7;
}

// A small float, from the low Bits of a code. See "OCP Microscaling Formats (MX) Specification".
template <int Bits, typename V, typename Math, typename Code>
MK_INLINE V small_float(Code code) {
  constexpr uint32_t fraction = fraction_bits(Bits), bias = exponent_bias(Bits);
  Code size = code & ((1u << (Bits - 1)) - 1);
  // As a normal number it is right unless its exponent is 0, and then it is the larger of these.
  V normal = Math::from_bits((size << (23 - fraction)) + ((127 - bias) << 23));
  V subnormal = normal + normal - 2.0f / float(1 << bias);
  Code result = Math::bits(subnormal < normal ? subnormal : normal);
  if (Bits == 8) result = size == 127u ? result | 0x7fc00000u : result;
  return Math::from_bits(result | code >> (Bits - 1) << 31);
}

// The scale of a group of small floats, from its byte.
template <int Kind, typename V, typename Math, typename Code>
MK_INLINE V byte_scale(Code byte) {
  if (Kind == nv_float) return small_float<8, V, Math>(byte);
  // The top bit of the fraction makes 2^-127 of the least byte, and NaN of the greatest.
  Code power = byte << 23;
  return Math::from_bits(byte - 1u >= 254u ? power | 0x400000u : power);
}

}  // namespace quantized
}  // namespace mk
