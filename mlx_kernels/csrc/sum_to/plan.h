#pragma once

#include "runtime/plan.h"
#include "sum_to/problem.h"

namespace mk::sum_to {

// Adds the launches that sum a, or a * b, into the plan's output.
void add_sum(Plan& plan, Problem problem, Binding a, Binding b, const GpuLimits& limits);

}  // namespace mk::sum_to
