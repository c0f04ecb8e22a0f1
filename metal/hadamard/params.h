// What the host tells a Hadamard kernel at run time.
#pragma once

#include "metal/portable/language.h"

namespace mk {
namespace hadamard {

// Strides count elements. The output is dense, so it needs none.
struct Dim {
  int64_t extent;
  int64_t in_stride;
  int64_t sign_stride;
};

// A pass transforms the middle axis of (rows, length, columns).
struct Header {
  int64_t rows;
  int64_t columns;
  int64_t in_stride;
  int64_t sign_stride;
  int64_t first_tile;
  int64_t column_tiles;
  float scale;
  uint32_t prefetch_rows;
};

// The dimensions that make up the columns, then those of the rows, each innermost first.
template <int Rank>
struct Params {
  Header header;
  Dim dims[Rank];
};

}  // namespace hadamard
}  // namespace mk
