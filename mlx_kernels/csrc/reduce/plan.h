#pragma once

#include "reduce/problem.h"
#include "runtime/plan.h"

namespace mk::reduce {

Plan plan(const Settings& settings, const Problem& problem, const GpuLimits& limits);

}  // namespace mk::reduce
