#pragma once

#include "runtime/dims.h"
#include "runtime/plan.h"
#include "runtime/view.h"
#include "scaled_gap/params.h"

namespace mk::scaled_gap {

using Dims = mx::SmallVector<Dim, 4>;

// Whether b and c count. If not they are 0 and 1, and a GPU does not read them.
struct Parts {
  bool subtracts, scales;
  float exponent;  // of the magnitude that a complex `a` is multiplied by
};

// The output has the order in memory of input 0, if that has all its axes.
mx::Strides result_strides(const Views& inputs);

// The output's dimensions, innermost first, merged where every input allows. The parts of a
// complex value are one of them.
Dims collapsed_dims(const Views& inputs);

Plan plan(const Views& inputs, Element out, Parts parts, const GpuLimits& limits);

}  // namespace mk::scaled_gap
