#include "csrc/matmul/gemm/quantized_tiling.h"

#include <algorithm>
#include <vector>

namespace mk::gemm {

namespace {

// Of the busiest core, and then of adding up the splits.
double microseconds(const matmul::Problem& p, const SplitTiling& choice, const GpuLimits& limits) {
  const auto& costs = quantized_costs;
  const Tiling& t = choice.tiling;
  int64_t depth = round_up(ceil_div(p.k, choice.splits), matmul::split_unit);
  int64_t splits = ceil_div(p.k, depth);
  int64_t turns = ceil_div(tile_count(p, t) * splits, limits.cores);
  bool in_pairs = t.kilobytes <= gpu_tuning.kilobytes_of_two;
  double load = in_pairs ? turns / 2 * costs.pair_of_groups + turns % 2 : turns;
  double group = depth / 64.0 * (costs.step + costs.step_row * t.narrow) + costs.row * t.narrow;
  double partial_sums = double(splits) * p.batch_count() * p.m * p.n;
  return load * group + (splits > 1 ? costs.sum + costs.partial_sum * partial_sums : 0);
}

}  // namespace

bool has_estimated_costs(const matmul::Problem& p) {
  return p.format && !p.gathers() && !p.has(matmul::role_rhs_mask) && p.k > 0 &&
         p.m > quantized_choices.row_unit && p.n >= wgmma_tilings.quantized.wide;
}

SplitTiling fastest_quantized_tiling(const matmul::Problem& p, const GpuLimits& limits) {
  const auto& range = quantized_choices;
  std::vector<SplitTiling> choices;
  int64_t fewest = ceil_div(p.m, range.most_rows);
  for (int64_t row_tiles = fewest; row_tiles <= fewest + range.extra_row_tiles; row_tiles++) {
    Tiling alone = wgmma_tilings.quantized;
    alone.narrow = round_up(ceil_div(p.m, row_tiles), range.row_unit);
    Tiling paired = alone;
    paired.kilobytes = gpu_tuning.kilobytes_of_two;
    int64_t most_splits = std::clamp<int64_t>(
        std::min(p.k / range.least_depth, range.most_turns * limits.cores / tile_count(p, alone)),
        1, range.most_splits);
    for (int64_t splits = 1; splits <= most_splits; splits++) {
      choices.push_back({alone, splits});
      if (paired.narrow <= range.most_paired_rows) choices.push_back({paired, splits});
    }
  }
  return std::ranges::min(choices, {}, [&](auto& one) { return microseconds(p, one, limits); });
}

}  // namespace mk::gemm
