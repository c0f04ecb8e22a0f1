// Where a piece of a signal lies once it is padded. Plain data only, for the SIMD variants too.
#pragma once

#include "metal/fft/params.h"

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

}  // namespace mk::fft
