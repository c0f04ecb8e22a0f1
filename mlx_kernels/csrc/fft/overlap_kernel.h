// What the CPU's SIMD variants are told about an overlap-add. Plain data only; see runtime/simd.h.
#pragma once

#include "fft/params.h"
#include "runtime/element.h"
#include "runtime/isa.h"

namespace mk::fft {

struct Range {
  int64_t begin, end;
};

// The positions in the padded signal that samples [begin, end) are taken to, and all between them.
MK_INLINE Range padded_range(const Overlap& shape, Padding padding, int64_t begin, int64_t end) {
  bool copies = padding != pad_zeros;
  return {copies && begin <= shape.pad ? 0 : begin + shape.pad,
          copies && end >= shape.length - 1 - shape.pad ? shape.length + 2 * shape.pad
                                                        : end + shape.pad};
}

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
