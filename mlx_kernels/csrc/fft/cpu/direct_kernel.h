// What the CPU's SIMD variants are told about a direct convolution. Plain data only; see
// csrc/runtime/simd/vector.h.
#pragma once

#include <cstddef>

#include "csrc/runtime/cpu/isa.h"
#include "csrc/runtime/element.h"
#include "metal/fft/direct_params.h"

namespace mk::fft {

// A tile is a span of one row's outputs or, `across`, of several neighbouring rows'.
constexpr int direct_tile_rows = 64, direct_span_across = 128, direct_span_along = 2048;
// There is a buffer for each part of the samples, the taps and the outputs, and one for negated
// taps.
constexpr int direct_buffer_values = direct_tile_rows * (direct_span_across + most_direct_taps);
constexpr size_t direct_scratch_bytes = 6 * direct_buffer_values * sizeof(float);

struct CpuDirect {
  struct Array {
    const void* data;
    Element element;
    bool conjugates;
  };

  DirectHeader header;
  Array signal, filter;
  float* out;
  const Dim* rows;
  int rank;
  bool across;
};

using DirectKernel = void (*)(const CpuDirect&, int64_t first_tile, int64_t end_tile,
                              float* scratch);

}  // namespace mk::fft

namespace mk {
MK_DECLARE_VARIANTS(fft::DirectKernel, direct_kernel)
}
