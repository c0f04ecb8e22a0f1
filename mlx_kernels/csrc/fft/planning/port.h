// What a pass reads or writes. Plain data only, for the CPU's SIMD variants too.
#pragma once

#include "csrc/runtime/element.h"
#include "metal/fft/params.h"

namespace mk::fft {

// An array, along the transformed axis.
struct End {
  Element element;
  Samples samples;
  int misalignment = 0;
  Layout layout = plain;
  Padding padding = pad_zeros;
  bool conjugates = false;
  bool cosine = false;  // see metal/fft/cosine.h
  bool dense = false;   // it holds only the transforms of one run, one after another

  // The samples that a cosine transform of n points takes or gives.
  MK_INLINE int cosine_length(int n) const { return layout == folded_real ? 2 * n : n; }
};

// Element i of line (inner, outer) has the position inner * inner_step + outer * outer_step +
// i * step. Only positions below `limit` are read or written.
struct Port {
  End end;
  bool is_scratch;
  int step, inner_step, outer_step, limit;
  bool limited = false;   // whether any is not
  bool weighted = false;  // by a chirp, or by the twist of a real convolution
  int period = 0;         // if positions past the middle are mirrored: the first factor
};

}  // namespace mk::fft
