// What the GEMM's and the GEMV's launches have in common.
#pragma once

#include "csrc/matmul/problem.h"
#include "csrc/runtime/gpu/plan.h"

namespace mk::matmul {

// Shares k among about this many threadgroups for each tile. The output is then float32 scratch.
void split_k(Plan& plan, Problem& problem, int64_t splits);

// A launch with the buffers and the configuration that metal/matmul/operands.h reads.
Launch start_launch(const std::string& family, const Problem& problem, const GpuLimits& limits);

// Adds the launch with one group for each tile of each product, and then the sum of any splits.
// `depth_work` is a group's work for each step along k.
void add_tiles(Plan& plan, const Launch& launch, const Problem& problem, int tile_rows,
               int tile_columns, int64_t depth_work, const GpuLimits& limits);

inline bool scales(const Problem& problem, Role mask) {
  return problem.has(mask) && problem.operands[mask].element != Element::boolean;
}

}  // namespace mk::matmul
