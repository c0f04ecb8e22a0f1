#pragma once

#include "csrc/matmul/problem.h"

namespace mk::gemm {

void run_on_cpu(matmul::Problem problem, const void* const* inputs, void* output);

}  // namespace mk::gemm
