#pragma once

#include "csrc/runtime/gpu/plan.h"
#include "csrc/select/problem.h"

namespace mk::selection {

Plan plan(const Problem& problem, const GpuLimits& limits);

}  // namespace mk::selection
