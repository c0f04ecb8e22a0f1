#pragma once

#include "csrc/attention/arguments.h"
#include "mlx/stream.h"

namespace mk::attention {

// The same call with its keys and values unpacked, and its lists of keys as an additive mask. That
// form has all derivatives.
Arguments dense_form(Arguments arguments, mx::Stream stream);

}  // namespace mk::attention
