#include "csrc/matmul/gemm/plan.h"

#include "csrc/matmul/gemm/quantized_tiling.h"
#include "csrc/matmul/gemm/realign.h"
#include "csrc/matmul/gemm/tuning.h"
#include "csrc/matmul/gemm/unpack.h"
#include "csrc/matmul/launch.h"
#include "csrc/runtime/arithmetic.h"

namespace mk::gemm {

using namespace matmul;

namespace {

// A tile lies in few block rows, so the mask that changes along k should be the left one.
bool should_transpose(const Problem& p) {
  if (p.format || p.segmented) return false;
  if (p.has(role_lhs_mask) != p.has(role_rhs_mask)) return p.has(role_rhs_mask);
  return p.n < 64 && p.n < p.m;
}

// Whether k, rather than the other side, is the one to read neighbours along.
bool runs_along_k(int64_t k_stride, int64_t line_stride) {
  return k_stride == 1 ||
         (line_stride != 1 && k_stride != 0 && std::abs(k_stride) <= std::abs(line_stride));
}

bool has_small_memory(const GpuLimits& limits) {
  return limits.threadgroup_bytes <= 64 << 10;
}

// The stages in threadgroup memory. See Pipeline in metal/matmul/gemm/product.h.
struct Rings {
  int stages, bytes;
  bool stages_runs;
};

Rings choose_rings(const Problem& p, const Tiling& t, bool a_along_k, int step_bytes,
                   const GpuLimits& limits) {
  int bytes = info(p.element()).bytes,
      room = std::min(limits.threadgroup_bytes - 1024, t.kilobytes << 10);
  int wide = step_bytes * t.wide;
  int narrow = step_bytes * (a_along_k ? t.narrow : std::max(t.narrow, 128 / bytes));
  if (p.format) {
    int run = quantized::run_length(p.format.bits, p.format.group), runs = wide / bytes / run;
    int codes = runs * run * p.format.bits / 8;
    int fixed = (2 + t.lag) * wide + (1 + t.lag) * narrow + codes + 64 * runs;
    int ahead = std::min((room - fixed) / (narrow + codes), gpu_tuning.most_staged_steps);
    if (ahead >= 2) return {ahead + 1 + t.lag, fixed + ahead * (narrow + codes), true};
  }
  int stages = std::clamp(room / (wide + narrow), 1 + t.lag, 8);
  return {stages, stages * (wide + narrow), false};
}

// Or 0 if a thread's scales do not follow each other closely. See metal/quantized/staging.h.
int scales_per_step(const Problem& p, int depth, const GpuLimits& limits) {
  if (!p.has_dense_scales() || !p.quantized_along_k || p.has(role_rhs_mask) ||
      !limits.has_pair_units)
    return 0;
  return ceil_div(depth, p.format.group);
}

bool scales_steps(const Problem& p) {
  // A quantized operand is decoded to zeros where its mask drops it.
  return scales(p, role_lhs_mask) || (p.has(role_rhs_mask) && !p.format);
}

Tiling wgmma_tiling(const Problem& p, int narrow) {
  const auto& tilings = wgmma_tilings;
  bool skips = p.has(role_lhs_mask) || p.has(role_out_mask);
  if (p.element() == Element::f32) return narrow == 128 ? tilings.tf32_128 : tilings.tf32_64;
  if (p.format) return p.segmented ? tilings.quantized_segments : tilings.quantized;
  if (scales_steps(p)) return narrow == 128 ? tilings.scaled_128 : tilings.scaled;
  if (narrow == 128) return skips ? tilings.masked_128 : tilings.dense_128;
  // Wide tiles must be many, and full unless they save stacked rows from loading them again.
  bool suits_wide_tiles = narrow == 64 && p.n >= gpu_tuning.least_columns_for_wide_tiles &&
                          (p.blocks.m < 64 || p.n % tilings.other_64.wide == 0);
  if (p.has(role_lhs_mask) && !p.has(role_out_mask) && !suits_wide_tiles) return tilings.lhs_masked;
  if (narrow < 64) return tilings.under_64;
  return p.has(role_out_mask) ? tilings.out_masked_64 : tilings.other_64;
}

// Small blocks are bound by loading the wide tile, so block rows share it, with zeros for the
// blocks that one of them skips. That takes no more steps than they would apart, but longer ones.
int most_rows(const Problem& p, bool wgmma, bool b_along_k, const GpuLimits& limits) {
  if (p.blocks.m == 0) return p.format && p.element() != Element::f32 ? 256 : 128;
  bool pays =
      !p.has(role_lhs_mask) || (p.element() != Element::f32 && (p.blocks.m == 16 || !b_along_k));
  bool fills = p.n > 64 && tile_count(p, {64, 256}) >= limits.cores;
  return std::max(p.blocks.m, wgmma && !scales_steps(p) && pays && fills ? 64 : 0);
}

Tiling choose_tiling(const Problem& p, int rows, bool wgmma, const GpuLimits& limits) {
  int narrow = std::clamp<int>(power_above(p.m), 16, std::min(rows, wgmma ? 256 : 64));
  Tiling t = p.has(role_out_mask) ? mma_tilings.out_masked : mma_tilings.other;
  if (has_small_memory(limits)) t = small_memory.tiling;
  if (wgmma) t = wgmma_tiling(p, narrow);
  if (t.narrow == 0) t.narrow = narrow;
  // Such a tile takes every step that any of its blocks keeps.
  if (p.format && p.blocks.n != 0 && p.blocks.n < t.wide)
    t = {t.narrow, std::max(p.blocks.n, 64), 1,
         t.narrow > 128 ? t.kilobytes : gpu_tuning.kilobytes_of_two, t.lag};
  // Smaller tiles where large ones would be mostly empty, or too few to fill the cores.
  // Each tile of a quantized operand is decoded anew, so k is split sooner than tiles shrink.
  int splits = p.format && wgmma && !p.segmented
                   ? std::clamp<int64_t>(p.k / gpu_tuning.least_quantized_split_depth, 1, 4)
                   : 1;
  auto too_few = [&] {
    return splits * tile_count(p, t) < limits.cores * (t.wide > 256 ? 8 : 3) / 4;
  };
  while (t.wide > 64 && (t.wide >= 2 * p.n || too_few())) {
    (t.wide > t.narrow || t.wide >= 2 * p.n ? t.wide : t.narrow) /= 2;
    t = {t.narrow, t.wide, t.wide == 256 ? 2 : 1,
         std::min(t.kilobytes, t.wide == 256 || t.narrow == 128 ? gpu_tuning.kilobytes_of_two
                                                                : gpu_tuning.kilobytes_of_three)};
  }
  if (!p.format && too_few() && p.k < gpu_tuning.shallow_depth) t.narrow = std::min(t.narrow, 32);
  return t;
}

// Splits k while cores would be idle.
SplitTiling with_splits(const Problem& p, const Tiling& t, const GpuLimits& limits) {
  int64_t tiles = tile_count(p, t);
  if (!limits.is_tuned)
    return {t, std::min(ceil_div(limits.cores, tiles), p.k / gpu_tuning.least_untuned_split_depth)};
  int depth = p.format ? gpu_tuning.least_quantized_split_depth : gpu_tuning.least_split_depth;
  return {t, std::min(limits.cores / tiles, p.k / depth)};
}

// Loading element by element takes several times as long, for each tile that uses the operand.
bool is_worth_copying(const Problem& p, Role role, const GpuLimits& limits) {
  double work = double(p.m) * p.n * p.k * p.batch_count() * p.terms();
  int least_uses = p.has(role == role_a ? role_lhs_mask : role_rhs_mask)
                       ? gpu_tuning.copied_uses_with_mask
                       : gpu_tuning.copied_uses;
  return !p.gathers() && !p.scatters() && p.strides(role).row != 0 && p.strides(role).column != 0 &&
         (role == role_a ? p.n : p.m) >= least_uses &&
         work >= double(limits.cores) * gpu_tuning.copied_core_work;
}

// The tiles would decode each weight once for every few hundred rows. On Hopper that slows the
// matrix units down, even if other threads do the decoding.
bool is_worth_unpacking(const Problem& p, const GpuLimits& limits) {
  return limits.has_wgmma && p.format && p.m >= gpu_tuning.least_unpacking_rows &&
         p.batch.empty() && p.summed.empty() && !p.gathers() && !p.has(role_rhs_mask) && p.k > 0 &&
         p.n * p.k * info(p.element()).bytes <= gpu_tuning.most_unpacked_bytes;
}

}  // namespace

void add_product(Plan& plan, Problem p, const GpuLimits& limits) {
  if (is_worth_unpacking(p, limits)) unpack(plan, p, limits);
  if (should_transpose(p)) p = p.transposed();
  int step_bytes = has_small_memory(limits) && !p.format ? small_memory.step_bytes : 128;
  int bytes = info(p.element()).bytes, depth = step_bytes / bytes;
  bool a_along_k = runs_along_k(p.strides(role_a).column, p.strides(role_a).row);
  bool b_along_k = p.format ? p.quantized_along_k
                            : runs_along_k(p.strides(role_b).row, p.strides(role_b).column);
  // Hopper takes a narrow tile of TF32 only along k, and gains nothing on a small one.
  bool suits_tf32 = limits.tf32 && a_along_k && !scales_steps(p) && p.m > 32;
  bool wgmma = limits.has_wgmma && (bytes == 2 || suits_tf32);
  int rows = most_rows(p, wgmma, b_along_k, limits);
  wgmma &= bytes == 2 || rows >= 64;
  bool by_columns = p.strides(role_out).column != 1;
  auto [t, splits] = wgmma && a_along_k && !by_columns && has_estimated_costs(p)
                         ? fastest_quantized_tiling(p, limits)
                         : with_splits(p, choose_tiling(p, rows, wgmma, limits), limits);
  auto packed = [&](Role role, bool along_rows, int64_t extent) {
    int chunk = 16 / info(p.operands[role].element).bytes;
    return extent % chunk == 0 && p.vector_width(role, along_rows) == chunk;
  };
  auto made_packed = [&](Role role, bool along_rows, int64_t extent) {
    if (packed(role, along_rows, extent)) return true;
    if (!is_worth_copying(p, role, limits)) return false;
    realign(plan, p, role, along_rows, limits);
    return true;
  };
  bool a_packed = made_packed(role_a, a_along_k, a_along_k ? p.k : p.m);
  bool b_packed = !p.format && made_packed(role_b, !b_along_k, b_along_k ? p.k : p.n);
  split_k(plan, p, splits);
  Rings rings = choose_rings(p, t, a_along_k, step_bytes, limits);
  int out_size = info(p.operands[role_out].element).bytes;

  int out_bytes =
      by_columns ? t.wide * std::max(t.narrow * out_size, 128) : t.narrow * t.wide * out_size;
  int tile_bytes = std::max(rings.bytes, out_bytes);
  Launch launch = start_launch("gemm", p, limits);
  launch.config.number("narrow", t.narrow)
      .number("stack", p.blocks.m ? ceil_div(t.narrow, p.blocks.m) : 1)
      .number("wide", t.wide)
      .number("strips", t.strips)
      .number("step_bytes", step_bytes)
      .number("stages", rings.stages)
      .flag("stages_runs", rings.stages_runs)
      .flag("staggered", wgmma && t.wide > 64 && t.lag && p.format)
      .flag("whole_steps", p.format && p.k % depth == 0 && (p.blocks.k == 0 || p.blocks.k >= depth))
      .number("scales_per_step", scales_per_step(p, depth, limits))
      .number("lag", t.lag)
      .number("piece", std::min(p.blocks.n ? p.blocks.n : t.wide, t.wide))
      .number("unit", std::min(p.blocks.k ? p.blocks.k : depth, depth))
      .number("band", std::clamp<int64_t>(power_below(gpu_tuning.band_bytes / bytes / t.wide /
                                                      std::max<int64_t>(p.k, 1)),
                                          2, 16))
      .number("tile_bytes", tile_bytes)
      .flag("wgmma", wgmma)
      .flag("tf32", limits.tf32 && bytes == 4)
      .flag("a_along_k", a_along_k)
      .flag("b_along_k", b_along_k)
      .flag("out_by_columns", by_columns)
      .flag("a_packed", a_packed)
      .flag("b_packed", b_packed)
      .flag("out_packed", packed(role_out, !by_columns, by_columns ? p.m : p.n))
      .flag("scales_steps", scales_steps(p))
      .flag("scales_output", scales(p, role_out_mask));
  launch.threads = t.threads();
  launch.threadgroup_bytes = tile_bytes + t.wide / 16 * sizeof(uint32_t);
  int resident = std::max(1, limits.threadgroup_bytes / (launch.threadgroup_bytes + 512));
  launch.registers =
      std::max(limits.registers / launch.threads / resident,
               t.strips * t.narrow / 2 * (scales_steps(p) ? 2 : 1) + gpu_tuning.spare_registers +
                   (wgmma && bytes == 4 ? 16 * t.strips : 0));
  add_tiles(plan, launch, p, t.narrow, t.wide, t.narrow * t.wide, limits);
}

}  // namespace mk::gemm
