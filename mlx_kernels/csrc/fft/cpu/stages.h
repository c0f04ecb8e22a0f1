// The stages of a transform, in place and depth first, on a vector of lines.
#pragma once

#include "csrc/fft/cpu/prefetch.h"
#include "csrc/fft/cpu/prime.h"
#include "metal/fft/butterfly.h"

namespace mk::MK_ISA {

// Joining is decimation in time, with the roots before the butterflies. Splitting is decimation in
// frequency, with the same roots after them. The first stage's butterflies, the leaves, have none.
enum class Way { leaves, join, split };

// A stage's butterflies in one block of slots. The leaves are those under one butterfly of the
// second stage.
struct Sweep {
  const CpuLineFft& line_fft;
  const CpuStage& stage;
  Points* data;

  // Calls body(first value, stride, roots) for each.
  template <Way How, typename Body>
  MK_INLINE void for_each(int radix, Prefetches& ahead, Body body) const {
    Points* const first = data;
    if constexpr (How == Way::leaves) {
      const int64_t pitch = line_fft.stages[1].stride;
      ahead.during(line_fft.stage_count > 1 ? line_fft.stages[1].radix : 1, radix,
                   [=](int i)
                       __attribute__((always_inline)) { body(first + i * pitch, 1, nullptr); });
    } else {
      const CpuStage own = stage;
      ahead.during(own.count, radix, [=](int64_t i) __attribute__((always_inline)) {
        body(first + own.slots[i], own.stride, own.roots + 2 * (radix - 1) * i);
      });
    }
  }
};

template <Way How, int R>
void sweep(const Sweep& s, Prefetches& ahead) {
  s.for_each<How>(
      R, ahead, [](Points* at, int64_t stride, const float* roots) __attribute__((always_inline)) {
        Points x[R];
        MK_UNROLL
        for (int r = 0; r < R; r++)
          x[r] = How == Way::join && r > 0 ? at[r * stride] * constant_at(roots, r - 1)
                                           : at[r * stride];
        butterfly<R>(x);
        MK_UNROLL
        for (int r = 0; r < R; r++)
          at[r * stride] = How == Way::split && r > 0 ? x[r] * constant_at(roots, r - 1) : x[r];
      });
}

template <Way How>
void looped_sweep(const Sweep& s, Prefetches& ahead) {
  int radix = s.stage.radix;
  bool real = How == Way::leaves && s.line_fft.pruned;
  s.for_each<How>(radix, ahead, [&](Points* at, int stride, const float* roots) {
    auto twiddle = [&](Way way) {
      for (int r = 1; How == way && r < radix; r++)
        at[r * stride] = at[r * stride] * constant_at(roots, r - 1);
    };
    twiddle(Way::join);
    (real ? looped_butterfly<true> : looped_butterfly<false>)(at, stride, radix, s.stage.matrix);
    twiddle(Way::split);
  });
}

// Level 0 is the leaves, which no other way has.
template <Way How, int... Radices>
MK_INLINE void sweep_level(const CpuLineFft& line_fft, int level, Points* data, Prefetches& ahead) {
  if constexpr (sizeof...(Radices) + 2 <= largest_unrolled) {
    sweep_level<How, Radices..., int(sizeof...(Radices)) + 2>(line_fft, level, data, ahead);
  } else {
    static constexpr void (*sweeps[])(const Sweep&, Prefetches&) = {sweep<How, Radices>...,
                                                                    looped_sweep<How>};
    const CpuStage& stage = line_fft.stages[level];
    if (stage.radix > 1 && (level > 0 || How == Way::leaves))
      sweeps[least(stage.radix, largest_unrolled + 1) - 2]({line_fft, stage, data}, ahead);
  }
}

// From the first_slots to the last_slots.
inline void run_stages(const CpuLineFft& line_fft, int level, Points* data, Prefetches& ahead) {
  const CpuStage& stage = line_fft.stages[level];
  if (level <= 1) sweep_level<Way::leaves>(line_fft, 0, data, ahead);
  for (int r = 0; level > 1 && r < stage.radix; r++)
    run_stages(line_fft, level - 1, data + r * stage.stride, ahead);
  sweep_level<Way::join>(line_fft, level, data, ahead);
}

// A transform, a product and a second transform, from the last_slots back to them. Each part of the
// spectrum is multiplied and on its way back while it is in the nearest cache.
// multiply(values, count, bin, step) gets neighbouring slots, whose bins are `step` apart.
template <typename Multiply>
void convolve_stages(const CpuLineFft& line_fft, int level, Points* data, int bin, int step,
                     Prefetches& ahead, const Multiply& multiply) {
  const CpuStage& stage = line_fft.stages[level];
  int parts = level > 0 ? stage.radix : 1;
  sweep_level<Way::split>(line_fft, level, data, ahead);
  if (level <= 1) sweep_level<Way::leaves>(line_fft, 0, data, ahead);
  for (int r = 0; r < parts; r++) {
    Points* part = data + r * stage.stride;
    level > 1
        ? convolve_stages(line_fft, level - 1, part, bin + r * step, parts * step, ahead, multiply)
        : multiply(part, line_fft.stages[0].radix, bin + r * step, parts * step);
  }
  if (level <= 1) sweep_level<Way::leaves>(line_fft, 0, data, ahead);
  sweep_level<Way::join>(line_fft, level, data, ahead);
}

}  // namespace mk::MK_ISA
