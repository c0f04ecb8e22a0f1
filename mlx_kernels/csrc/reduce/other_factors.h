// The slopes of a product, with derivatives in which no partial product's range matters.
#pragma once

#include "csrc/reduce/rows.h"

namespace mk::reduce {

// For each selected value, the product of its row's other selected values and the row's weight.
mx::array other_factors(const Rows& rows, const mx::array& weights, mx::Dtype dtype);

}  // namespace mk::reduce
