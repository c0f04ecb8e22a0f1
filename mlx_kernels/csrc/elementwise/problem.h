// An elementwise op with its layouts, for the GPU and the CPU alike.
#pragma once

#include "csrc/runtime/view.h"
#include "metal/elementwise/params.h"

namespace mk::elementwise {

struct Settings {
  Operator op;
  Element out;  // complex exactly if input 0 is. The other inputs are real.
  Parameters parameters;
};

using Dims = mx::SmallVector<Dim, 4>;

// The output has the order in memory of input 0, if that has all its axes.
mx::Strides result_strides(const Views& inputs);

// The output's dimensions, innermost first, merged where every input allows. The parts of a
// complex value are one of them.
Dims collapsed_dims(const Views& inputs);

}  // namespace mk::elementwise
