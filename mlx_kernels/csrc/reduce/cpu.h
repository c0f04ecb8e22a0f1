#pragma once

#include "csrc/reduce/problem.h"

namespace mk::reduce {

void run_on_cpu(const Settings& settings, const Views& views, const void* const* inputs,
                void* const* outputs);

}  // namespace mk::reduce
