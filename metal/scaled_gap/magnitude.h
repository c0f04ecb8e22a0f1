// The part of (a - b) * c that a spectrogram's derivatives add, on a number or a SIMD vector.
#pragma once

#include "fft/complex.h"

namespace mk {
namespace scaled_gap {

// A complex value whose squared magnitude is less than this is silence.
MK_CONST float least_square = 1e-36f;

// The magnitude of a complex value to a power, and 0 in silence.
template <typename Math, typename V>
MK_INLINE V weight_of(fft::Complex<V> z, float exponent) {
  V power = exponent == -1.0f ? 1.0f / fft::magnitude_to<1, Math>(z, 1.0f)
                              : fft::magnitude_to<0, Math>(z, exponent);
  return fft::magnitude_to<2, Math>(z, 2.0f) < least_square ? Math::template number<V>(0) : power;
}

}  // namespace scaled_gap
}  // namespace mk
