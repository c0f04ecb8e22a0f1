#pragma once

#include "csrc/broadcast/problem.h"

namespace mk::sum_to {

void run_on_cpu(const Problem& problem, const void* a, const void* b, void* output);

}  // namespace mk::sum_to
