// Complex numbers whose parts are floats on a GPU and SIMD vectors on the CPU.
#pragma once

#include "metal/portable/language.h"

namespace mk {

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

}  // namespace mk
