// The numbers that shape a matrix product. They were chosen by timing the `gemm` benchmark on an
// H100, an H200 and two Zen 5 cores.
#pragma once

#include <cstdint>

namespace mk::gemm {

// A threadgroup's tile of the result, on a GPU.
struct Tiling {
  int narrow, wide;  // its rows and its columns. In the tables, 0 rows are those of the blocks.
  int strips;        // of 16 columns, for each simdgroup
  int kilobytes;     // for the stages, which decides how many groups share a core
  int lag = 0;       // products that may still run while the next stage is loaded

  int threads() const { return wide / 64 / strips * 128; }
};

// With wgmma. Small blocks are bound by the second-level cache, so their tiles are wide.
constexpr struct {
  Tiling tf32_128 = {128, 256, 1, 226};
  Tiling tf32_64 = {64, 128, 2, 74};
  Tiling scaled_128 = {128, 128, 2, 110};  // a mask scales each step
  Tiling scaled = {0, 256, 4, 110};
  Tiling dense_128 = {128, 256, 1, 200, 1};
  Tiling masked_128 = {128, 128, 1, 110};
  Tiling out_masked_64 = {64, 128, 1, 74};
  Tiling other_64 = {64, 512, 2, 226};
  Tiling lhs_masked = {0, 128, 2, 74};  // three groups on a core even out the rows' unequal work
  Tiling under_64 = {0, 256, 2, 110};
  Tiling quantized = {0, 128, 1, 227, 1};
  Tiling quantized_segments = {0, 128, 1, 110};
} wgmma_tilings;

// Without wgmma, on a GPU with more than 64 KB for a threadgroup.
constexpr struct {
  Tiling out_masked = {0, 128, 2, 74};
  Tiling other = {0, 256, 4, 110};
} mma_tilings;

// Apple's GPUs have no asynchronous copies, so several small groups must share a core to hide
// their loads. This one is not measured.
constexpr struct {
  Tiling tiling = {0, 64, 1, 0};
  int step_bytes = 64;
} small_memory;

constexpr struct {
  // The stages of a tile that was shrunk, for two or for three groups on a core.
  int kilobytes_of_two = 110, kilobytes_of_three = 74;
  int band_bytes =
      8 << 20;  // of b's columns, which stay in the cache while all rows pass over them
  int least_columns_for_wide_tiles = 3072;
  int shallow_depth = 4096;  // under it, a product with too few tiles gets lower ones
  int least_split_depth = 2048, least_quantized_split_depth = 1024, least_untuned_split_depth = 512;
  // An unaligned operand is copied if it meets this many lines of the other, with this much work
  // for each core. A copy reads the skipped blocks too.
  int copied_uses = 512, copied_uses_with_mask = 2048, copied_core_work = 1 << 22;
  int most_staged_steps = 4;  // of a quantized operand, which is all that a ring of scales holds
  int least_unpacking_rows = 640, most_unpacked_bytes = 512 << 20;
  int spare_registers = 64;  // beside a thread's sums
} gpu_tuning;

// The tilings that are compared for quantized weights. Paired ones go two to a core.
constexpr struct {
  int row_unit = 32, most_rows = 256, most_paired_rows = 128, extra_row_tiles = 1;
  int least_depth = 448, most_splits = 8, most_turns = 6;
} quantized_choices;

// In microseconds, for a tile of 128 columns and steps of 64 along k. They are a least-squares fit
// to chains of 4-bit products on an H200, with ten layers and 48 to 800 rows.
constexpr struct {
  double step = 0.40, step_row = 0.0027, row = 0.009;
  double pair_of_groups = 1.78;  // times as long as one group takes
  double sum = 3.1, partial_sum = 1.3e-6;
} quantized_costs;

// Rows of a are packed again for each task, so tasks are as wide as a share of the cache allows.
constexpr struct {
  int64_t packed_values = 1 << 20;
  int fewest_columns = 32, most_columns = 512;
  // On a Mac, smaller tasks keep the slow efficiency cores from finishing last. That is not timed.
#ifdef __APPLE__
  int tasks_per_thread = 6;
#else
  int tasks_per_thread = 2;
#endif
} cpu_tuning;

}  // namespace mk::gemm
