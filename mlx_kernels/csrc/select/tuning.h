// The numbers that shape a selection. They were chosen by timing the `select` benchmark on an H200
// and on two Zen 5 cores.
#pragma once

#include <cstdint>

namespace mk::selection {

constexpr struct {
  // Values that a lane holds, if a simdgroup or part of one takes a row.
  int usual_run = 16, longest_run = 32;
  // Values that a thread loads together if the row is read again for each digit, and the rounds of
  // such loads before a threadgroup gets more threads.
  struct Streaming {
    int run, least_rounds;
  } short_row = {8, 2}, long_row = {16, 4};
  int least_long_row = 16384;
  int digit_bits = 11;
  // Rows are split while there are fewer than this many threadgroups for each core.
  int groups_per_core = 2, least_split_row = 32768, least_split_length = 4096;
  int sorted_tile = 2048;
} gpu_tuning;

// For the first few of a row that fits in registers.
constexpr struct {
  int most_chosen = 16, most_of_shortest_rows = 32;  // the latter are too short for by_runs
} by_turns_tuning;

// For the first few of a long row.
constexpr struct {
  int most_chosen = 256, shortest_row = 512, longest_lone_row = 1 << 18;
  int run = 8, batch = 4;  // a thread's neighbours, and the runs of them that it has in flight
  int digit_bits = 8;
  int most_rounds = 32, threads_per_core = 512, most_threads = 512;
} by_runs_tuning;

constexpr struct {
  int64_t least_part = 1 << 16;      // of a row that threads share
  int64_t least_capacity = 1 << 16;  // in keys near the pivot
} cpu_tuning;

}  // namespace mk::selection
