// The numbers that shape a selection. Those for the CPU were chosen by timing the `select`
// benchmark on two Zen 5 cores. Those for a GPU are first estimates.
#pragma once

#include <cstdint>

namespace mk::selection {

constexpr struct {
  // Values that a lane holds, if a simdgroup or part of one takes a row.
  int usual_run = 16, longest_run = 32;
  int streamed_run =
      8;  // and that a thread loads together, if the row is read again for each digit
  int least_rounds = 2;  // of such loads, before a threadgroup gets more threads
  int digit_bits = 11;
  // Rows are split while there are fewer than this many threadgroups for each core.
  int groups_per_core = 2, least_split_row = 32768, least_split_length = 4096;
  int sorted_tile = 2048;
} gpu_tuning;

// For the first few of a long row.
constexpr struct {
  int most_chosen = 256, shortest_row = 1025, longest_lone_row = 1 << 18;
  int run = 8, batch = 4;  // a thread's neighbours, and the runs of them that it has in flight
  int digit_bits = 8;
  int most_rounds = 16, threads_per_core = 1024;
} by_runs_tuning;

constexpr struct {
  int64_t least_part = 1 << 16;      // of a row that threads share
  int64_t least_capacity = 1 << 16;  // in keys near the pivot
} cpu_tuning;

}  // namespace mk::selection
