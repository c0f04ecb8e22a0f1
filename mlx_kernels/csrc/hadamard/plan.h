#pragma once

#include "hadamard/problem.h"
#include "runtime/plan.h"

namespace mk::hadamard {

Plan plan(const Settings& settings, const Views& inputs, const GpuLimits& limits);

}  // namespace mk::hadamard
