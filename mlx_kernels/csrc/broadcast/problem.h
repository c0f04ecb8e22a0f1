#pragma once

#include "csrc/runtime/view.h"
#include "metal/broadcast/params.h"

namespace mk::sum_to {

using Dims = mx::SmallVector<Dim>;

// Elements of the last two axes that are summed into one.
struct Blocks {
  int rows = 1, columns = 1;

  // The last axis is 1 from the end.
  int from_end(int back) const { return back == 1 ? columns : back == 2 ? rows : 1; }
};

// Both lists are innermost first, with at least one entry. The output is row-major.
struct Problem {
  Dims kept, summed;
  Element a, b, out;
  int64_t outputs, terms;
  bool product;  // or a alone
  uint32_t rows = UINT32_MAX, columns = UINT32_MAX;

  bool ragged() const { return rows != UINT32_MAX || columns != UINT32_MAX; }
  // Whether neighbours in memory belong to different outputs.
  bool across_outputs() const;
};

// Adds the rows of a float32 array of (shares, outputs).
Problem sum_of_shares(int64_t shares, int64_t outputs, Element out);

Problem make_problem(const View& a, const View* b, const mx::Shape& shape, Blocks blocks,
                     Element out);

}  // namespace mk::sum_to
