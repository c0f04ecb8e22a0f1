// A rotary embedding with its layouts, for the GPU and the CPU alike.
#pragma once

#include "csrc/runtime/gpu/plan.h"
#include "csrc/runtime/view.h"
#include "metal/elementwise/rotation.h"

namespace mk::rope {

// The inputs are x, the offset, and either the frequencies or the two parts of each pair's Rate.
struct Settings {
  int pairs;
  bool traditional, has_freqs;
  double rate;  // turns for each position, at a frequency of 1
  int direction = 1;
  int leading = 0;  // the axes that vmap has put in front of every input
};

// The result has x's order in memory, if the features are innermost there.
mx::Strides result_strides(const View& x);

Plan plan(const Settings& settings, const Views& inputs, const GpuLimits& limits);
void run_on_cpu(const Settings& settings, const Views& views, const void* const* inputs,
                void* const* outputs);

}  // namespace mk::rope
