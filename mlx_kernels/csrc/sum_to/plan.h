#pragma once

#include "runtime/plan.h"
#include "sum_to/problem.h"

namespace mk::sum_to {

Plan plan(Problem problem, const GpuLimits& limits);

}  // namespace mk::sum_to
