// What the CPU's SIMD variants are told about a rotary embedding. Plain data only; see
// csrc/runtime/simd/vector.h.
#pragma once

#include "csrc/runtime/cpu/isa.h"
#include "csrc/runtime/element.h"
#include "metal/elementwise/rotation.h"

namespace mk::rope {

struct CpuJob {
  const void* data[roles];
  Element elements[role_out];
  Header header;
  const Dim* dims;
  int rank, pairs;
  bool traditional, has_freqs;
};

constexpr int scratch_rows = 6;
constexpr int64_t scratch_pitch(int64_t size) {
  return (size + 63) & -16;
}

// A task is all heads at one position.
using CpuKernel = void (*)(const CpuJob& job, int64_t begin, int64_t end, float* scratch);

}  // namespace mk::rope

namespace mk {
MK_DECLARE_VARIANTS(rope::CpuKernel, rope_kernel)
}
