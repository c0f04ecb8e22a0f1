// What the host tells the kernel for (a - b) * c.
#pragma once

#include "portable/language.h"

namespace mk {
namespace scaled_gap {

struct Dim {
  int64_t extent;
  int64_t strides[3];
};

struct Header {
  int64_t size;
  int64_t first_group;
  float exponent;
  uint32_t unused;
};

// Innermost first. The output is dense in this order.
template <int Rank>
struct Params {
  Header header;
  Dim dims[Rank];
};

}  // namespace scaled_gap
}  // namespace mk
