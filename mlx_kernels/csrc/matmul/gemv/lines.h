// The CPU's inner loops: four lines of a matrix, which are rows or columns, over kept runs.
#pragma once

#include "csrc/runtime/simd/runs.h"

namespace mk::MK_ISA {

constexpr int line_count = 4;
// Vectors that share the registers.
constexpr int vector_group = vector_registers / 8;

template <typename T>
struct Run {
  int64_t start, end;
  T scale;
};

template <typename Stored>
struct Lines {
  explicit Lines(int64_t stride)
      : strides{stride, stride, stride, stride}, contiguous(stride == 1) {}

  // If no other line comes after this one, its own later values are asked for.
  void stay(int i) { next[i] = now[i] + 1024 / sizeof(Stored); }

  const Stored* now[line_count];
  // The same runs of these are needed next. Gaps would hide that from the processor.
  const Stored* next[line_count];
  int64_t strides[line_count];
  bool contiguous;
};

// Calls step(place, the lines' values there, how many lanes count) along a run.
template <typename T, typename Stored, typename Step>
MK_INLINE void walk_run(const Lines<Stored>& lines, const Run<T>& run, Step step) {
  constexpr int per_cache_line = 64 / sizeof(Stored);
  Vec<T> values[line_count];
  int64_t at = run.start;
  for (; lines.contiguous && at + per_cache_line <= run.end; at += per_cache_line) {
    MK_UNROLL
    for (int i = 0; i < line_count; i++)
      __builtin_prefetch(lines.next[i] + at + per_cache_line - 1);
    MK_UNROLL
    for (int j = 0; j < per_cache_line; j += lanes<T>) {
      MK_UNROLL
      for (int i = 0; i < line_count; i++) values[i] = load(lines.now[i] + at + j);
      step(at + j, values, lanes<T>);
    }
  }
  for (int i = 0; i < line_count; i++)
    __builtin_prefetch(lines.next[i] + run.start * lines.strides[i]);
  for (; at < run.end; at += lanes<T>) {
    int count = least<int64_t>(run.end - at, lanes<T>);
    for (int i = 0; i < line_count; i++)
      values[i] = load_some<T>(lines.now[i] + at * lines.strides[i], lines.strides[i], count);
    step(at, values, count);
  }
}

// sums[v][i] = row i times vector v. With Drops, a zero in a vector keeps its column out.
template <int Vectors, bool Drops, typename T, typename Stored>
void dot_rows(const Lines<Stored>& rows, const Run<T>* runs, int64_t run_count, const T* x,
              int64_t x_pitch, T (*sums)[line_count]) {
  Vec<T> totals[Vectors][line_count] = {};
  for (const Run<T>* run = runs; run < runs + run_count; run++) {
    Vec<T> scale = splat(run->scale);
    walk_run(rows, *run,
             [&](int64_t at, const Vec<T>* values, int count) __attribute__((always_inline)) {
               MK_UNROLL
               for (int v = 0; v < Vectors; v++) {
                 Vec<T> factor = load_some<T>(x + v * x_pitch + at, 1, count) * scale;
                 MK_UNROLL
                 for (int i = 0; i < line_count; i++) {
                   Vec<T> sum = multiply_add(values[i], factor, totals[v][i]);
                   totals[v][i] = Drops ? (factor != 0 ? sum : totals[v][i]) : sum;
                 }
               }
             });
  }
  MK_UNROLL
  for (int i = 0; i < Vectors * line_count; i++)
    sums[i / line_count][i % line_count] = sum_lanes(totals[i / line_count][i % line_count]);
}

// y[v] += the columns times factors[v]. y has room for a vector past each run.
template <int Vectors, typename T, typename Stored>
void add_columns(const Lines<Stored>& columns, const Run<T>* runs, int64_t run_count,
                 const T (*factors)[line_count], T* y, int64_t y_pitch) {
  for (const Run<T>* run = runs; run < runs + run_count; run++) {
    Vec<T> scaled[Vectors][line_count];
    MK_UNROLL
    for (int i = 0; i < Vectors * line_count; i++)
      scaled[i / line_count][i % line_count] =
          splat(factors[i / line_count][i % line_count] * run->scale);
    walk_run(columns, *run,
             [&](int64_t at, const Vec<T>* values, int count) __attribute__((always_inline)) {
               MK_UNROLL
               for (int v = 0; v < Vectors; v++) {
                 T* to = y + v * y_pitch + at;
                 Vec<T> sum = load(to);
                 MK_UNROLL
                 for (int i = 0; i < line_count; i++)
                   sum = multiply_add(values[i], scaled[v][i], sum);
                 count == lanes<T> ? store(to, sum) : store_part(to, sum, count);
               }
             });
  }
}

}  // namespace mk::MK_ISA
