#include "gemm/plan.h"

#include "gemm/realign.h"
#include "masked/launch.h"
#include "runtime/arithmetic.h"

namespace mk::gemm {

using namespace masked;

namespace {

// Columns of b that stay in the second-level cache while every row passes over them.
constexpr int band_bytes = 8 << 20;

struct Tiling {
  int narrow, wide, strips;
  int kilobytes;  // for the stages, which decides how many groups share a core
  int lag;

  int threads() const { return wide / 64 / strips * 128; }
};

// A tile lies in few block rows, so the mask that changes along k should be the left one.
bool should_transpose(const Problem& p) {
  if (p.has(role_lhs_mask) != p.has(role_rhs_mask)) return p.has(role_rhs_mask);
  return p.n < 64 && p.n < p.m;
}

// Whether k, rather than the other side, is the one to read neighbours along.
bool runs_along_k(int64_t k_stride, int64_t line_stride) {
  return k_stride == 1 ||
         (line_stride != 1 && k_stride != 0 && std::abs(k_stride) <= std::abs(line_stride));
}

int stage_bytes(const Tiling& t, bool a_along_k, int bytes) {
  return 128 * (t.wide + (a_along_k ? t.narrow : std::max(t.narrow, 128 / bytes)));
}

bool scales_steps(const Problem& p) {
  return scales(p, role_lhs_mask) || p.has(role_rhs_mask);
}

// Measured on an H100. Small blocks are bound by the second-level cache, so their tiles are wide.
Tiling hopper_tiling(const Problem& p, int narrow) {
  bool skips = p.has(role_lhs_mask) || p.has(role_out_mask);
  if (p.element() == Element::f32)
    return narrow == 128 ? Tiling{128, 256, 1, 226} : Tiling{64, 128, 2, 74};
  if (scales_steps(p))
    return narrow == 128 ? Tiling{128, 128, 2, 110} : Tiling{narrow, 256, 4, 110};
  if (narrow == 128) return skips ? Tiling{128, 128, 1, 110} : Tiling{128, 256, 1, 200, 1};
  if (narrow < 64) return {narrow, 256, 2, 110};
  return p.has(role_out_mask) ? Tiling{64, 128, 1, 74} : Tiling{64, 512, 2, 226};
}

int64_t tile_count(const Problem& p, const Tiling& t) {
  return p.batch_count() * ceil_div(p.m, t.narrow) * ceil_div(p.n, t.wide);
}

// Small blocks are bound by loading the wide tile, so block rows share it, with zeros for the
// blocks that one of them skips. That takes no more steps than they would apart, but longer ones.
int most_rows(const Problem& p, bool background, bool b_along_k, const GpuLimits& limits) {
  if (p.blocks.m == 0) return 128;
  bool pays =
      !p.has(role_lhs_mask) || (p.element() != Element::f32 && (p.blocks.m == 16 || !b_along_k));
  bool fills = p.n > 64 && tile_count(p, {64, 256}) >= limits.cores;
  return std::max(p.blocks.m, background && !scales_steps(p) && pays && fills ? 64 : 0);
}

Tiling choose_tiling(const Problem& p, int rows, bool background, const GpuLimits& limits) {
  int narrow = std::clamp<int>(power_above(p.m), 16, std::min(rows, background ? 128 : 64));
  Tiling t = {narrow, 256 / info(p.element()).bytes, 1, 24};
  if (limits.threadgroup_bytes > 64 << 10)
    t = p.has(role_out_mask) ? Tiling{narrow, 128, 2, 74} : Tiling{narrow, 256, 4, 110};
  if (background) t = hopper_tiling(p, narrow);
  // Smaller tiles where large ones would be mostly empty, or too few to fill the cores.
  auto too_few = [&] { return tile_count(p, t) < limits.cores * (t.wide > 256 ? 8 : 3) / 4; };
  while (t.wide > 64 && (t.wide >= 2 * p.n || too_few())) {
    (t.wide > t.narrow || t.wide >= 2 * p.n ? t.wide : t.narrow) /= 2;
    t = {t.narrow, t.wide, t.wide == 256 ? 2 : 1,
         std::min(t.kilobytes, t.wide == 256 || t.narrow == 128 ? 110 : 74)};
  }
  if (too_few() && p.k < 4096) t.narrow = std::min(t.narrow, 32);
  return t;
}

// Loading element by element takes several times as long, for each tile that uses the operand.
// A copy reads its skipped blocks too.
bool is_worth_copying(const Problem& p, Role role, const GpuLimits& limits) {
  double work = double(p.m) * p.n * p.k * p.batch_count() * p.terms();
  int least_uses = p.has(role == role_a ? role_lhs_mask : role_rhs_mask) ? 2048 : 512;
  return p.strides(role).row != 0 && p.strides(role).column != 0 &&
         (role == role_a ? p.n : p.m) >= least_uses && work >= double(limits.cores) * (1 << 22);
}

}  // namespace

Plan plan(Problem p, const GpuLimits& limits) {
  if (should_transpose(p)) p = p.transposed();
  int bytes = info(p.element()).bytes, depth = 128 / bytes;
  bool a_along_k = runs_along_k(p.strides(role_a).column, p.strides(role_a).row);
  bool b_along_k = runs_along_k(p.strides(role_b).row, p.strides(role_b).column);
  // Hopper takes a narrow tile of TF32 only along k, and gains nothing on a small one.
  bool suits_tf32 = limits.tf32 && a_along_k && !scales_steps(p) && p.m > 32;
  bool background = limits.background_products && (bytes == 2 || suits_tf32);
  int rows = most_rows(p, background, b_along_k, limits);
  background &= bytes == 2 || rows >= 64;
  bool by_columns = p.strides(role_out).column != 1;
  Tiling t = choose_tiling(p, rows, background, limits);
  Plan plan;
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
  bool b_packed = made_packed(role_b, !b_along_k, b_along_k ? p.k : p.n);
  split_k(plan, p, std::min(limits.cores / tile_count(p, t), p.k / 2048));
  int stage = stage_bytes(t, a_along_k, bytes), out_size = info(p.operands[role_out].element).bytes;
  int stages =
      std::clamp(std::min(limits.threadgroup_bytes - 1024, t.kilobytes << 10) / stage, 1, 8);

  int out_bytes =
      by_columns ? t.wide * std::max(t.narrow * out_size, 128) : t.narrow * t.wide * out_size;
  int tile_bytes = std::max(stages * stage, out_bytes);
  Launch launch = start_launch("gemm", p);
  launch.config.number("narrow", t.narrow)
      .number("stack", p.blocks.m ? ceil_div(t.narrow, p.blocks.m) : 1)
      .number("wide", t.wide)
      .number("strips", t.strips)
      .number("stages", stages)
      .number("lag", t.lag)
      .number("piece", std::min(p.blocks.n ? p.blocks.n : t.wide, t.wide))
      .number("unit", std::min(p.blocks.k ? p.blocks.k : depth, depth))
      .number("band",
              std::clamp<int64_t>(
                  power_below(band_bytes / bytes / t.wide / std::max<int64_t>(p.k, 1)), 2, 16))
      .number("tile_bytes", tile_bytes)
      .flag("background", background)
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
  launch.registers = std::max(65536 / launch.threads / resident,
                              t.strips * t.narrow / 2 * (scales_steps(p) ? 2 : 1) + 64 +
                                  (background && bytes == 4 ? 16 * t.strips : 0));
  add_tiles(plan, launch, p, t.narrow, t.wide, t.narrow * t.wide, limits);
  return plan;
}

}  // namespace mk::gemm
