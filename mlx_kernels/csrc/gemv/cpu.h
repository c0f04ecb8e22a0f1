#pragma once

#include "masked/problem.h"

namespace mk::gemv {

void run_on_cpu(masked::Problem problem, const void* const* inputs, void* output);

}  // namespace mk::gemv
