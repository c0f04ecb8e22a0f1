#pragma once

#include "csrc/hadamard/problem.h"
#include "csrc/runtime/gpu/plan.h"

namespace mk::hadamard {

Plan plan(const Settings& settings, const Views& inputs, const GpuLimits& limits);

}  // namespace mk::hadamard
