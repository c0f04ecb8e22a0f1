// A cosine transform is a real transform of the same length with other ends, as in Makhoul, "A fast
// cosine transform in one and two dimensions" (1980). Its samples are reordered. Its bin k, turned
// by k quarters of the first root, has coefficient k as its real part, and minus coefficient n - k
// as its imaginary part.
//
// Type 4 is a complex transform of half the length. Both of its ends are folded_real, and have
// weights that turn position p by p + 1/8 quarters of the first root. Its result is conjugated.
#pragma once

#include "metal/fft/roots.h"

namespace mk {
namespace fft {

// The odd samples backwards. Int may be a vector.
template <typename Int>
MK_INLINE Int folded_sample(Int position, int n) {
  return 2 * (n - position) - 1;
}

// The even samples, and then the odd ones backwards.
template <typename Int>
MK_INLINE Int cosine_sample(Int position, int n) {
  return 2 * position < n ? 2 * position : folded_sample(position, n);
}

// For root_at.
MK_INLINE uint32_t cosine_phase(uint32_t bin, uint32_t n) {
  return phase_of(bin, 4 * n).high;
}

}  // namespace fft
}  // namespace mk
