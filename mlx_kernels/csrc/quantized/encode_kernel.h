// What the CPU's SIMD variants are told about quantizing. Plain data; see
// csrc/runtime/simd/vector.h.
#pragma once

#include "csrc/quantized/format.h"
#include "csrc/runtime/cpu/isa.h"
#include "csrc/runtime/element.h"
#include "metal/quantized/grid.h"

namespace mk::quantized {

// The largest rotation, which is what a simdgroup holds. On the CPU, it is the size of a task.
constexpr int largest_rotation = 1024;

struct EncodeJob {
  const void *w, *signs;  // or null
  void* const* outputs;
  Element element, sign_element;
  Format format;
  int rotation;
  QuantizeHeader header;
  const RunDim* dims;
  int rank;
};

using EncodeKernel = void (*)(const EncodeJob& job, int64_t begin, int64_t end);

}  // namespace mk::quantized

namespace mk {
MK_DECLARE_VARIANTS(quantized::EncodeKernel, encode_kernel)
}
