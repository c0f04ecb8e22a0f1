#pragma once

#include "masked/problem.h"
#include "runtime/plan.h"

namespace mk::gemm {

// Adds a copy of an operand whose rows, or else columns, can be loaded in whole chunks, and makes
// the problem read that.
void realign(Plan& plan, masked::Problem& problem, masked::Role role, bool along_rows,
             const GpuLimits& limits);

}  // namespace mk::gemm
