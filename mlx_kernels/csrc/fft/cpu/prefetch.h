// Memory is idle during the butterflies, so each asks for a little of what the next tile needs.
#pragma once

#include "csrc/runtime/simd/vector.h"

namespace mk::MK_ISA {

// Some runs of bytes.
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
  int rate, owed;  // lines of each, for 256 points of butterflies
  // If each is one run: its bytes for each point, which a loop can follow in registers.
  bool is_linear;
  int in_pace, out_pace;

  // Spreads the requests over this many points.
  void spread(int64_t points) {
    int64_t in_lines = int64_t(in.runs) * in.lines, out_lines = int64_t(out.runs) * out.lines;
    rate = ceil_div(256 * (in_lines > out_lines ? in_lines : out_lines), points);
    in_pace = ceil_div(64 * in_lines, points), out_pace = ceil_div(64 * out_lines, points);
  }

  __attribute__((noinline)) void advance(int points) {
    owed += points * rate;
    in.fetch(owed >> 8);
    out.fetch(owed >> 8);
    owed &= 255;
  }

  // Calls body(i) for `count` butterflies.
  template <typename Body>
  MK_INLINE void during(int count, int radix, Body body) {
    const char *next_in = in.at, *next_out = out.at;
    const int in_bytes = is_linear ? radix * in_pace : 0,
              out_bytes = is_linear ? radix * out_pace : 0;
    for (int i = 0; i < count; i++, next_in += in_bytes, next_out += out_bytes) {
      if (__builtin_expect(!is_linear, 0)) advance(radix);
      for (int at = 0; at < in_bytes; at += 64) __builtin_prefetch(next_in + at, 0, 2);
      for (int at = 0; at < out_bytes; at += 64) __builtin_prefetch(next_out + at, 0, 2);
      body(i);
    }
    if (is_linear) in.at = next_in, out.at = next_out;
  }
};

}  // namespace mk::MK_ISA
