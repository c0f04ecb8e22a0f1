// Complex numbers whose parts are floats on a GPU and SIMD vectors on the CPU.
#pragma once

#include "portable/language.h"

namespace mk {
namespace fft {

template <typename V>
struct Complex {
  V re, im;
};

template <typename V>
MK_INLINE Complex<V> operator+(Complex<V> a, Complex<V> b) {
  return Complex<V>{a.re + b.re, a.im + b.im};
}

template <typename V>
MK_INLINE Complex<V> operator-(Complex<V> a, Complex<V> b) {
  return Complex<V>{a.re - b.re, a.im - b.im};
}

template <typename V, typename W>
MK_INLINE Complex<V> operator*(Complex<V> a, Complex<W> b) {
  return Complex<V>{a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

template <typename V, typename W>
MK_INLINE Complex<V> scaled(Complex<V> a, W factor) {
  return Complex<V>{a.re * factor, a.im * factor};
}

template <typename V>
MK_INLINE Complex<V> conjugate(Complex<V> a) {
  return Complex<V>{a.re, -a.im};
}

template <typename V>
MK_INLINE Complex<V> times_minus_i(Complex<V> a) {
  return Complex<V>{a.im, -a.re};
}

// A real transform of length 2 n is a complex one of its n pairs of samples. This step joins bins k
// and n - k of the two, in either direction, and doubles them. `root` is exp(-pi i k / n).
template <bool ToReal, typename V>
MK_INLINE void join_pairs(MK_THREAD Complex<V>& low, MK_THREAD Complex<V>& high,
                          Complex<float> root) {
  Complex<V> even = low + conjugate(high), odd = times_minus_i((low - conjugate(high)) * root);
  low = ToReal ? even - odd : even + odd;
  high = conjugate(ToReal ? even + odd : even - odd);
}

// |z| to a power, which is 1 or 2 if Whole is.
template <int Whole, typename Math, typename V>
MK_INLINE V magnitude_to(Complex<V> z, float power) {
  V square = z.re * z.re + z.im * z.im;
  if (Whole == 2) return square;
  return Whole == 1 ? Math::sqrt(square) : Math::exp(Math::log(square) * (0.5f * power));
}

// NaN stays.
template <typename Math, typename V>
MK_INLINE V floored_log10(V x, V floor) {
  return Math::log(Math::larger(x, floor)) * 0.434294482f;
}

}  // namespace fft
}  // namespace mk
