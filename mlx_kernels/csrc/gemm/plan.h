#pragma once

#include "masked/problem.h"
#include "runtime/plan.h"

namespace mk::gemm {

Plan plan(masked::Problem problem, const GpuLimits& limits);

}  // namespace mk::gemm
