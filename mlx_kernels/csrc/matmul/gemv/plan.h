#pragma once

#include "csrc/matmul/problem.h"
#include "csrc/runtime/gpu/plan.h"

namespace mk::gemv {

Plan plan(matmul::Problem problem, const GpuLimits& limits);

}  // namespace mk::gemv
