#pragma once

#include "csrc/runtime/view.h"
#include "mlx/stream.h"

namespace mk::matmul {

// Passes `x` on. A layer that drops activations treats one token, (..., 1, features), unlike
// several, and decides which it has as its graph is built. This refuses a transform that would
// change the answer afterwards.
mx::array guard_token_count(const mx::array& x, bool one_token, mx::Stream stream);

}  // namespace mk::matmul
