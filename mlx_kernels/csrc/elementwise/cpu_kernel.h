// What the CPU's SIMD variants are told about an elementwise op. Plain data only; see
// csrc/runtime/simd/vector.h.
#pragma once

#include "csrc/runtime/cpu/isa.h"
#include "csrc/runtime/element.h"
#include "metal/elementwise/params.h"

namespace mk::elementwise {

struct CpuJob {
  Operator op;
  Parameters parameters;
  const void* const* inputs;
  void* out;
  const Dim* dims;
  int rank;
  Element out_element, elements[most_inputs];
};

// Writes the outputs from `begin` to `end`, which never part a complex value.
using CpuKernel = void (*)(const CpuJob& job, int64_t begin, int64_t end);

}  // namespace mk::elementwise

namespace mk {
MK_DECLARE_VARIANTS(elementwise::CpuKernel, elementwise_kernel)
}
