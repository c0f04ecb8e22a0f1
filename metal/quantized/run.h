// A run of quantized values in a thread's registers, and its decoding. Every kernel that reads
// packed weights does so through this.
#pragma once

#include "metal/portable/math.h"
#include "metal/portable/pairs.h"
#include "metal/quantized/format.h"

namespace mk {
namespace quantized {

// Where a run lies.
template <typename F>
struct Source {
  const device uint* words;
  int64_t word_stride;
  const device typename F::Scale* scale;
  const device typename F::Bias* bias;  // or nvfp4's scale for the whole matrix
};

// F has a format's coding, bits and group, the types Scale and Bias, has_bias, words_per_load, and
// in_pairs, which says that the GPU has arithmetic on pairs.
template <typename F, int Length = run_length(F::bits, F::group)>
struct Run {
  MK_CONST int length = Length, word_count = length * F::bits / 32;
  MK_CONST int width = (F::words_per_load | word_count) & -(F::words_per_load | word_count);
  MK_CONST uint code_mask = (1u << F::bits) - 1;

  // Nothing is converted before it is used, so that loads do not wait.
  Pack<uint, width> packs[word_count / width];
  typename F::Scale stored_scale;
  typename F::Bias stored_bias;

  static MK_INLINE const device uint* pack_at(Source<F> from, int i) {
    return from.words + (width > 1 ? i * width : i * from.word_stride);
  }

  // A run that is not present is not read, and decodes to zeros.
  MK_INLINE void load(bool present, Source<F> from) thread {
    MK_UNROLL
    for (int i = 0; i < word_count / width; i++)
      packs[i] = load_pack_if<width>(present, pack_at(from, i));
    stored_scale = load_pack_if<1>(present, from.scale).values[0];
    stored_bias = load_pack_if<1>(present && F::has_bias, from.bias).values[0];
  }

  MK_INLINE float value(int i) const thread {
    int bit = i * F::bits;
    if constexpr (F::coding != affine) {
      return small_float<F::bits, float, ScalarMath>(word(bit / 32) >> bit % 32) * scale();
    } else if (bit % 32 + F::bits > 32) {
      return fma(float(bits_from(bit / 32, bit % 32) & code_mask), scale(), float(stored_bias));
    } else {
      // Most shifts are left to the scale, of which few multiples are needed.
      uint code = word(bit / 32) >> (bit & 16) & code_mask << bit % 16;
      return fma(float(code), scale() * (1.0f / float(1 << bit % 16)), float(stored_bias));
    }
  }

  // Values 2 i and 2 i + 1, in half precision.
  template <typename T>
  MK_INLINE uint pair(int i) const thread {
    return pair_with<T>(*this, 2 * i, 1);
  }

  // Value i, and the other run's value i + gap. A code is put into the fraction of a float, which
  // takes no conversion, as in Kim and others, "Who says elephants can't run" (2022).
  template <typename T>
  MK_INLINE uint pair_with(const thread Run& other, int i, int gap = 0) const thread {
    constexpr int fraction = FractionBits<T>::count, both = 0x10001;
    constexpr uint one = (0x3fffu >> fraction) << fraction, minus_zero = 0x8000u * both;
    // The scales of mxfp8 are often too small for float16, although its values are not.
    constexpr bool fits = F::coding == affine ? F::bits <= fraction : F::bits == 4 || fraction == 7;
    if constexpr (!F::in_pairs || !fits) {
      return pack_pair<T>(value(i), other.value(i + gap));
    } else {
      int bit = i * F::bits, shift = bit % 8;
      uint codes = pair_of_bytes(bits_from(bit / 32, shift),
                                 other.bits_from(bit / 32, shift + gap * F::bits), bit % 32 / 8);
      if constexpr (F::coding == affine) {
        constexpr uint offset = (one + (fraction << fraction)) * both;  // 2^fraction
        uint whole = multiply_add_pairs(T(), mask_and_set(codes, code_mask * both, offset),
                                        one * both, offset | minus_zero);
        return multiply_add_pairs(T(), whole, pair_of(stored_scale, other.stored_scale),
                                  pair_of(stored_bias, other.stored_bias));
      } else {
        // The sign goes to the top, and the rest to where the exponent ends. That is the value
        // times a power of two.
        constexpr uint largest = (1 << (F::bits - 1)) - 1, bias = exponent_bias(F::bits);
        uint sizes = codes & largest * both;
        uint tiny = mask_and_set(codes << (16 - F::bits), minus_zero,
                                 sizes << (fraction - fraction_bits(F::bits)));
        if (F::bits == 8) tiny |= ((sizes + both) & 0x80 * both) * 0xff;  // NaN
        uint exact =
            multiply_add_pairs(T(), tiny, (2 * one - (bias << fraction)) * both, minus_zero);
        return multiply_add_pairs(T(), exact, pack_pair<T>(scale(), other.scale()), minus_zero);
      }
    }
  }

  // The values from `first` on that fill 16 bytes.
  template <typename T>
  MK_INLINE void write_chunk(int first, threadgroup T* to) const thread {
    Pack<uint, 4> chunk;
    MK_UNROLL
    for (int i = 0; i < 4; i++) {
      if constexpr (sizeof(T) == 2) {
        chunk.values[i] = pair<T>(first / 2 + i);
      } else {
        chunk.values[i] = as_type<uint>(value(first + i));
      }
    }
    write_pack(chunk, reinterpret_cast<threadgroup uint*>(to));
  }

  MK_INLINE float scale() const thread {
    if constexpr (F::coding == affine) {
      return float(stored_scale);
    } else {
      float of_group = byte_scale<F::coding, float, ScalarMath>(uint(stored_scale));
      return F::has_bias ? of_group * (float(stored_bias) * (1.0f / nv_float_range)) : of_group;
    }
  }

  MK_INLINE uint word(int i) const thread {
    return i < word_count ? packs[i / width].values[i % width] : 0;
  }

  MK_INLINE uint bits_from(int first_word, int shift) const thread {
    return funnel_shift(word(first_word), 32 % F::bits == 0 ? 0 : word(first_word + 1), shift);
  }
};

}  // namespace quantized
}  // namespace mk
