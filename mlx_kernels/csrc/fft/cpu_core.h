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

// Takes a line from the in_slots of `data`, and returns the buffer whose out_slots have the result.
// A convolution's filter is `common` to all lanes, or else in the last_slots of `filters`.
inline Points* run_core(const CpuCore& core, Points* data, Points* spare, const float* common,
                        const Points* filters, Prefetches& ahead) {
  const int *first = core.first_slots, *last = core.last_slots;
  if (core.kind == to_real)
    core.packed ? join_all_pairs<true>(core, data, core.in_slots)
                : hartley(core, data, core.in_slots, 1);
  if (core.algorithm == bluestein) {
    for (int i = 0; i < core.size; i++)
      data[first[i]] = i < core.points ? data[first[i]] * constant_at(core.chirp, i) : Points{};
  }
  run_stages(core, core.stage_count - 1, data, ahead);

  if (core.algorithm != stockham) {
    if (core.algorithm != convolution) common = core.filter;
    for (int k = 0; k < core.size; k++) {
      Points product =
          common ? data[last[k]] * constant_at(common, k) : data[last[k]] * filters[last[k]];
      spare[first[k]] = core.algorithm == rader ? product : conjugate(product);
    }
    if (core.algorithm == rader) {
      spare[0] = spare[0] + data[core.in_slots[0]];
      spare[core.out_slots[0]] = data[core.in_slots[0]] + data[0];
    }
    run_stages(core, core.stage_count - 1, data = spare, ahead);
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
  return data;
}

}  // namespace mk::MK_ISA
