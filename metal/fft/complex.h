// What the transforms do to complex values, on floats or on SIMD vectors.
#pragma once

#include "metal/math/magnitude.h"

namespace mk {
namespace fft {

// A real transform of length 2 n is a complex one of its n pairs of samples. This step joins bins k
// and n - k of the two, in either direction, and doubles them. `root` is exp(-pi i k / n).
template <bool ToReal, typename V>
MK_INLINE void join_pairs(MK_THREAD Complex<V>& low, MK_THREAD Complex<V>& high,
                          Complex<float> root) {
  Complex<V> even = low + conjugate(high), odd = times_minus_i((low - conjugate(high)) * root);
  low = ToReal ? even - odd : even + odd;
  high = conjugate(ToReal ? even + odd : even - odd);
}

// NaN stays.
template <typename Math, typename V>
MK_INLINE V floored_log10(V x, V floor) {
  return Math::log(Math::larger(x, floor)) * 0.434294482f;
}

}  // namespace fft
}  // namespace mk
