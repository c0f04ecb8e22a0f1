#pragma once

#include "csrc/matmul/cpu_product.h"
#include "csrc/matmul/problem.h"

namespace mk::gemv {

void run_on_cpu(matmul::Problem problem, const matmul::CpuArrays& arrays);

}  // namespace mk::gemv
