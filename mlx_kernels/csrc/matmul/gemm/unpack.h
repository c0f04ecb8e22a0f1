#pragma once

#include "csrc/matmul/problem.h"
#include "csrc/runtime/gpu/plan.h"

namespace mk::gemm {

// Adds a launch that decodes the one quantized matrix b into scratch, and makes that the operand.
void unpack(Plan& plan, matmul::Problem& problem, const GpuLimits& limits);

}  // namespace mk::gemm
