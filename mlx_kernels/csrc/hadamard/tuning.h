// The numbers that shape a Hadamard transform. They were chosen by timing the `hadamard` benchmark
// on an H100 and on two Zen 5 cores.
#pragma once

#include <cstdint>

namespace mk::hadamard {

constexpr struct {
  int usual_threads = 128;
  // Apple's GPUs have 128 registers for a thread. Half of them hold the tile.
  int usual_thread_values = 32, most_thread_values = 64;
  // Narrower tiles would use only part of each 32-byte piece of memory that they fetch.
  int fewest_columns = 8;
  int usual_tile_values = 8192;  // small tiles share a core
  int least_prefetched_values = 10000;
  // From this order on, Paley II's blocks halve the product. Smaller orders are bound by memory.
  int least_halved_order = 256;
  // A tile in threadgroup memory past these sizes is alone on its core, and gets twice the threads.
  int lone_kilobytes = 200, lone_halved_kilobytes = 114;
  int loads = 16, half_precision_loads = 28, stores = 6;  // that a thread has in flight
} gpu_tuning;

// Half precision has twice the arithmetic for each byte, so it needs more groups on a core.
constexpr struct {
  int roomy = 128, split_terms = 100, half_precision = 84, slim = 64;
} thread_registers;

// In values. Tiles aim at the first-level cache, and must fit the second.
constexpr struct {
  int64_t small_tile = 1 << 11, large_tile = 1 << 17;
  int64_t most_columns = 256;
} cpu_tuning;

// A first pass of this length is fast on every device. It grows only to save a pass.
constexpr int64_t preferred_low_length = 8192;

}  // namespace mk::hadamard
