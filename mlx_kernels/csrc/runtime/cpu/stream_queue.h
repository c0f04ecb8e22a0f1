// Puts CPU kernels on MLX's streams, and stops them when the process exits.
#pragma once

#include <functional>

#include "mlx/stream.h"

namespace mk {

// Call it after allocating the outputs: exit handlers run in reverse, and the one that this
// registers must come before the end of MLX's allocator.
void queue_on_cpu(mlx::core::Stream stream, std::function<void()> kernel);

}  // namespace mk
