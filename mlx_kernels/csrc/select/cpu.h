#pragma once

#include "csrc/select/problem.h"

namespace mk::selection {

void run_on_cpu(const Problem& problem, const void* const* inputs, void* const* outputs);

}  // namespace mk::selection
