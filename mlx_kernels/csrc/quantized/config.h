#pragma once

#include "csrc/quantized/format.h"
#include "csrc/runtime/arithmetic.h"
#include "csrc/runtime/gpu/plan.h"

namespace mk::quantized {

// The struct that metal/quantized/run.h is a template over. `aligned_words` is the most
// neighbouring words that one access can load.
inline Config configure(Format format, Element scale, Element bias, bool has_bias,
                        int aligned_words, const GpuLimits& limits) {
  Config config;
  config.type("Scale", scale).type("Bias", bias);
  // Dense kernels still name these.
  if (!format) format = {unquantized, 8, 16};
  int words = run_length(format.bits, format.group) * format.bits / 32;
  return config.number("coding", format.coding)
      .number("bits", format.bits)
      .number("group", format.group)
      .number("words_per_load", power_dividing(words | aligned_words))
      .flag("has_bias", has_bias)
      .flag("in_pairs", limits.has_pair_units);
}

}  // namespace mk::quantized
