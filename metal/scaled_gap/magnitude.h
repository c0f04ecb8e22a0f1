// The part of (a - b) * c that a spectrogram's derivatives add, on a number or a SIMD vector.
#pragma once

#include "portable/language.h"

namespace mk {
namespace scaled_gap {

// A complex value whose squared magnitude is less than this is silence.
MK_CONST float least_square = 1e-36f;

// The magnitude of a complex value to a power, and 0 in silence.
template <typename Math, typename V>
MK_INLINE V magnitude_to(V part, V other_part, float exponent) {
  V square = part * part + other_part * other_part;
  V power = exponent == -1.0f ? 1.0f / Math::sqrt(square)
                              : Math::exp(Math::log(square) * (0.5f * exponent));
  return square < least_square ? Math::template number<V>(0) : power;
}

}  // namespace scaled_gap
}  // namespace mk
