// The angles of rotary position embedding, for the GPU and the CPU. Su and others, "RoFormer"
// (arXiv:2104.09864).
//
// In float32, an angle at position 100000 would be off by 0.005. So it is found in turns, as the
// sum of two floats, and only then are its whole turns dropped.
#pragma once

#include "metal/portable/language.h"

namespace mk {
namespace rope {

enum Role { role_x, role_offset, role_freqs, role_out, roles };

struct Dim {
  int64_t extent;
  int64_t strides[roles];
};

struct Header {
  int64_t units, first_group;
  // Turns for each position at a frequency of 1, as a sum.
  float rate, rate_rest;
  int32_t direction, unused;  // -1 turns back
};

// The features, the heads that share their angles, the positions, and then the other dimensions.
template <int Rank>
struct Params {
  Header header;
  Dim dims[Rank];
};

// The turns from one position to the next.
template <typename V, typename Math>
struct Rate {
  V high, low;

  // MLX's `freqs` divide the position.
  static MK_INLINE Rate of(V freq, float rate, float rest) {
    V zero = Math::template number<V>(0), high = (zero + rate) / freq;
    V low = (rest - Math::product_minus(high, freq, zero + rate)) / freq;
    return Rate{high, high == zero ? zero : low};
  }

  MK_INLINE void rotation(float position, MK_THREAD V& cosine, MK_THREAD V& sine) const MK_THREAD {
    V zero = Math::template number<V>(0), steps = zero + position;
    V fraction = Math::product_minus(steps, high, Math::nearest(steps * high)) + steps * low;
    // Within a quarter turn of 0, for the series of both functions.
    V halves = Math::nearest(fraction + fraction), x = (fraction - halves * 0.5f) * 6.28318531f;
    V xx = x * x, c = zero + 2.08767570e-9f, s = zero + 1.60590438e-10f;
    constexpr float terms[][2] = {
        {-2.75573192e-7f, -2.50521084e-8f}, {2.48015873e-5f, 2.75573192e-6f},
        {-1.38888889e-3f, -1.98412698e-4f}, {4.16666667e-2f, 8.33333333e-3f},
        {-0.5f, -1.66666667e-1f},           {1.0f, 1.0f}};
    MK_UNROLL
    for (int i = 0; i < 6; i++) {
      c = Math::multiply_add(c, xx, zero + terms[i][0]);
      s = Math::multiply_add(s, xx, zero + terms[i][1]);
    }
    auto is_even = Math::nearest(halves * 0.5f) == halves * 0.5f;
    cosine = is_even ? c : -c, sine = is_even ? s * x : -s * x;
  }
};

}  // namespace rope
}  // namespace mk
