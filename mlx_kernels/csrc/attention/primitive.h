#pragma once

#include "csrc/attention/arguments.h"
#include "mlx/stream.h"

namespace mk::attention {

// The result, and its lse if the settings ask for it. With a cotangent, the gradients of q, k and
// v.
std::vector<mx::array> attend(Arguments arguments, mx::Stream stream);

}  // namespace mk::attention
