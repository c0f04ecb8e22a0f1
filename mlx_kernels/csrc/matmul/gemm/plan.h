#pragma once

#include "csrc/matmul/problem.h"
#include "csrc/runtime/gpu/plan.h"

namespace mk::gemm {

void add_product(Plan& plan, matmul::Problem problem, const GpuLimits& limits);

}  // namespace mk::gemm
