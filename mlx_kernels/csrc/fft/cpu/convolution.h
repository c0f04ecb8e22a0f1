// A convolution on the CPU.
#pragma once

#include "csrc/fft/planning/convolution.h"

namespace mk::fft {

void run_convolution(const Convolution& convolution, const Views& views, const void* const* inputs,
                     void* result);

}  // namespace mk::fft
