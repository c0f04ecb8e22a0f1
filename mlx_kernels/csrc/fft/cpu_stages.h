// Decimation in time, in place and depth first, on a vector of lines.
#pragma once

#include "fft/butterfly.h"
#include "fft/cpu_kernel.h"
#include "runtime/simd.h"

namespace mk::MK_ISA {

using namespace fft;
using Floats = Vec<float>;
using Points = Complex<Floats>;

MK_INLINE Complex<float> constant_at(const float* table, int64_t index) {
  return {table[2 * index], table[2 * index + 1]};
}

// Memory is idle during the butterflies, so each asks for a few cache lines of some runs of bytes.
struct Ahead {
  const char* at = nullptr;
  int64_t stride = 0;
  int runs = 0, lines = 0, left = lines;

  Ahead() = default;
  Ahead(const void* start, int64_t stride, int runs, int64_t bytes)
      : at(static_cast<const char*>(start)),
        stride(stride),
        runs(bytes > 0 ? runs : 0),
        lines(ceil_div(bytes, 64)) {}

  MK_INLINE void fetch(int count) {
    for (; count > 0 && runs > 0; count--) {
      __builtin_prefetch(at, 0, 2);
      at += 64;
      if (--left == 0) at += stride - 64 * lines, left = lines, runs--;
    }
  }
};

struct Prefetches {
  Ahead in, out;
  int rate;  // lines of each, for 256 points of butterflies
  int owed;
};

// Butterflies whose values are `stride` apart. The first stage's lie `pitch` apart, and those of
// the others start at `slots`. Of each `period` of those, the first `kept` are done.
struct Sweep {
  Points* data;
  int count, stride, pitch;
  const int* slots;
  const float* roots;
  int kept, period;
};

template <int R>
void sweep(const Sweep& given, Prefetches& shared) {
  const Sweep s = given;
  Prefetches ahead = shared;
  for (int k = 0, turn = 0; k < s.count; k++, turn = turn + 1 == s.period ? 0 : turn + 1) {
    if (turn >= s.kept) continue;
    ahead.owed += R * ahead.rate;
    ahead.in.fetch(ahead.owed >> 8);
    ahead.out.fetch(ahead.owed >> 8);
    ahead.owed &= 255;
    Points* at = s.data + (s.roots ? s.slots[k] : k * s.pitch);
    auto run = [&](auto twiddles) __attribute__((always_inline)) {
      Points x[R];
      MK_UNROLL
      for (int r = 0; r < R; r++) {
        x[r] = at[r * s.stride];
        if (twiddles && r > 0) x[r] = x[r] * constant_at(s.roots, (r - 1) * s.count + k);
      }
      butterfly<R>(x);
      MK_UNROLL
      for (int r = 0; r < R; r++) at[r * s.stride] = x[r];
    };
    if constexpr (R > 16) {
      // These spill in any case, and are long.
      for (int r = 1; s.roots && r < R; r++)
        at[r * s.stride] = at[r * s.stride] * constant_at(s.roots, (r - 1) * s.count + k);
      run(std::false_type());
    } else {
      s.roots&& k > 0 ? run(std::true_type()) : run(std::false_type());
    }
  }
  shared = ahead;
}

template <int R = 2>
MK_INLINE void sweep_radix(int radix, const Sweep& s, Prefetches& ahead) {
  if constexpr (R <= 16 || least_factor(R) == R) {
    if (radix == R) return sweep<R>(s, ahead);
  }
  if constexpr (R < 31) sweep_radix<R + 1>(radix, s, ahead);
}

inline void run_stages(const CpuCore& core, int last, Points* data, Prefetches& ahead) {
  const CpuStage &stage = core.stages[last], &first = core.stages[0];
  if (last <= 1) {
    Sweep leaves = {data, last == 1 ? stage.radix : 1, 1, stage.stride, nullptr, nullptr, 1, 1};
    sweep_radix(first.radix, leaves, ahead);
    if (last == 0) return;
  } else {
    for (int r = 0; r < stage.radix; r++)
      run_stages(core, last - 1, data + r * stage.stride, ahead);
  }
  int kept = core.pruned ? first.radix / 2 + 1 : first.radix;
  sweep_radix(stage.radix,
              {data, stage.span, stage.stride, 0, core.last_slots, stage.roots, kept, first.radix},
              ahead);
}

}  // namespace mk::MK_ISA
