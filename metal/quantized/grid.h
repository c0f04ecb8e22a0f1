// How mx.quantize's affine mode chooses a group's scale and bias, for the GPU and the CPU. With the
// same choice, it does not matter which of the two ops has packed a weight.
#pragma once

#include "metal/portable/language.h"

namespace mk {
namespace quantized {

// The values code * scale + bias, for codes from 0 to `top`.
template <typename V, typename Math>
struct Grid {
  V scale, bias;

  // The grid starts at the extreme that is further from 0, and is stretched to pass through 0. One
  // bit has just the two extremes.
  static MK_INLINE Grid over(V least, V most, int top) {
    const V zero = Math::template number<V>(0);
    V step = Math::larger((most - least) / float(top), zero + 1e-7f);
    if (top == 1) return {step, least};
    V edge = Math::magnitude(least) > Math::magnitude(most) ? least : most;
    step = Math::magnitude(least) > Math::magnitude(most) ? step : zero - step;
    V steps = Math::nearest(edge / step);
    return {steps == 0.0f ? step : edge / steps, steps == 0.0f ? zero : edge};
  }

  // The nearest code to (value - bias) / scale. That of NaN is 0.
  static MK_INLINE auto code(V quotient, int top) {
    const V zero = Math::template number<V>(0);
    quotient = quotient > zero ? quotient : zero;
    quotient = quotient < float(top) ? quotient : zero + float(top);
    // This sum is rounded to an integer, which stands in its low bits.
    return Math::bits(quotient + 8388608.0f) - 0x4b000000u;
  }
};

// Rows are quantized in runs of this many values, which fill whole words at every width.
MK_CONST int encoded_run = 32;

// It counts runs. The results are row-major.
struct RunDim {
  int64_t extent, stride, sign_stride;
};

struct QuantizeHeader {
  int64_t runs, first_group;
  int64_t stride, sign_stride;  // within a run
  float factor, unused;         // of the rotation
};

// Innermost first.
template <int Rank>
struct QuantizeParams {
  QuantizeHeader header;
  RunDim dims[Rank];
};

}  // namespace quantized
}  // namespace mk
