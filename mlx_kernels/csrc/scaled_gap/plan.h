#pragma once

#include "runtime/plan.h"
#include "runtime/view.h"
#include "scaled_gap/params.h"

namespace mk::scaled_gap {

using Dims = mx::SmallVector<Dim, 4>;

// The output's dimensions, innermost first, merged where every input allows.
Dims collapsed_dims(const Views& inputs);
int64_t size_of(const Dims& dims);

Plan plan(const Views& inputs, Element out, const GpuLimits& limits);

}  // namespace mk::scaled_gap
