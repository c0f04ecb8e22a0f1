// A line FFT on a vector of lines. metal/fft/real.h and pass.h describe the methods.
#pragma once

#include "csrc/fft/cpu/stages.h"

namespace mk::MK_ISA {

// Inline, because GCC 12 for Arm drops the call as if it had no effect.
template <bool ToReal>
MK_INLINE void join_all_pairs(const CpuLineFft& line_fft, Points* data, const int* slots) {
  if (!ToReal) data[slots[line_fft.points]] = data[slots[0]];
  for (int k = 0; 2 * k <= line_fft.points; k++) {
    Points low = data[slots[k]], high = data[slots[line_fft.points - k]];
    join_pairs<ToReal>(low, high, constant_at(line_fft.pair_roots, k));
    data[slots[line_fft.points - k]] = high;
    data[slots[k]] = low;
  }
}

// Bins k and -k become the sum and the difference of bin k's parts, or the other way round.
inline void hartley(const CpuLineFft& line_fft, Points* data, const int* slots, float sign) {
  for (int k = 0; 2 * k <= line_fft.length; k++) {
    Points x = data[slots[k]];
    if (k > 0) data[slots[line_fft.length - k]] = {x.re - sign * x.im, Floats{}};
    data[slots[k]] = {x.re + sign * x.im, Floats{}};
  }
}

// Only Rader's algorithm, which orders its points for that, takes no conjugate between the two
// transforms. Its point 0 is added to every output, and gets the sum of all.
inline void run_convolution(const CpuLineFft& line_fft, Points* data, const float* common,
                            const Points* filters, Prefetches& ahead) {
  Points& apart = data[line_fft.in_slots[0]];
  convolve_stages(line_fft, line_fft.stage_count - 1, data, 0, 1, ahead,
                  [&](Points* x, int count, int bin, int step) {
                    if (line_fft.algorithm == rader) {
                      Points sum = x[0];
                      for (int i = 0; i < count; i++)
                        x[i] = x[i] * constant_at(common, bin + i * step);
                      if (bin == 0) x[0] = x[0] + apart, apart = apart + sum;
                    } else if (common) {
                      for (int i = 0; i < count; i++)
                        x[i] = conjugate(x[i] * constant_at(common, bin + i * step));
                    } else {
                      for (int i = 0; i < count; i++)
                        x[i] = conjugate(x[i] * filters[x - data + i]);
                    }
                  });
}

// Takes a line from the in_slots of `data`, and leaves the result in the out_slots. A convolution's
// filter is `common` to all lanes, or else in the first_slots of `filters`.
inline void run_core(const CpuLineFft& line_fft, Points* data, const float* common,
                     const Points* filters, Prefetches& ahead) {
  const int* last = line_fft.last_slots;
  if (line_fft.kind == to_real)
    line_fft.packed ? join_all_pairs<true>(line_fft, data, line_fft.in_slots)
                    : hartley(line_fft, data, line_fft.in_slots, 1);
  for (int i = 0; line_fft.algorithm == bluestein && i < line_fft.size; i++)
    data[last[i]] = i < line_fft.points ? data[last[i]] * constant_at(line_fft.chirp, i) : Points{};
  if (line_fft.algorithm == stockham) {
    run_stages(line_fft, line_fft.stage_count - 1, data, ahead);
  } else {
    run_convolution(line_fft, data, line_fft.algorithm == convolution ? common : line_fft.filter,
                    filters, ahead);
  }
  for (int k = 0; line_fft.algorithm == bluestein && k < line_fft.outputs; k++)
    data[last[k]] = conjugate(data[last[k]]) * constant_at(line_fft.chirp, k);

  for (int period = line_fft.stages[0].radix, start = 0;
       line_fft.pruned && start < line_fft.outputs; start += period) {
    for (int k = start + period / 2 + 1; k < least(start + period, line_fft.outputs); k++)
      data[last[k]] = conjugate(data[last[line_fft.length - k]]);
  }
  if (line_fft.kind == from_real && line_fft.packed)
    join_all_pairs<false>(line_fft, data, line_fft.out_slots);
  if (line_fft.kind == to_real && !line_fft.packed) hartley(line_fft, data, line_fft.out_slots, -1);
}

}  // namespace mk::MK_ISA
