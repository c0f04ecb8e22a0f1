#pragma once

#include "csrc/matmul/ops/primitive.h"

namespace mk::matmul {

// Checks a user's arrays against their format, and gives x the dtype of the result.
void settle_quantized(Arguments& arguments, const std::optional<mx::array>& global_scale,
                      mx::Stream stream);

}  // namespace mk::matmul
