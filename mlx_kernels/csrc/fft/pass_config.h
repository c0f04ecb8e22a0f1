// The compile-time arguments of metal/fft/pass.h.
#pragma once

#include "fft/gpu_schedule.h"
#include "fft/tables.h"
#include "runtime/plan.h"

namespace mk::fft {

// Adds the roots of the pass's stages to `table`.
Config configure(const Job& job, const Tree& tree, const Pass& pass, const Threadgroup& group,
                 CoreTable& table);

}  // namespace mk::fft
