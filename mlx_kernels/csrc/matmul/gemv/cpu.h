#pragma once

#include "csrc/matmul/problem.h"

namespace mk::gemv {

void run_on_cpu(matmul::Problem problem, const void* const* inputs, void* output);

}  // namespace mk::gemv
