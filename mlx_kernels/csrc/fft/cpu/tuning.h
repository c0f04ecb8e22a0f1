// The numbers that shape the transforms on the CPU. They were chosen by timing the `fft` and
// `signal` benchmarks on two Zen 5 cores. Costs are in vector instructions, as if each vector had
// one line.
#pragma once

#include <cstdint>

namespace mk::fft {

constexpr struct {
  int longest_line = 16384;
  // From this many lines on, one pass wins while a vector of lines fits a core's share of the last
  // cache. These two were timed on Zen 3.
  int many_lines = 32, most_line_bytes = 4 << 20;
  int shortest_shared_line = 2048;       // whose tiles threads may share
  int comfortable_points = 2048;         // a convolution's blocks are fastest up to this many
  double past_comfortable = 1.25;        // and then take this many times as long, on Zen 3
  int64_t most_thread_points = 1 << 18;  // of scratch that one thread keeps to itself
  // An inverse short-time transform takes frames of about this many samples at a time.
  int piece_samples = 1 << 16, fewest_piece_frames = 48, most_piece_frames = 512;
} cpu_tuning;

// For each point of a line.
constexpr struct {
  double first_stage = 8, later_stage = 12;
  double butterfly_setup = 16;               // shared by the butterfly's points
  double spill = 1.4, looped_spills = 8;     // for each point past eight; for a large prime
  double move_across = 10, move_along = 24;  // to read it, and again to write it
  double real_line = 12, second_transform = 8;
  double line = 1500;  // once
} cpu_point_costs;

// Buffers that outgrow a cache are fetched from the next. Each row is for up to that many points.
struct CacheCost {
  int64_t points;
  double cost;
};
constexpr CacheCost line_buffer_costs[] = {{256, 0}, {2048, 8}, {4096, 14}, {INT64_MAX, 40}};
// These include the twiddles between passes.
constexpr CacheCost scratch_costs[] = {{1 << 20, 80}, {INT64_MAX, 100}};

}  // namespace mk::fft
