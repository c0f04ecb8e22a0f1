#pragma once

#include "csrc/matmul/problem.h"
#include "csrc/runtime/gpu/plan.h"

namespace mk::gemv {

// Whether the matrix units multiply, which makes further vectors cheap.
bool takes_fragments(const matmul::Problem& problem, const GpuLimits& limits);

void add_product(Plan& plan, matmul::Problem problem, const GpuLimits& limits);

}  // namespace mk::gemv
