// The numbers that shape a reduction. They were chosen by timing the `reduce` benchmark on an H100
// and on two Zen 5 cores.
#pragma once

#include <cstdint>

namespace mk::reduce {

// What a GPU thread loads before it uses any of it. Narrow loads need more in flight.
constexpr struct {
  int of_16_bytes = 4, of_several_values = 8, of_one_value = 16, of_one_half = 32;
} block_loads;

constexpr struct {
  int least_peeled_length = 512;             // from which an odd row is loaded in aligned chunks
  int64_t most_stashed_row_bytes = 1 << 20;  // for which an epilogue enlarges its threadgroup
  int most_stashed_column = 1536;
  int column_values = 32, light_column_values = 64;  // that a thread holds
  // Past this many bytes, columns are better split than shared among more lanes.
  int64_t most_unsplit_column_bytes = 32 << 20;
} gpu_tuning;

constexpr struct {
  int plain = 64, with_more_state = 84, with_more_inputs = 128;
} thread_registers;

// A split costs a second launch, which a short row is not worth.
constexpr struct {
  // Blocks that a thread adds in a row. The bound keeps the error near that of pairwise summation.
  int64_t most_blocks = 64;
  int64_t unsplit_blocks = 24, unsplit_blocks_of_large_groups = 12, fewest_split_blocks = 4;
  // Wide columns have many states to merge for each split, and two groups keep a core busy.
  int groups_per_core = 8, wide_groups_per_core = 2;
} splitting;

// On a GPU that was not timed, idle cores are taken to cost more than a second launch.
constexpr struct {
  int64_t unsplit_blocks = 3, fewest_split_blocks = 1;
} untuned;

// On the CPU, rows up to these lengths cost less to transpose than to merge across lanes.
constexpr struct {
  int64_t buffered = 400, with_large_state = 160, other = 47;
} transposed_rows;

constexpr struct {
  int64_t medium_row = 2048;   // longer rows are worth a merge of their own
  int64_t short_column = 256;  // longer ones are worth folding, if they are few
  int64_t tile_values = 2048, least_split_values = 1 << 16, most_tasks = 256;
  int64_t cached_row = 1 << 18;  // an epilogue finds a row of this length in the cache again
} cpu_tuning;

}  // namespace mk::reduce
