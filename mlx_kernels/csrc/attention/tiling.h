// How a threadgroup holds its part of attention. metal/attention/ reads these as its configuration.
#pragma once

#include "csrc/attention/problem.h"
#include "csrc/runtime/gpu/limits.h"

namespace mk::attention {

enum class Pass { forward, of_queries, of_keys };

struct Tiling {
  int rows, step, stages, lag;
  int team_rows, packed_heads, piece;
  int parts, key_part, value_part, key_width, value_width;
  int tile_bytes, bytes, registers;
  int simdgroups_per_core;  // up to which the keys are split
  bool wgmma, in_registers;

  int threads() const { return std::max(2 * rows, simd_lanes); }
};

Tiling choose_tiling(const Problem& problem, Pass pass, const GpuLimits& limits);

}  // namespace mk::attention
