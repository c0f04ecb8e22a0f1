// What the CPU's SIMD variants are told about (a - b) * c. Plain data only; see runtime/simd.h.
#pragma once

#include "runtime/element.h"
#include "runtime/isa.h"
#include "scaled_gap/params.h"

namespace mk::scaled_gap {

struct CpuJob {
  const void* const* inputs;
  Element elements[3], out_element;
  void* out;
  const Dim* dims;
  int rank;
  float exponent;
};

// Writes the outputs from `begin` to `end`, which never part a complex value.
using CpuKernel = void (*)(const CpuJob& job, int64_t begin, int64_t end);

}  // namespace mk::scaled_gap

namespace mk {
MK_DECLARE_VARIANTS(scaled_gap::CpuKernel, scaled_gap_kernel)
}
