#pragma once

#include "csrc/matmul/problem.h"
#include "csrc/runtime/gpu/plan.h"

namespace mk::matmul {

Plan plan_product(Problem problem, const GpuLimits& limits);

}  // namespace mk::matmul
