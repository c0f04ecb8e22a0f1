#pragma once

#include "csrc/matmul/problem.h"
#include "csrc/runtime/gpu/plan.h"

namespace mk::gemm {

// Adds a copy of an operand whose rows, or else columns, can be loaded in whole chunks, and makes
// the problem read that.
void realign(Plan& plan, matmul::Problem& problem, matmul::Role role, bool along_rows,
             const GpuLimits& limits);

}  // namespace mk::gemm
