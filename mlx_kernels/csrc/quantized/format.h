// One of mx.quantize's formats. Plain data, for the SIMD variants too.
#pragma once

#include "metal/quantized/format.h"

namespace mk::quantized {

struct Format {
  Coding coding = unquantized;
  int bits = 0, group = 0;

  explicit operator bool() const { return coding != unquantized; }
};

}  // namespace mk::quantized
