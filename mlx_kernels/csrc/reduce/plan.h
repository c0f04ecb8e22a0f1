#pragma once

#include "csrc/reduce/problem.h"
#include "csrc/runtime/gpu/plan.h"

namespace mk::reduce {

Plan plan(const Settings& settings, const Problem& problem, const GpuLimits& limits);

}  // namespace mk::reduce
