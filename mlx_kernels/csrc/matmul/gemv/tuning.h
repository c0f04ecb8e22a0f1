// The numbers that shape a product with a few vectors. They were chosen by timing the `gemv`
// benchmark on an H100, and on two Zen 3 cores.
#pragma once

#include <cstdint>

namespace mk::gemv {

// Loads that a thread has in flight along k. An output mask may leave few tiles at work, so each
// then takes fewer rows and more loads.
constexpr struct {
  int row_major = 1, row_major_masked = 2;
  int column_major = 8, column_major_many_vectors = 4;
} loads_in_flight;

// Threads of a group that take different rows.
constexpr struct {
  int row_major = 8, row_major_masked = 4;
  int column_major_values = 128;  // shared out among them
  // Narrow tiles of columns read memory badly. They save a split, but a long k gets one anyway.
  int fewest = 4, fewest_with_long_k = 16, long_k = 8192;
} row_threads;

// A split costs a second launch, so each must have many rounds of loads to do.
constexpr struct {
  int groups_per_core = 4, uneven_groups_per_core = 16;
  int least_rounds = 8, most_joined = 4;
} splitting;

constexpr struct {
  int one_vector = 64, several = 128;
} thread_registers;

// For a quantized matrix on the matrix units, from the `quantized` benchmark.
constexpr struct {
  int registers = 64, wide_registers = 128, widest_registers = 255;
  int short_entries = 256;  // up to this depth, one round of a large group takes all of it
} fragment_tuning;

// The largest sizes for the CPU's other walks.
constexpr struct {
  int short_row = 256, short_column = 64, tiny_block = 8;
} cpu_tuning;

}  // namespace mk::gemv
