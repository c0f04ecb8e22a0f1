// What the CPU's SIMD variants are told about an overlap-add. Plain data only; see
// csrc/runtime/simd/vector.h.
#pragma once

#include "csrc/fft/planning/padded_range.h"
#include "csrc/runtime/cpu/isa.h"
#include "csrc/runtime/element.h"

namespace mk::fft {

struct CpuOverlap {
  Overlap shape;
  Padding padding;
  bool normalizes;
  int parts;
  const float* window;  // a value for each position, times `unit`
  float unit, least_envelope;
  void* out;
  Element out_element;
};

// `sums` has room for three floats for each position in the piece's padded range.
using OverlapKernel = void (*)(const CpuOverlap&, const Piece&, const float* frames, float* sums);

}  // namespace mk::fft

namespace mk {
MK_DECLARE_VARIANTS(fft::OverlapKernel, overlap_kernel)
}
