#pragma once

#include "csrc/elementwise/primitive.h"

namespace mk::elementwise {

// The gated activation of metal/elementwise/gate.h.
mx::array gate(const mx::array& gate, const mx::array& x, Parameters form, mx::Dtype dtype,
               mx::Stream stream);

}  // namespace mk::elementwise
