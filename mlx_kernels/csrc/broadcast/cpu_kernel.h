// What the CPU's SIMD variants are told about a sum. Plain data only; see
// csrc/runtime/simd/vector.h.
#pragma once

#include "csrc/runtime/cpu/isa.h"
#include "csrc/runtime/element.h"
#include "metal/broadcast/params.h"

namespace mk::sum_to {

// Values are read in runs of at most this many.
constexpr int run_length = 512;

struct CpuSum {
  const void *a, *b;
  void* out;
  Element a_element, b_element, out_element;
  const Dim *kept, *summed;
  int kept_rank, summed_rank;
  int64_t terms;
  uint32_t rows, columns;
  bool product, across_outputs;
};

// Writes `count` outputs from `first` on, which lie in one line of the innermost kept dimension.
using CpuKernel = void (*)(const CpuSum& sum, int64_t first, int count);

}  // namespace mk::sum_to

namespace mk {
MK_DECLARE_VARIANTS(sum_to::CpuKernel, sum_to_kernel)
}
