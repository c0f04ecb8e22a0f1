// The transform of a few values in registers, for any radix. Once its loops are unrolled, every
// index and root is a constant.
#pragma once

#include "metal/fft/roots.h"

namespace mk {
namespace fft {

constexpr int least_factor(int n) {
  int factor = 2;
  while (factor < n && n % factor != 0) factor++;
  return factor;
}

// How a radix that is not prime is divided. Coprime parts are best: they need no roots between
// them.
constexpr int first_part(int radix) {
  int prime = least_factor(radix), part = prime;
  while (radix % (part * prime) == 0) part *= prime;
  return part < radix ? part : radix % 8 == 0 ? 4 : prime;
}

template <int R, typename V>
MK_INLINE Complex<V> rotated(Complex<V> x, int k) {
  constexpr Roots<R> roots = roots_of_unity<R>();
  if (k == 0) return x;
  if (4 * k == R) return times_minus_i(x);
  return x * roots.of[k];
}

// Outputs k and R - k share their products.
template <int R, typename V>
MK_INLINE void prime_butterfly(MK_THREAD Complex<V>* x) {
  constexpr Roots<R> roots = roots_of_unity<R>();
  Complex<V> first = x[0], sums[R / 2 + 1], gaps[R / 2 + 1];
  MK_UNROLL
  for (int j = 1; j <= R / 2; j++) {
    sums[j] = x[j] + x[R - j];
    gaps[j] = x[j] - x[R - j];
    x[0] = x[0] + sums[j];
  }
  MK_UNROLL
  for (int k = 1; k <= R / 2; k++) {
    Complex<V> even = first + scaled(sums[1], roots.of[k].re),
               odd = scaled(gaps[1], roots.of[k].im);
    MK_UNROLL
    for (int j = 2; j <= R / 2; j++) {
      even = even + scaled(sums[j], roots.of[j * k % R].re);
      odd = odd + scaled(gaps[j], roots.of[j * k % R].im);
    }
    x[k] = even - times_minus_i(odd);
    x[R - k] = even + times_minus_i(odd);
  }
}

template <int R, typename V>
MK_INLINE void butterfly(MK_THREAD Complex<V>* x) {
  if constexpr (R == 2) {
    Complex<V> gap = x[0] - x[1];
    x[0] = x[0] + x[1];
    x[1] = gap;
  } else if constexpr (R > 2 && least_factor(R) == R) {
    prime_butterfly<R>(x);
  } else if constexpr (R > 2) {
    constexpr int A = first_part(R), B = R / A;
    constexpr bool coprime = B % least_factor(A) != 0;
    Complex<V> rows[A][B];
    MK_UNROLL
    for (int b = 0; b < B; b++) {
      Complex<V> column[A];
      MK_UNROLL
      for (int a = 0; a < A; a++) column[a] = x[coprime ? (B * a + A * b) % R : B * a + b];
      butterfly<A>(column);
      MK_UNROLL
      for (int a = 0; a < A; a++) rows[a][b] = rotated<R>(column[a], coprime ? 0 : a * b);
    }
    MK_UNROLL
    for (int a = 0; a < A; a++) butterfly<B>(rows[a]);
    MK_UNROLL
    for (int k = 0; k < R; k++) x[k] = rows[k % A][coprime ? k % B : k / A];
  }
}

}  // namespace fft
}  // namespace mk
