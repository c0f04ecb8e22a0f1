// Powers of a complex value's magnitude, for values whose squares would overflow or underflow too.
#pragma once

#include "metal/math/binary_scale.h"

namespace mk {

template <typename V, typename Math>
struct Magnitude {
  // z times `unit`, a power of two that is 1 unless the square of z is near an end of the range.
  Complex<V> z;
  V unit, square;

  static MK_INLINE Magnitude of(Complex<V> z) {
    using Scale = BinaryScale<V, Math>;
    V square = z.re * z.re + z.im * z.im, one = Math::template number<V>(1);
    V unit = square < Scale::power(-100)  ? Scale::power(100)
             : square > Scale::power(100) ? Scale::power(-100)
                                          : one;
    z = scaled(z, unit);
    return Magnitude{z, unit, z.re * z.re + z.im * z.im};
  }

  MK_INLINE V value() const MK_THREAD {
    return Math::sqrt(square) * BinaryScale<V, Math>::inverse(unit);
  }

  MK_INLINE V power(float exponent) const MK_THREAD {
    V log_unit = Math::signed_value(BinaryScale<V, Math>::exponent(unit)) * 0.69314718f;
    return Math::exp((Math::log(square) * 0.5f - log_unit) * exponent);
  }

  // z times its magnitude to a power, and 0 where z is.
  MK_INLINE Complex<V> times_power(float exponent) const MK_THREAD {
    V zero = Math::template number<V>(0), to_phase = 1.0f / Math::sqrt(square);
    Complex<V> result = scaled(z, to_phase);
    if (exponent != -1.0f) result = scaled(result, power(exponent + 1.0f));
    return Complex<V>{square == zero ? zero : result.re, square == zero ? zero : result.im};
  }
};

// |z| to a power, which is 1 or 2 if Whole is.
template <int Whole, typename Math, typename V>
MK_INLINE V magnitude_to(Complex<V> z, float power) {
  using Scale = BinaryScale<V, Math>;
  V square = z.re * z.re + z.im * z.im;
  if (Whole == 2) return square;
  if (Math::in_every_lane((square >= Scale::power(-100)) & (square <= Scale::power(100))))
    return Whole == 1 ? Math::sqrt(square) : Math::exp(Math::log(square) * 0.5f * power);
  const Magnitude<V, Math> magnitude = Magnitude<V, Math>::of(z);
  return Whole == 1 ? magnitude.value() : magnitude.power(power);
}

}  // namespace mk
