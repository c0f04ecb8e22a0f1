// The numbers that shape the transforms' launches. They were chosen by timing the `fft` and
// `signal` benchmarks on an H100. Costs are in instructions of one thread.
#pragma once

#include <cstdint>

namespace mk::fft {

constexpr struct {
  int most_thread_points = 36;        // complex values that a thread holds
  int comfortable_thread_points = 8;  // a convolution's blocks are fastest up to this many
  double past_comfortable = 1.8;      // and then take this many times as long
  int longest_line = 20480;
  // Smaller pieces would stay in the cache, but lose as much to their launches.
  int64_t most_scratch_bytes = 256 << 20;
  int64_t frame_scratch_bytes = 64 << 20;  // for the frames of an inverse short-time transform
  // Up to these sizes, finding a window's peak in every threadgroup costs less than a launch.
  int64_t longest_searched_window = 4096, most_searching_samples = 1 << 20;
} gpu_tuning;

// For each point of a line.
constexpr struct {
  double memory = 100;  // to read it and to write it
  double exchange = 12, twiddle = 7, staging = 12, first_stage = 4;
  double exchange_per_window = 0.2;  // a further share, if the parts go in turns
  double rader_staging = 4;          // times as much, since its order is scattered
} gpu_point_costs;

// How much longer memory takes when neighbouring threads reach at least this many bytes in a row.
constexpr struct {
  int bytes;
  double slowdown;
} narrow_access_costs[] = {{128, 1}, {64, 1.15}, {32, 1.6}, {16, 2.2}, {0, 4}};

// How much slower a threadgroup is for the way it is laid out.
constexpr struct {
  double unaligned_run = 1.03;
  double partial_sector_bytes = 24;  // read before a run of outputs is written
  // For each point of a thread past the sixteenth, and for a thread with fewer than ten.
  double crowded_across = 0.012, crowded_along = 0.025, idle = 1.25;
  // For each doubling of the threads away from the preferred count.
  double off_preferred_threads = 0.04;
} layout_penalties;

// Factors and exponents for lines that arithmetic limits, fitted by least squares to the times of
// about 300 schedules on an H200.
constexpr struct {
  // For Bluestein's algorithm, from this size on. Rader's takes only the base.
  int least_size = 512;
  double base = 0.85, partial_simdgroup = 1.15, uneven_stages = 1.16, lone_threadgroup = 1.65;
  double crowding = -0.46;
  // For a line in halves.
  int spare_in_halves = 40;
  double missing_register = 1.011, crowding_in_halves = -0.2;
} fitted_corrections;

// The order of the norm that joins the times of memory and arithmetic, by the threadgroups that
// share a core. The higher it is, the more the two overlap.
constexpr struct {
  int groups;
  double order;
} overlap_orders[] = {{4, 3}, {2, 2}, {0, 1.3}};

constexpr struct {
  int preferred = 128, with_filterbank = 192, most = 320;
} group_threads;

// What a thread needs beside two registers for each point.
constexpr struct {
  int usual = 32, crowded = 44, tight = 24, with_spills = 16;
  int least_in_all = 40;
} spare_registers;

// A direct convolution's runs are odd, and short enough for four threadgroups to share a core.
constexpr struct {
  int real_run = 17, complex_run = 9;
  int most_threadgroup_bytes = 48 << 10;
} direct_tuning;

}  // namespace mk::fft
