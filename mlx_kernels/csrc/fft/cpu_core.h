// A core on a vector of lines. metal/fft/real.h and pass.h describe the methods.
#pragma once

#include "fft/cpu_stages.h"

namespace mk::MK_ISA {

// Inline, because GCC 12 for Arm drops the call as if it had no effect.
template <bool ToReal>
MK_INLINE void join_all_pairs(const CpuCore& core, Points* data, const int* slots) {
  if (!ToReal) data[slots[core.points]] = data[slots[0]];
  for (int k = 0; 2 * k <= core.points; k++) {
    Points low = data[slots[k]], high = data[slots[core.points - k]];
    join_pairs<ToReal>(low, high, constant_at(core.pair_roots, k));
    data[slots[core.points - k]] = high;
    data[slots[k]] = low;
  }
}

// Bins k and -k become the sum and the difference of bin k's parts, or the other way round.
inline void hartley(const CpuCore& core, Points* data, const int* slots, float sign) {
  for (int k = 0; 2 * k <= core.length; k++) {
    Points x = data[slots[k]];
    if (k > 0) data[slots[core.length - k]] = {x.re - sign * x.im, Floats{}};
    data[slots[k]] = {x.re + sign * x.im, Floats{}};
  }
}

// Only Rader's algorithm, which orders its points for that, takes no conjugate between the two
// transforms. Its point 0 is added to every output, and gets the sum of all.
inline void run_convolution(const CpuCore& core, Points* data, const float* common,
                            const Points* filters, Prefetches& ahead) {
  Points& apart = data[core.in_slots[0]];
  convolve_stages(core, core.stage_count - 1, data, 0, 1, ahead,
                  [&](Points* x, int count, int bin, int step) {
                    if (core.algorithm == rader) {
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
inline void run_core(const CpuCore& core, Points* data, const float* common, const Points* filters,
                     Prefetches& ahead) {
  const int* last = core.last_slots;
  if (core.kind == to_real)
    core.packed ? join_all_pairs<true>(core, data, core.in_slots)
                : hartley(core, data, core.in_slots, 1);
  for (int i = 0; core.algorithm == bluestein && i < core.size; i++)
    data[last[i]] = i < core.points ? data[last[i]] * constant_at(core.chirp, i) : Points{};
  if (core.algorithm == stockham) {
    run_stages(core, core.stage_count - 1, data, ahead);
  } else {
    run_convolution(core, data, core.algorithm == convolution ? common : core.filter, filters,
                    ahead);
  }
  for (int k = 0; core.algorithm == bluestein && k < core.outputs; k++)
    data[last[k]] = conjugate(data[last[k]]) * constant_at(core.chirp, k);

  for (int period = core.stages[0].radix, start = 0; core.pruned && start < core.outputs;
       start += period) {
    for (int k = start + period / 2 + 1; k < least(start + period, core.outputs); k++)
      data[last[k]] = conjugate(data[last[core.length - k]]);
  }
  if (core.kind == from_real && core.packed) join_all_pairs<false>(core, data, core.out_slots);
  if (core.kind == to_real && !core.packed) hartley(core, data, core.out_slots, -1);
}

}  // namespace mk::MK_ISA
