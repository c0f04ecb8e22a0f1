#include "csrc/attention/tiling.h"

#include "csrc/attention/tuning.h"
#include "csrc/runtime/arithmetic.h"

namespace mk::attention {

namespace {

// Registers hold the sums of only so many values for each row, so wide heads go in parts.
void choose_parts(Tiling& t, const Problem& p, Pass pass, const GpuLimits& limits) {
  int most =
      limits.is_tuned ? gpu_tuning.most_summed_values : gpu_tuning.most_untuned_summed_values;
  int summed[] = {pass == Pass::forward ? 0 : p.key_size,
                  pass == Pass::of_queries ? 0 : p.value_size};
  auto part = [&](int side) -> int {
    int64_t size = ceil_div(summed[side], t.parts);
    return t.wgmma ? std::max<int64_t>(power_above(size), 64)
                   : round_up(std::max<int64_t>(size, 1), p.settings.is_packed() ? 32 : 16);
  };
  for (t.parts = 1; !!summed[0] * part(0) + !!summed[1] * part(1) > most;) t.parts++;
  t.key_part = part(0), t.value_part = part(1);
  t.key_width = std::max(p.key_size, summed[0] ? t.parts * t.key_part : 0);
  t.value_width = std::max(p.value_size, summed[1] ? t.parts * t.value_part : 0);
  t.key_width = round_up(t.key_width, 16), t.value_width = round_up(t.value_width, 16);
  t.registers = (!!summed[0] * t.key_part + !!summed[1] * t.value_part) / 2;
}

void count_bytes(Tiling& t, const Problem& p, Pass pass) {
  auto line = [&](int width) -> int { return round_up(width * info(p.element()).bytes, 128); };
  int keys = line(t.key_width), values = line(t.value_width);
  int columns = t.stages * (keys + values);
  if (p.settings.is_packed()) {
    // A staged run has a word for its scale, and one for its bias.
    auto staged = [](quantized::Format f, int size) {
      return size * f.bits / 8 + 8 * size / quantized::run_length(f.bits, f.group);
    };
    columns = keys + values +
              (t.stages > 1) * t.stages *
                  (staged(p.settings.key_format, p.key_size) +
                   staged(p.settings.value_format, p.value_size));
  }
  t.tile_bytes = t.piece
                     ? std::max((t.rows + t.step) * line(t.piece),
                                t.step * line(std::max(t.key_part, t.value_part)))
                     : t.rows * (keys + (pass == Pass::forward ? 0 : values)) + t.step * columns;
  t.bytes = t.tile_bytes + (pass == Pass::of_keys ? t.stages * 2 * t.step * sizeof(float) : 0);
}

// Gives up stages, and then length, until the tiles fit. At last they go in pieces.
void fit(Tiling& t, const Problem& p, Pass pass, const GpuLimits& limits) {
  Tiling wanted = t;
  for (count_bytes(t, p, pass); t.bytes > limits.threadgroup_bytes; count_bytes(t, p, pass)) {
    if (t.stages > 2 || (t.stages > 1 && t.step == 16)) {
      t.stages--, t.lag = 0;
    } else if (t.step > 16) {
      t.step /= 2;
    } else if (t.rows > (t.wgmma ? 64 : 32)) {
      t.rows /= 2;
    } else {
      // Every simdgroup takes part in each load, so none can skip a step alone.
      t.rows = t.team_rows = std::min(wanted.rows, p.cell());
      t.step = wanted.step;
      t.piece = gpu_tuning.piece_bytes / info(p.element()).bytes;
    }
  }
}

// Each of four lanes must get whole words of a key, and each of eight of a value.
bool decodes_in_registers(const Problem& p, const GpuLimits& limits) {
  auto suits = [](int size, quantized::Format format, int lanes) {
    return std::has_single_bit(unsigned(size)) && size <= 256 &&
           size / lanes * format.bits % 32 == 0;
  };
  return p.settings.is_packed() && limits.has_pair_units && info(p.element()).bytes == 2 &&
         p.keys > 0 && p.rows_together() <= 8 && suits(p.key_size, p.settings.key_format, 4) &&
         suits(p.value_size, p.settings.value_format, 8);
}

Tiling register_tiling(const Problem& p, const GpuLimits& limits) {
  const auto& tuning = register_tuning;
  int bytes =
      (p.key_size * p.settings.key_format.bits + p.value_size * p.settings.value_format.bits) / 8;
  int step = std::clamp<int>(power_below(tuning.step_bytes / bytes), 16, 32);
  Tiling t{8, std::min(step, p.cell()), 1, 0, 8, p.packed_heads()};
  t.parts = 1, t.in_registers = true;
  t.key_part = t.key_width = p.key_size, t.value_part = t.value_width = p.value_size;
  t.registers = std::max(p.key_size, p.value_size) > 64 || bytes > 64 ? tuning.registers
                                                                      : tuning.small_head_registers;
  t.simdgroups_per_core = limits.registers / simd_lanes / t.registers;
  return t;
}

}  // namespace

Tiling choose_tiling(const Problem& p, Pass pass, const GpuLimits& limits) {
  if (decodes_in_registers(p, limits)) return register_tiling(p, limits);
  Tiling t{};
  t.packed_heads = pass == Pass::forward ? p.packed_heads() : 1;
  int64_t rows = pass == Pass::forward   ? p.rows_together()
                 : pass == Pass::of_keys ? p.keys
                                         : p.queries;
  int size = std::max(p.key_size, p.value_size);
  t.wgmma = limits.has_wgmma && info(p.element()).bytes == 2 && p.cell() == usual_cell &&
            size <= 256 && rows > 32;
  bool is_packed = p.settings.is_packed();
  Shape shape = rows > 16   ? gpu_tuning.usual
                : is_packed ? gpu_tuning.few_packed_rows
                            : gpu_tuning.few_rows;
  t.simdgroups_per_core =
      is_packed ? gpu_tuning.packed_simdgroups_per_core : gpu_tuning.simdgroups_per_core;
  if (t.wgmma) {
    bool by_cell = p.has(role_mask) || p.has(role_key_segments) ||
                   (p.has_cells() && p.settings.block == usual_cell);
    auto shapes = std::ranges::find_if(wgmma_shapes, [&](auto row) { return size <= row.size; });
    shape = pass == Pass::forward      ? (by_cell ? shapes->by_cell : shapes->forward)
            : pass == Pass::of_queries ? shapes->of_queries
                                       : shapes->of_keys;
    if (is_packed) shape = gpu_tuning.packed_wgmma;
  }
  t.team_rows = t.wgmma ? 64 : 16;
  t.rows = std::clamp<int64_t>(power_above(rows), t.team_rows, shape.rows);
  t.step = std::min(shape.step, p.cell()), t.lag = shape.lag;
  // Apple's GPUs have no asynchronous copies.
  t.stages = limits.has_pair_units ? shape.stages : 1;
  choose_parts(t, p, pass, limits);
  fit(t, p, pass, limits);
  t.registers += t.step / 2 * (pass == Pass::forward ? 1 : 2) + gpu_tuning.spare_registers;
  int resident = std::max(1, (limits.threadgroup_bytes + 1024) / (t.bytes + 1024));
  t.registers = std::clamp(limits.registers / t.threads() / resident, t.registers,
                           std::max(t.registers, 255));
  return t;
}

}  // namespace mk::attention
