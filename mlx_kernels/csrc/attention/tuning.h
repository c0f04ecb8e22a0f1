// The numbers that shape attention. Those for NVIDIA's GPUs and for the CPU were chosen by timing
// the `attention` and `kv_cache` benchmarks on an H200, and on two Zen 3 and two Zen 5 cores.
#pragma once

#include <cstdint>

namespace mk::attention {

struct Shape {
  int rows, step, stages, lag = 0;
};

// With wgmma, by pass and by the larger head size. `by_cell` is the forward pass under a mask that
// tells a taller tile's halves apart.
constexpr struct {
  int size;
  Shape forward, by_cell, of_queries, of_keys;
} wgmma_shapes[] = {
    {64, {64, 64, 3, 1}, {64, 64, 3, 1}, {64, 64, 2}, {64, 64, 3}},
    {128, {128, 64, 2}, {64, 64, 2}, {64, 64, 2}, {64, 64, 2}},
    {256, {128, 64, 2}, {128, 64, 2}, {64, 64, 2}, {64, 64, 2}},
};

constexpr struct {
  Shape usual = {64, 32, 2}, few_rows = {16, 32, 3};
  // Many rows share the work of decoding a tile.
  Shape packed_wgmma = {128, 64, 1}, few_packed_rows = {16, 16, 3};
  // A row's sums, in registers for each of its four lanes' two rows.
  int most_summed_values = 256, most_untuned_summed_values = 128;
  int spare_registers = 32;
  int piece_bytes = 128;
  int64_t bunch_bytes = 16 << 20;  // of keys and values that stay in the cache while rows pass
  // Keys are split until the cores have this many simdgroups each, but not below this many steps.
  int simdgroups_per_core = 4, packed_simdgroups_per_core = 8, least_split_steps = 2;
  int most_unsplit_bytes = 128 << 10;  // of a head, which one group reads faster than two launch
} gpu_tuning;

// For few rows over packed keys, which are decoded in registers.
constexpr struct {
  int step_bytes = 4096, registers = 255, small_head_registers = 168;
} register_tuning;

constexpr struct {
  int most_decoding_rows = 12;  // up to which lanes go along a head, and not across queries
  // A problem with fewer lines than this is cut into parts, by its shape alone.
  int wanted_tasks = 16;
  int least_split_keys = 1024;
} cpu_tuning;

}  // namespace mk::attention
