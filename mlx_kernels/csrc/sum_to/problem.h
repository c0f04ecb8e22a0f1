#pragma once

#include "runtime/view.h"
#include "sum_to/params.h"

namespace mk::sum_to {

using Dims = mx::SmallVector<Dim>;

// Both lists are innermost first, with at least one entry. The output is row-major.
struct Problem {
  Dims kept, summed;
  Element a, b, out;
  int64_t outputs, terms;

  // Whether neighbours in memory belong to different outputs.
  bool across_outputs() const;
};

Problem make_problem(const View& a, const View& b, const mx::Shape& shape, Element out);

}  // namespace mk::sum_to
