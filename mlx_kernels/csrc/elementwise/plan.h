#pragma once

#include "csrc/elementwise/problem.h"
#include "csrc/runtime/gpu/plan.h"

namespace mk::elementwise {

Plan plan(const Settings& settings, const Views& inputs, const GpuLimits& limits);

}  // namespace mk::elementwise
