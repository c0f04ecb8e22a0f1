// A convolution with a short filter on the CPU.
#pragma once

#include "csrc/fft/planning/direct.h"

namespace mk::fft {

void run_direct(const DirectConvolution& convolution, const void* const* inputs, void* result);

}  // namespace mk::fft
