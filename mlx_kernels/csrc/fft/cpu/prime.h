// The butterfly of a large prime, as the product of metal/fft/butterfly.h in a loop. Up to 100 or
// so that costs less than Rader's or Bluestein's algorithm.
#pragma once

#include "csrc/fft/cpu/kernel.h"
#include "csrc/runtime/simd/vector.h"
#include "metal/fft/complex.h"

namespace mk::MK_ISA {

using namespace fft;
using Floats = Vec<float>;
using Points = Complex<Floats>;

MK_INLINE Complex<float> constant_at(const float* table, int64_t index) {
  return {table[2 * index], table[2 * index + 1]};
}

// Row j - 1 of `matrix` has the roots j k from k = 1 on, padded to whole groups of outputs.
template <bool Real>
void looped_butterfly(Points* x, int stride, int radix, const float* matrix) {
  constexpr int group = looped_outputs * vector_registers / 32;
  int half = radix / 2, pitch = ceil_div(half, looped_outputs) * looped_outputs;
  Points first = x[0], total = first, sums[largest_cpu_radix / 2], gaps[largest_cpu_radix / 2];
  for (int j = 0; j < half; j++) {
    Points low = x[(j + 1) * stride], high = x[(radix - 1 - j) * stride];
    sums[j] = low + high, gaps[j] = low - high;
    total = total + sums[j];
  }
  x[0] = total;
  for (int k = 0; k < half; k += group) {
    Points even[group] = {}, odd[group] = {};
    for (int j = 0; j < half; j++) {
      MK_UNROLL
      for (int i = 0; i < group; i++) {
        Complex<float> root = constant_at(matrix, j * pitch + k + i);
        even[i].re += sums[j].re * root.re, odd[i].re += gaps[j].re * root.im;
        if (!Real) even[i].im += sums[j].im * root.re, odd[i].im += gaps[j].im * root.im;
      }
    }
    MK_UNROLL
    for (int i = 0; i < group; i++) {
      if (k + i >= half) break;
      x[(k + i + 1) * stride] = even[i] + first - times_minus_i(odd[i]);
      x[(radix - 1 - k - i) * stride] = even[i] + first + times_minus_i(odd[i]);
    }
  }
}

}  // namespace mk::MK_ISA
