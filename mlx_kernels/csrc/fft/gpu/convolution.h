// The launches of a convolution.
#pragma once

#include "csrc/fft/planning/convolution.h"
#include "csrc/runtime/gpu/plan.h"

namespace mk::fft {

Plan plan_convolution(const Convolution& convolution, const Views& inputs, const GpuLimits& limits);

}  // namespace mk::fft
