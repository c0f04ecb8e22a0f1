#pragma once

#include "csrc/broadcast/problem.h"
#include "csrc/runtime/gpu/plan.h"

namespace mk::sum_to {

// Adds the launches that sum a, or a * b, into the plan's output.
void add_sum(Plan& plan, Problem problem, Binding a, Binding b, const GpuLimits& limits);

}  // namespace mk::sum_to
