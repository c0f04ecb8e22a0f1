#pragma once

#include "csrc/hadamard/problem.h"

namespace mk::hadamard {

void run_on_cpu(const Settings& settings, const Views& views, const void* const* inputs,
                void* const* outputs);

}  // namespace mk::hadamard
