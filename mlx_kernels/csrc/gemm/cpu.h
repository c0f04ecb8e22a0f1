#pragma once

#include "masked/problem.h"

namespace mk::gemm {

void run_on_cpu(masked::Problem problem, const void* const* inputs, void* output);

}  // namespace mk::gemm
