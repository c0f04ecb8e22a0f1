// The launches of an inverse short-time transform.
#pragma once

#include "csrc/fft/planning/synthesis.h"
#include "csrc/runtime/gpu/plan.h"

namespace mk::fft {

Plan plan_synthesis(const Synthesis& synthesis, const GpuLimits& limits);

}  // namespace mk::fft
