// Quantizing with its layouts, for the GPU and the CPU alike.
#pragma once

#include "csrc/quantized/format.h"
#include "csrc/runtime/gpu/plan.h"
#include "csrc/runtime/view.h"

namespace mk::quantized {

// The inputs are w, and perhaps signs, which broadcast to its shape.
struct Encoding {
  Format format;
  int rotation;  // the order of the Hadamard matrix, a power of two
};

Plan plan_encoding(const Encoding& encoding, const Views& inputs, const GpuLimits& limits);
void encode_on_cpu(const Encoding& encoding, const Views& views, const void* const* inputs,
                   void* const* outputs);

}  // namespace mk::quantized
