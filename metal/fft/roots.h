// Roots of unity, for the compiler and for the kernel. Metal has no double to compute them in.
#pragma once

#include "metal/fft/complex.h"

namespace mk {
namespace fft {

// cos(2 pi k / n), by Taylor's series in 30-bit fixed point.
constexpr float cosine(int k, int n) {
  constexpr int64_t one = int64_t(1) << 30, half_pi = 1686629713;
  int quarters = 4 * (k % n <= n / 2 ? k % n : n - k % n);
  int64_t angle = half_pi * (quarters > n ? 2 * n - quarters : quarters) / n;
  int64_t square = angle * angle / one, sum = one;
  for (int term = 20; term > 0; term -= 2) sum = one - square * sum / one / (term * (term - 1));
  return quarters == n ? 0.0f : float(quarters > n ? -sum : sum) / float(one);
}

// exp(-2 pi i k / N) for each k.
template <int N>
struct Roots {
  Complex<float> of[N];
};

template <int N>
constexpr Roots<N> roots_of_unity() {
  Roots<N> roots = {};
  for (int k = 0; k < N; k++) roots.of[k] = Complex<float>{cosine(k, N), cosine(4 * k + N, 4 * N)};
  return roots;
}

// A fraction of a turn in 48 bits, whose multiples by numbers under 2^16 are good to 31.
template <typename I>
struct Phase {
  I high, low;

  MK_INLINE I times(uint32_t k) const MK_THREAD { return high * k + (low * k >> 16); }
};

MK_INLINE Phase<uint32_t> phase_of(uint32_t numerator, uint32_t denominator) {
  uint64_t turns = numerator * (~uint64_t(0) / denominator) + 0x8000;
  return Phase<uint32_t>{uint32_t(turns >> 32), uint32_t(turns) >> 16};
}

// exp(-2 pi i phase / 2^32), to within a rounding.
template <typename V, typename Math, typename I>
MK_INLINE Complex<V> root_at(I phase) {
  I quarter = (phase + (1u << 29)) >> 30;
  V x = Math::signed_value(phase - (quarter << 30)) * 1.46291808e-9f, xx = x * x;
  V sine = x + x * xx * (-1.66666546e-1f + xx * (8.33216087e-3f + xx * -1.95152959e-4f));
  V cos =
      1.0f + xx * (-0.5f + xx * (4.16666457e-2f + xx * (-1.38873163e-3f + xx * 2.44331571e-5f)));
  V re = (quarter & 1u) != 0u ? -sine : cos, im = (quarter & 1u) != 0u ? -cos : -sine;
  return Complex<V>{(quarter & 2u) != 0u ? -re : re, (quarter & 2u) != 0u ? -im : im};
}

}  // namespace fft
}  // namespace mk
