// Exact scaling by powers of two, which keeps intermediate values inside the range of a float.
// V is a float on a GPU, and a SIMD vector of floats or doubles on the CPU.
#pragma once

#include "metal/math/complex.h"

namespace mk {

template <typename V, typename Math>
struct BinaryScale {
  using Bits = decltype(Math::bits(V()));
  MK_CONST int fraction_bits = Math::template fraction_bits<V>();
  MK_CONST int bias = fraction_bits == 23 ? 127 : 1023;

  static MK_INLINE Bits integer(int value) { return Math::template number<Bits>(value); }
  static MK_INLINE V power(int exponent) {
    return Math::from_bits(integer(bias + exponent) << fraction_bits);
  }

  // The power of two that brings a normal x into [0.5, 8). It is itself normal for every x, also
  // for zero, infinity and NaN, and so is its inverse. A subnormal x comes to at least 2^-23.
  static MK_INLINE V unit(V x) {
    return Math::from_bits((~Math::bits(x) & integer(2 * bias - 2) << fraction_bits) |
                           integer(1) << fraction_bits);
  }
  static MK_INLINE V unit(Complex<V> z) {
    V re = unit(z.re), im = unit(z.im);
    return re < im ? re : im;
  }

  static MK_INLINE V inverse(V power_of_two) {
    return Math::from_bits((integer(2 * bias) << fraction_bits) - Math::bits(power_of_two));
  }

  // In two's complement.
  static MK_INLINE Bits exponent(V power_of_two) {
    return (Math::bits(power_of_two) >> fraction_bits) - integer(bias);
  }

  // x * 2^exponent, for a whole exponent of any size and an x within 2^-100 to 2^100.
  static MK_INLINE V times_power(V x, V whole_exponent) {
    V most = clamped(whole_exponent);
    return x * power_of(clamped(whole_exponent - most)) * power_of(most);
  }

 private:
  static MK_INLINE V clamped(V x) {
    V limit = Math::template number<V>(bias - 1);
    return x > limit ? limit : x < -limit ? -limit : x;
  }

  // The sum has the whole number in its lowest bits.
  static MK_INLINE V power_of(V whole_exponent) {
    V sum = whole_exponent + (power(fraction_bits) + Math::template number<V>(bias));
    return Math::from_bits(Math::bits(sum) << fraction_bits);
  }
};

}  // namespace mk
