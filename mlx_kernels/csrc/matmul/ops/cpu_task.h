#pragma once

#include "csrc/matmul/problem.h"

namespace mk::matmul {

void run_product(const Problem& problem, const void* const* inputs, void* output);

}  // namespace mk::matmul
