#pragma once

#include "csrc/attention/problem.h"
#include "csrc/runtime/gpu/plan.h"

namespace mk::attention {

Plan plan(Problem problem, const GpuLimits& limits);

}  // namespace mk::attention
