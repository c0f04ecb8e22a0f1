// A block of a dot product with a quantized row: one word's worth of codes for each lane. Scales
// and biases apply once to a lane's sum, and the vector is arranged beforehand to match the codes.
//
// With floats, a code is masked where it lies, and the vector is divided by that power of two. A
// vector in half precision has so few digits that the values of one lane can share an exponent, as
// 16-bit integers. Two codes are then masked and multiplied at once, and summed exactly.
#pragma once

#include "csrc/quantized/format.h"
#include "csrc/runtime/simd/math.h"
#include "csrc/runtime/simd/narrow.h"

namespace mk::MK_ISA {

template <int Bits, bool SmallFloats, bool Integers>
struct CodeBlock {
  static constexpr int width = lanes<float>;
  static constexpr int lane_values = Bits <= 2 ? 32 / Bits : Bits <= 4 ? 8 : 4;
  static constexpr int lane_bits = lane_values * Bits, values = width * lane_values;
  static constexpr int spare_bits = 16 - lane_bits / 2;  // in each half of a word
  // An arranged block has a vector for each step, then the lanes' sums, then any exponents.
  static constexpr int steps = Integers ? lane_values / 2 : lane_values;
  static constexpr int pitch = (steps + 1 + Integers) * width;
  // A 4-bit float is looked up as the byte 2 * value + 12, and is then an affine code.
  static constexpr bool is_looked_up = SmallFloats && Bits == 4, has_bias = !SmallFloats;
  using Sum = std::conditional_t<Integers, Vec<int32_t>, Vec<float>>;

  // Where code i lies in its half of the word. Whole words would take very small factors.
  static constexpr int place(int i) {
    return Integers ? 0 : is_looked_up ? i / 2 % 2 * 8 : SmallFloats ? 0 : i * Bits % 16;
  }

  static void arrange(const float* x, int64_t length, float* to) {
    for (const float* end = x + length; x < end; x += values, to += pitch) {
      Vec<float> parts[lane_values], sum = {};
      for (int i = 0; i < lane_values; i++) parts[i] = load(x + i * width);
      deinterleave(parts);
      if constexpr (Integers) {
        Vec<uint32_t> exponent = splat(15u << 23), whole[lane_values];
        for (Vec<float> part : parts) {
          Vec<uint32_t> own = Vec<uint32_t>(part) & 0x7f800000;
          exponent = own > exponent ? own : exponent;
        }
        auto unit = Vec<float>(exponent - (14 << 23)),
             inverse = Vec<float>((268u << 23) - exponent);
        for (int i = 0; i < lane_values; i++) {
          // This sum is rounded to an integer, which stands in its low bits.
          Vec<float> rounded = multiply_add(parts[i], inverse, splat(0x1.8p23f));
          whole[i] = Vec<uint32_t>(rounded);
          sum = multiply_add(rounded - 0x1.8p23f, unit, sum);
        }
        for (int i = 0; i < steps; i++)
          store(to + i * width, Vec<float>((whole[i] & 0xffff) | whole[i + steps] << 16));
        store(to + (steps + 1) * width, unit);
      } else {
        for (int i = 0; i < lane_values; i++) {
          store(to + i * width, parts[i] * (1.0f / (1 << place(i))));
          sum += parts[i];
        }
      }
      store(to + steps * width, sum);
    }
  }

  // A block takes `bytes` of its row, and loading it reads up to `reach`.
  static constexpr int bytes = width * lane_bits / 8, reach = bytes + 16 - lane_bits / 2;

  // A word for each lane. For integers, each half of it has half of the lane's codes.
  static MK_INLINE Vec<uint32_t> load_words(const char* from) {
    if constexpr (lane_bits == 32) return load_as<Vec<uint32_t>>(from);
    Vec<uint32_t> sixteens = load_sixteens(from, lane_bits / 2);
    if constexpr (Integers) {
      // A multiplication shifts each half by its own amount, so that the codes end at the top.
      Vec<uint16_t> bit = (lane_numbers<Vec<uint16_t>>() & 7) * uint16_t(lane_bits / 2);
      auto halves = Vec<uint16_t>(look_up(sixteens, Vec<uint32_t>((bit >> 3) * 0x101 + 0x100)));
      return Vec<uint32_t>(halves * (splat(uint16_t(1 << spare_bits)) >> (bit & 7)));
    } else {
      Vec<uint32_t> bit = (lane_numbers<Vec<uint32_t>>() & 3) * lane_bits;
      return look_up(sixteens, (bit >> 3) * 0x01010101 + 0x03020100) >> (bit & 7);
    }
  }

  static MK_INLINE Vec<uint32_t> looked_up(Vec<uint32_t> word, int i) {
    static constexpr uint8_t table[] = {12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0};
    return look_up(load_sixteens(table, 0), word >> i % 2 * 4 & 0x0f0f0f0f);
  }

  static MK_INLINE Sum add_step(Sum sum, Vec<uint32_t> word, const float* x, int i) {
    constexpr uint32_t mask = is_looked_up ? 0xff : (1 << Bits) - 1;
    Vec<float> factor = load(x + i * width);
    if constexpr (Integers) {
      auto halves = Vec<uint16_t>(is_looked_up ? looked_up(word, i) : word);
      int shift = is_looked_up ? i / 2 * 8 : spare_bits + i * Bits;
      halves >>= shift;
      if (mask << shift < 0x8000) halves &= uint16_t(mask);
      return add_pair_products(sum, Vec<uint32_t>(halves), Vec<uint32_t>(factor));
    } else if constexpr (SmallFloats && !is_looked_up) {
      return multiply_add(quantized::small_float<Bits, Vec<float>, VectorMath>(word >> i * Bits),
                          factor, sum);
    } else {
      Vec<uint32_t> half =
          is_looked_up ? looked_up(word, i) >> i / 4 * 16 : word >> (i * Bits & 16);
      return multiply_add(VectorMath::signed_value(half & mask << place(i)), factor, sum);
    }
  }

  // `total` plus the lanes' products. For looked-up codes those are doubled.
  static MK_INLINE Vec<float> add_scaled(Vec<float> total, Sum sum, const float* x,
                                         Vec<float> scale, Vec<float> bias) {
    Vec<float> product, sum_of_x = load(x + steps * width);
    if constexpr (Integers) {
      product = __builtin_convertvector(sum, Vec<float>) * load(x + (steps + 1) * width);
    } else {
      product = sum;
    }
    if (is_looked_up) product = multiply_add(sum_of_x, splat(-12.0f), product);
    total = multiply_add(product, scale, total);
    return has_bias ? multiply_add(sum_of_x, bias, total) : total;
  }
};

}  // namespace mk::MK_ISA
