// The launches of a convolution with a short filter.
#pragma once

#include "csrc/fft/planning/direct.h"
#include "csrc/runtime/gpu/plan.h"

namespace mk::fft {

Plan plan_direct(const DirectConvolution& convolution, const GpuLimits& limits);

}  // namespace mk::fft
