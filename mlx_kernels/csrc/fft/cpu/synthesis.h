// An inverse short-time transform on the CPU.
#pragma once

#include "csrc/fft/planning/synthesis.h"

namespace mk::fft {

void run_synthesis(const Synthesis& synthesis, const void* const* inputs, void* signal);

}  // namespace mk::fft
