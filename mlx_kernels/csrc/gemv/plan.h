#pragma once

#include "masked/problem.h"
#include "runtime/plan.h"

namespace mk::gemv {

Plan plan(masked::Problem problem, const GpuLimits& limits);

}  // namespace mk::gemv
