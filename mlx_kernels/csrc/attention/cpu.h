#pragma once

#include "csrc/attention/problem.h"

namespace mk::attention {

void run_on_cpu(Problem problem, const void* const* inputs, void* const* outputs);

}  // namespace mk::attention
