#include "csrc/matmul/gemv/plan.h"

#include "csrc/matmul/gemv/orientation.h"
#include "csrc/matmul/gemv/tuning.h"
#include "csrc/matmul/launch.h"
#include "csrc/runtime/arithmetic.h"

namespace mk::gemv {

using namespace matmul;

namespace {

struct Tiling {
  bool along_k;
  int threads, vectors, chunk, rows, k_lanes, batch;
  int64_t entries;
  bool fragments;
  int registers;

  int tile_rows() const { return threads / k_lanes * rows; }
};

int64_t tile_count(const Problem& p, const Tiling& t) {
  return p.batch_count() * ceil_div(p.m, t.tile_rows()) * ceil_div(p.n, t.vectors);
}

Tiling choose_tiling(const Problem& p, const GpuLimits& limits) {
  Tiling t{runs_along_k(p), 256, std::min<int>(power_above(p.n), 8)};
  if (p.format && !t.along_k) t.vectors = std::min(t.vectors, 2);
  int64_t contiguous = t.along_k ? p.k : p.m;
  t.chunk = std::min<int64_t>(p.vector_width(role_a, t.along_k),
                              contiguous ? power_dividing(contiguous) : 1);
  if (p.format) t.chunk = quantized::run_length(p.format.bits, p.format.group);
  t.entries = t.along_k ? p.k / t.chunk : p.k;
  t.rows = t.along_k ? 4 : t.chunk;
  bool sparse_tiles = p.has(role_out_mask);
  const auto& loads = loads_in_flight;
  if (t.along_k) {
    t.batch = sparse_tiles ? loads.row_major_masked : loads.row_major;
  } else {
    t.batch = t.vectors > 2 || p.format ? loads.column_major_many_vectors : loads.column_major;
  }
  // A tile within one block of rows can skip as a whole.
  int64_t most_rows = std::min<int64_t>(power_above(p.m), p.blocks.m >= 8 ? p.blocks.m : INT32_MAX);
  int row_lanes =
      std::clamp<int64_t>(most_rows / t.rows, 1,
                          !t.along_k     ? row_threads.column_major_values / std::max(t.chunk, 4)
                          : sparse_tiles ? row_threads.row_major_masked
                                         : row_threads.row_major);
  int fewest = p.k >= row_threads.long_k ? row_threads.fewest_with_long_k : row_threads.fewest;
  if (t.along_k) fewest = 1;
  for (;; row_lanes /= 2) {
    t.k_lanes = std::min<int64_t>(t.threads / row_lanes, power_above(t.entries));
    if (row_lanes <= fewest || tile_count(p, t) >= limits.cores * (t.along_k ? 4 : 1) / 2) break;
  }
  t.registers = t.vectors > 1 || p.format ? thread_registers.several : thread_registers.one_vector;
  // Few rows leave the loads in flight to k.
  if (t.along_k && t.k_lanes == t.threads) t.batch = 2;
  t.batch = std::min<int64_t>(t.batch, power_above(ceil_div(t.entries, t.k_lanes)));
  return t;
}

// Four lanes share a row, and all simdgroups of a group share the tile's rows.
Tiling fragment_tiling(const Problem& p, const GpuLimits& limits) {
  Tiling t{true, 256, std::clamp<int>(power_above(p.n), 8, 32)};
  t.fragments = true;
  t.chunk = quantized::run_length(p.format.bits, p.format.group);
  t.entries = p.k / t.chunk;
  const auto& tuning = fragment_tuning;
  bool is_wide = t.vectors > 8;
  t.k_lanes = t.threads / 8;
  t.rows = std::min(is_wide ? 8 : 4, p.blocks.m ? p.blocks.m / 8 : 8);
  while (t.rows > 2 && tile_count(p, t) < limits.cores * 3 / 4 * (is_wide ? 1 : 2)) t.rows /= 2;
  t.batch = t.rows == 2 && !is_wide ? 2 : 1;
  t.registers = !is_wide                   ? tuning.registers
                : t.rows * t.vectors < 256 ? tuning.wide_registers
                                           : tuning.widest_registers;
  // Many tiles get few threads each, so that a group has several rounds of loads to make.
  int64_t tiles = tile_count(p, t),
          resident = int64_t(limits.cores) * limits.registers / t.registers;
  int most = tiles <= resident / 512 && (t.rows > 2 || is_wide || t.entries <= tuning.short_entries)
                 ? 512
             : t.registers > 128 ? 128
                                 : 256;
  most = std::min<int64_t>({most, limits.max_threads, power_below(resident / tiles)});
  t.threads = std::clamp<int64_t>(8 * power_above(t.entries / t.batch), simd_lanes,
                                  std::max(most, simd_lanes));
  t.k_lanes = t.threads / 8;
  return t;
}

int64_t choose_splits(const Problem& p, const Tiling& t, const GpuLimits& limits) {
  bool uneven = !t.along_k && (p.has(role_out_mask) || t.vectors > 1);
  int64_t rounds = t.entries / (t.k_lanes * t.batch);
  return std::min(limits.cores *
                      (uneven ? splitting.uneven_groups_per_core : splitting.groups_per_core) /
                      tile_count(p, t),
                  rounds / splitting.least_rounds);
}

}  // namespace

bool takes_fragments(const Problem& p, const GpuLimits& limits) {
  return p.format && p.quantized_along_k && limits.has_pair_units && info(p.element()).bytes == 2;
}

void add_product(Plan& plan, Problem p, const GpuLimits& limits) {
  p = oriented(p);
  Tiling t = (takes_fragments(p, limits) ? fragment_tiling : choose_tiling)(p, limits);
  int64_t wanted_splits = t.fragments ? 1 : choose_splits(p, t, limits);
  // With a mask there is less to read, so a larger group beats a few splits and their second
  // launch.
  if (limits.is_tuned && !t.along_k && !p.format && p.has(role_lhs_mask) && t.vectors == 1 &&
      wanted_splits > 1 && wanted_splits <= splitting.most_joined &&
      t.threads * splitting.most_joined <= limits.max_threads && tile_count(p, t) <= limits.cores)
    t.threads *= splitting.most_joined, t.k_lanes *= splitting.most_joined, wanted_splits = 1;
  split_k(plan, p, wanted_splits);
  int64_t splits = p.split_depth ? p.batch[0].extent : 1;

  auto covers = [](int block, int extent) { return block == 0 || block >= extent; };
  bool lists_lhs = p.has(role_lhs_mask) && covers(p.blocks.m, t.tile_rows()) &&
                   covers(p.blocks.k, t.along_k ? t.chunk : 1);
  bool listed = !t.along_k || lists_lhs || p.has(role_rhs_mask) || p.has_threshold();
  int slab = t.threads * std::clamp<int64_t>(power_above(ceil_div(t.entries, splits * t.threads)),
                                             1, t.vectors > 2 ? 2 : 8 / t.vectors);
  // Simdgroups that share rows add their sums through threadgroup memory.
  int sharing = t.fragments ? t.threads / 32
                : t.along_k ? ceil_div(t.k_lanes, 32)
                            : std::min(t.k_lanes, t.threads / 32);
  int vectors_at_once =
      t.fragments ? 8 : std::min<int>(t.vectors, power_below(2048 / (sharing * t.tile_rows())));

  Launch launch = start_launch("gemv", p, limits);
  launch.config.flag("along_k", t.along_k)
      .flag("fragments", t.fragments)
      .number("vectors", t.vectors)
      .number("chunk", t.chunk)
      .number("rows", t.rows)
      .number("k_lanes", t.k_lanes)
      .number("batch", t.batch)
      .number("slab", listed ? slab : 0)
      .number("vectors_at_once", vectors_at_once)
      .flag("listed", listed)
      .flag("lists_lhs", lists_lhs)
      .flag("lhs_scales", scales(p, role_lhs_mask))
      .flag("has_threshold", p.has_threshold())
      .flag("threshold_array", p.has(role_threshold))
      .flag("b_packed", t.along_k && p.vector_width(role_b, false) >=
                                         std::min(t.chunk, 16 / info(p.element()).bytes));
  launch.threads = t.threads;
  launch.threadgroup_bytes =
      4 * std::max(listed ? slab * (t.along_k ? 1 : 1 + t.vectors) + t.threads / 32 : 0,
                   sharing * t.tile_rows() * vectors_at_once);
  launch.registers = t.registers;
  add_tiles(plan, launch, p, t.tile_rows(), t.vectors, t.tile_rows() * memory_work, limits);
}

}  // namespace mk::gemv
