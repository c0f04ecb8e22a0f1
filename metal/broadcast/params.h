// What the host tells the summing kernel at run time.
#pragma once

#include "metal/portable/language.h"

namespace mk {
namespace sum_to {

struct Dim {
  int64_t extent;
  int64_t a_stride;
  int64_t b_stride;
  // How far a step moves in the last two axes, if they are summed in blocks. Those at the edges
  // are ragged: terms past Header::rows or Header::columns do not count.
  uint32_t row_step;
  uint32_t column_step;
};

struct Place {
  int64_t a, b;
  uint32_t row, column;
};

// Each output has `terms` terms. A threadgroup sums one share of them, for a few outputs.
struct Header {
  int64_t outputs;
  int64_t terms;
  int64_t share;
  int64_t first_group;
  uint32_t rows, columns;
};

// The kept dimensions and then the summed ones, each innermost first.
template <int Rank>
struct Params {
  Header header;
  Dim dims[Rank];
};

}  // namespace sum_to
}  // namespace mk
