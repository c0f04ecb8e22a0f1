#include "csrc/hadamard/tiling.h"

#include "csrc/hadamard/tuning.h"
#include "csrc/runtime/arithmetic.h"
#include "metal/hadamard/mix.h"

namespace mk::hadamard {

namespace {

int vector_width(const Pass& pass) {
  int64_t extent = pass.columns.empty() ? pass.run() : pass.columns[0].extent;
  return extent % 4 == 0 ? 4 : extent % 2 == 0 ? 2 : 1;
}

bool is_half(Element element) {
  return info(element).bytes == 2;
}

// As many as can each have all the registers that a thread may need.
int most_threads(const GpuLimits& limits) {
  return std::min<int>(limits.max_threads, power_below(limits.registers / thread_registers.roomy));
}

std::optional<Tiling> in_registers(const Pass& pass, int columns, const GpuLimits& limits) {
  constexpr int usual_threads = gpu_tuning.usual_threads,
                usual_thread_values = gpu_tuning.usual_thread_values;
  Tiling t{};
  t.width =
      std::min<int>(vector_width(pass), power_below(gpu_tuning.most_thread_values / pass.order));
  // Two values from each of 28 lines would leave few groups on a core, and one fills the lanes.
  bool slim = is_half(pass.in) && pass.order == 28 && pass.run() * columns == simd_lanes;
  if (slim) t.width = 1;
  t.columns = std::min(columns, simd_lanes * t.width);
  int64_t vectors = pass.run() * t.columns / t.width;
  if (vectors > 1 << 16) return std::nullopt;

  // Shuffles are slower than registers, so they get the fewest lanes that still store whole lines.
  int least_lanes = std::max(t.columns / t.width, is_half(pass.out) ? 16 : 32 / t.width);
  int radix = usual_thread_values / t.width;
  int in_rounds = pass.order > 1 ? radix : vectors <= simd_lanes * radix ? radix : radix * radix;
  bool one_round = pass.order > 1 && vectors <= simd_lanes;
  t.lanes = one_round ? vectors
                      : std::min<int64_t>({std::max<int64_t>(least_lanes, vectors / in_rounds),
                                           simd_lanes, vectors});
  int rest = vectors / t.lanes;
  t.first_radix = pass.order > 1 ? pass.order : rest <= radix ? rest : 1 << (log2_of(rest) + 1) / 2;
  t.second_radix = pass.order * rest / t.first_radix;

  int row_values = pass.length * t.columns, row_items = t.lanes * t.second_radix;
  t.rows = std::max(power_below(usual_threads / row_items),
                    power_below(usual_threads * usual_thread_values / row_values));
  t.threads = std::clamp(row_items, usual_threads, most_threads(limits));
  int values = t.rows * row_values;
  for (int item : {t.first_radix * t.width, t.second_radix * t.width}) {
    if (ceil_div(values / item, t.threads) * item > gpu_tuning.most_thread_values)
      return std::nullopt;
  }

  t.part = t.width;
  if (t.second_radix > 1) {
    t.part =
        std::min<int>(t.width, std::bit_floor(limits.threadgroup_bytes / 4u / (values / t.width)));
    if (t.part == 0) return std::nullopt;
    t.bytes = values / t.width * t.part * 4;
  }
  bool is_roomy = !is_half(pass.in) || (one_round && pass.order == 28);
  t.registers = slim       ? thread_registers.slim
                : is_roomy ? thread_registers.roomy
                           : thread_registers.half_precision;
  t.prefetch = is_half(pass.in) &&
               (values >= gpu_tuning.least_prefetched_values || (pass.order == 28 && !slim));
  return t;
}

// The bfloat16 pieces into which CUDA splits a value: enough to be exact, or far past the result.
int split_terms(const Pass& pass) {
  if (pass.in == Element::bf16 && !pass.signs_before) return 1;
  return pass.out == Element::f32 ? 3 : 2;
}

// Items for each thread in each of the fewest equal batches, with `most` at a time.
int batch_size(int items, int threads, int most) {
  return ceil_div(items, threads * ceil_div(items, threads * std::max(1, most)));
}

std::optional<Tiling> with_matrix(const Pass& pass, int columns, const GpuLimits& limits) {
  Tiling t{};
  t.columns = columns;
  t.part = t.width = vector_width(pass);
  int most_line = power_below(limits.threadgroup_bytes / 4 / pass.order);
  int64_t row_line = pass.run() * columns;
  if (row_line > most_line) return std::nullopt;
  t.lanes = std::min<int>(row_line / t.width, simd_lanes);
  t.first_radix = 1;
  t.second_radix = row_line / t.width / t.lanes;
  if (t.second_radix * t.width > gpu_tuning.most_thread_values) return std::nullopt;

  int wanted = std::min(gpu_tuning.usual_tile_values, limits.threadgroup_bytes / 8) / pass.order;
  int line = std::clamp<int>(std::max<int64_t>(power_below(wanted), 32), row_line, most_line);
  t.rows = line / row_line;
  // Four more than a multiple of 32 puts the lines that a simdgroup reads in different banks.
  t.pitch = pass.order * (line + 4) * 4 <= limits.threadgroup_bytes ? line + 4 : line;
  t.bytes = pass.order * t.pitch * 4;

  t.terms = split_terms(pass);
  t.halves = pass.paired && pass.order >= gpu_tuning.least_halved_order ? 2 : 1;
  int tiles = ceil_div(pass.order / t.halves, 16);
  int most_simdgroups = most_threads(limits) / simd_lanes;
  t.row_groups = std::min<int>(ceil_div(tiles, t.halves > t.terms ? 2 : 4), most_simdgroups);
  t.row_tiles = ceil_div(tiles, t.row_groups);
  t.column_tiles = std::min<int>({4, line / 8, int(power_below(16 / t.row_tiles / t.halves))});
  int lone = t.halves == 2 ? gpu_tuning.lone_halved_kilobytes : gpu_tuning.lone_kilobytes;
  int simdgroups = std::min(t.bytes > lone << 10 ? 16 : 8, most_simdgroups);
  int chunks = std::min<int>(line / 8 / t.column_tiles, power_below(simdgroups / t.row_groups));
  t.threads = t.row_groups * chunks * simd_lanes;

  int vectors = pass.order * line / t.width;
  t.load_count = batch_size(
      vectors, t.threads,
      is_half(pass.in) && !pass.signs_before ? gpu_tuning.half_precision_loads : gpu_tuning.loads);
  t.store_count =
      batch_size(vectors / t.second_radix, t.threads, gpu_tuning.stores / t.second_radix);
  t.registers = t.row_tiles * t.halves > 3 ? thread_registers.roomy
                : t.terms == 1             ? thread_registers.half_precision
                                           : thread_registers.split_terms;
  t.prefetch = is_half(pass.in) || pass.order * line >= gpu_tuning.least_prefetched_values;
  return t;
}

}  // namespace

std::optional<Tiling> choose_tiling(const Pass& pass, const GpuLimits& limits) {
  int widest = std::min<int64_t>(power_above(pass.column_count()), simd_lanes * vector_width(pass));
  int narrowest = std::min(widest, gpu_tuning.fewest_columns);
  // Wide tiles read long runs of memory, and small ones share a core.
  while (widest > 32 && pass.length * widest > gpu_tuning.usual_tile_values) widest /= 2;
  for (int columns = widest; columns >= narrowest; columns /= 2) {
    // Short runs between the m lines are only coalesced by way of threadgroup memory.
    bool long_runs = pass.run() * columns >= (pass.order == 12 ? 16 : 32);
    bool direct = pass.order == 1 || (is_small_order(pass.order) && long_runs);
    auto tiling = direct ? in_registers(pass, columns, limits) : std::nullopt;
    if (!tiling && pass.order > 1) tiling = with_matrix(pass, columns, limits);
    if (!tiling) continue;
    tiling->prefetch &= pass.columns.empty() && pass.in_is_dense();
    return tiling;
  }
  return std::nullopt;
}

}  // namespace mk::hadamard
