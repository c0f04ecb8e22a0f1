// The stages of a transform, in place and depth first, on a vector of lines.
#pragma once

#include "csrc/fft/cpu/prime.h"
#include "metal/fft/butterfly.h"

namespace mk::MK_ISA {

// Memory is idle during the butterflies, so each asks for a few cache lines of some runs of bytes.
struct Ahead {
  const char* at = nullptr;
  int64_t stride = 0;
  int runs = 0, lines = 0, left = lines;
  // With this many runs left, they start again from there.
  int second_runs = 0;
  const char* second = nullptr;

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
      if (--left > 0) continue;
      at = --runs == second_runs ? second : at + stride - 64 * lines;
      left = lines;
    }
  }
};

struct Prefetches {
  Ahead in, out;
  int rate;  // lines of each, for 256 points of butterflies
  int owed;

  MK_INLINE void advance(int points) {
    owed += points * rate;
    in.fetch(owed >> 8);
    out.fetch(owed >> 8);
    owed &= 255;
  }
};

// Joining is decimation in time, with the roots before the butterflies. Splitting is decimation in
// frequency, with the same roots after them.
enum class Way { join, split };

// Butterflies whose values are `stride` apart. The first stage's lie `pitch` apart, and those of
// the others start at `slots`. Of each `period` of those, the first `kept` are done.
struct Sweep {
  Points* data;
  int count, stride, pitch;
  const int* slots;
  const float* roots;
  int kept, period;
  Way way;
};

// Calls body(values, number) for each butterfly.
template <typename Body>
MK_INLINE void for_each_butterfly(const Sweep& s, int radix, Prefetches& shared, Body body) {
  Prefetches ahead = shared;
  for (int k = 0, turn = 0; k < s.count; k++, turn = turn + 1 == s.period ? 0 : turn + 1) {
    if (turn >= s.kept) continue;
    ahead.advance(radix);
    body(s.data + (s.roots ? s.slots[k] : k * s.pitch), k);
  }
  shared = ahead;
}

template <int R>
void sweep(const Sweep& given, Prefetches& ahead) {
  const Sweep s = given;
  for_each_butterfly(s, R, ahead, [&](Points* at, int k) __attribute__((always_inline)) {
    auto run = [&](auto before, auto after) __attribute__((always_inline)) {
      auto root = [&](int r) { return constant_at(s.roots, (r - 1) * s.count + k); };
      Points x[R];
      MK_UNROLL
      for (int r = 0; r < R; r++)
        x[r] = before && r > 0 ? at[r * s.stride] * root(r) : at[r * s.stride];
      butterfly<R>(x);
      MK_UNROLL
      for (int r = 0; r < R; r++) at[r * s.stride] = after && r > 0 ? x[r] * root(r) : x[r];
    };
    constexpr std::true_type yes;
    constexpr std::false_type no;
    !s.roots || k == 0 ? run(no, no) : s.way == Way::join ? run(yes, no) : run(no, yes);
  });
}

inline void looped_sweep(const CpuStage& stage, bool real, const Sweep& s, Prefetches& ahead) {
  for_each_butterfly(s, stage.radix, ahead, [&](Points* at, int k) {
    auto twiddle = [&](Way way) {
      for (int r = 1; s.roots && s.way == way && r < stage.radix; r++)
        at[r * s.stride] = at[r * s.stride] * constant_at(s.roots, (r - 1) * s.count + k);
    };
    twiddle(Way::join);
    (real ? looped_butterfly<true> : looped_butterfly<false>)(at, s.stride, stage.radix,
                                                              stage.matrix);
    twiddle(Way::split);
  });
}

template <int R = 2>
MK_INLINE void sweep_stage(const CpuStage& stage, bool real, const Sweep& s, Prefetches& ahead) {
  if constexpr (R <= largest_unrolled) {
    stage.radix == R ? sweep<R>(s, ahead) : sweep_stage<R + 1>(stage, real, s, ahead);
  } else if (stage.radix > 1) {
    looped_sweep(stage, real, s, ahead);
  }
}

// The first stage, on as many slots as one butterfly of the second spans.
inline void sweep_leaves(const CpuLineFft& line_fft, Points* data, Prefetches& ahead) {
  const CpuStage& second = line_fft.stages[1];
  sweep_stage(
      line_fft.stages[0], line_fft.pruned,
      {data, line_fft.stage_count > 1 ? second.radix : 1, 1, second.stride, nullptr, nullptr, 1, 1},
      ahead);
}

inline void sweep_level(const CpuLineFft& line_fft, int level, Way way, Points* data,
                        Prefetches& ahead) {
  if (level == 0) return;
  const CpuStage& stage = line_fft.stages[level];
  int period = line_fft.stages[0].radix, kept = line_fft.pruned ? period / 2 + 1 : period;
  sweep_stage(
      stage, false,
      {data, stage.span, stage.stride, 0, line_fft.last_slots, stage.roots, kept, period, way},
      ahead);
}

// From the first_slots to the last_slots.
inline void run_stages(const CpuLineFft& line_fft, int level, Points* data, Prefetches& ahead) {
  const CpuStage& stage = line_fft.stages[level];
  if (level <= 1) sweep_leaves(line_fft, data, ahead);
  for (int r = 0; level > 1 && r < stage.radix; r++)
    run_stages(line_fft, level - 1, data + r * stage.stride, ahead);
  sweep_level(line_fft, level, Way::join, data, ahead);
}

// A transform, a product and a second transform, from the last_slots back to them. Each part of the
// spectrum is multiplied and on its way back while it is in the nearest cache.
// multiply(values, count, bin, step) gets neighbouring slots, whose bins are `step` apart.
template <typename Multiply>
void convolve_stages(const CpuLineFft& line_fft, int level, Points* data, int bin, int step,
                     Prefetches& ahead, const Multiply& multiply) {
  const CpuStage& stage = line_fft.stages[level];
  int parts = level > 0 ? stage.radix : 1;
  sweep_level(line_fft, level, Way::split, data, ahead);
  if (level <= 1) sweep_leaves(line_fft, data, ahead);
  for (int r = 0; r < parts; r++) {
    Points* part = data + r * stage.stride;
    level > 1
        ? convolve_stages(line_fft, level - 1, part, bin + r * step, parts * step, ahead, multiply)
        : multiply(part, line_fft.stages[0].radix, bin + r * step, parts * step);
  }
  if (level <= 1) sweep_leaves(line_fft, data, ahead);
  sweep_level(line_fft, level, Way::join, data, ahead);
}

}  // namespace mk::MK_ISA
