// The state of a product of floats. Its exponent is kept apart, so only the result can overflow.
//
// a is the mantissa, with c as its imaginary part. The index is the exponent, which wraps after
// millions of huge factors. b is the exponent too, rounded, and tells when that has happened.
#pragma once

#include "metal/math/binary_scale.h"
#include "metal/reduce/state.h"

namespace mk {
namespace reduce {

// The gradient's state leaves out factors of 0 and infinity, and counts them in c and d.
enum Factors { real_factors, complex_factors, regular_factors };

template <typename V, typename I, typename Math, int Kind>
struct Product {
  using S = State<V, I>;
  using Scale = BinaryScale<V, Math>;

  static MK_INLINE V number(int value) { return Math::template number<V>(value); }
  static MK_INLINE S empty() {
    return S{number(1), number(0), number(0), number(0), Scale::integer(0)};
  }

  template <int N, bool Masked, typename Mask>
  static MK_INLINE void add(MK_THREAD S& s, const MK_THREAD V* values, const MK_THREAD Mask* kept,
                            const MK_THREAD V* imaginary) {
    I exponent = Scale::integer(0);
    Complex<V> total = {s.a, s.c}, group = total;
    MK_UNROLL
    for (int i = 0; i < N; i++) {
      Complex<V> x = {values[i], Kind == complex_factors ? imaginary[i] : number(0)};
      if (Masked) x = Complex<V>{kept[i] ? x.re : number(1), kept[i] ? x.im : number(0)};
      if (Kind == regular_factors) {
        s.c = s.c + one_if_zero(x.re), s.d = s.d + one_if_infinite(x.re);
        x.re = regular(x.re);
      }
      x = mantissa(x, exponent);
      // Four mantissas stay in range, even those of subnormal values.
      if (i % 4 != 0) x = times(group, x);
      group = x;
      if (i % 4 == 3 || i == N - 1) total = mantissa(times(total, group), exponent);
    }
    s = advanced(s, total, exponent);
  }

  static MK_INLINE S merge(S s, S t) {
    I exponent = Scale::integer(0);
    Complex<V> total = mantissa(times(Complex<V>{s.a, s.c}, Complex<V>{t.a, t.c}), exponent);
    return advanced(S{s.a, s.b + t.b, s.c + t.c, s.d + t.d, s.index + t.index}, total, exponent);
  }

  static MK_INLINE V exponent_of(S s) {
    return Math::magnitude(s.b) < number(1 << 30) ? Math::signed_value(s.index) : s.b;
  }
  static MK_INLINE V real_part(S s) { return Scale::times_power(s.a, exponent_of(s)); }
  static MK_INLINE V imaginary_part(S s) { return Scale::times_power(s.c, exponent_of(s)); }

  static MK_INLINE V infinity() { return Scale::power(Scale::bias + 1); }
  static MK_INLINE V one_if_zero(V x) { return x == number(0) ? number(1) : number(0); }
  static MK_INLINE V one_if_infinite(V x) {
    return Math::magnitude(x) == infinity() ? number(1) : number(0);
  }
  // What stands in the product for a factor that is counted instead.
  static MK_INLINE V regular(V x) {
    return x == -infinity() ? number(-1) : (x == infinity()) | (x == number(0)) ? number(1) : x;
  }

 private:
  static MK_INLINE Complex<V> times(Complex<V> x, Complex<V> y) {
    if (Kind == complex_factors) return x * y;
    return Complex<V>{x.re * y.re, x.im};
  }

  // Moves the exponent of x to `exponent`.
  static MK_INLINE Complex<V> mantissa(Complex<V> x, MK_THREAD I& exponent) {
    V unit = Kind == complex_factors ? Scale::unit(x) : Scale::unit(x.re);
    exponent = exponent - Scale::exponent(unit);
    return scaled(x, unit);
  }

  static MK_INLINE S advanced(S s, Complex<V> total, I exponent) {
    return S{total.re, s.b + Math::signed_value(exponent), Kind == complex_factors ? total.im : s.c,
             s.d, s.index + exponent};
  }
};

}  // namespace reduce
}  // namespace mk
