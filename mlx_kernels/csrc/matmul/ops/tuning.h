// The numbers that choose a product's kernel. They were chosen by timing the `gemv` and `quantized`
// benchmarks on an H100 and on a CPU.
#pragma once

#include <cstdint>

namespace mk::matmul {

// Up to this many rows or columns, a product is bound by reading the other operand.
constexpr struct {
  int usual = 8;
  int with_wgmma = 4;     // which beats plain arithmetic early, given enough tiles
  int in_fragments = 32;  // of a quantized matrix, on the matrix units
  int across_codes = 4;   // each vector then takes a register for every code of a run
  int quantized_on_cpu = 32;
} vector_limits;

constexpr struct {
  int64_t most_outputs = 128, least_depth = 8192, most_splits = 256;
} cpu_splitting;

// For sorted indices on a GPU. With fewer rows, listing the segments costs more than it saves.
constexpr struct {
  int least_rows_per_expert = 2;
  int shortest = 8, longest = 64, longest_with_wgmma = 128;
  int threads = 512;
} segment_tuning;

}  // namespace mk::matmul
