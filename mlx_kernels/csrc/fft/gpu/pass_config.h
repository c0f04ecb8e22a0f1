// The compile-time arguments of metal/fft/pass.h.
#pragma once

#include "csrc/fft/cpu/tables.h"
#include "csrc/fft/gpu/schedule.h"
#include "csrc/runtime/gpu/plan.h"

namespace mk::fft {

// Adds the roots of the pass's stages to `table`.
Config configure(const Job& job, const Tree& tree, const Pass& pass, const Threadgroup& group,
                 LineFftTable& table);

}  // namespace mk::fft
