#pragma once

#include "mlx/array.h"
#include "mlx/stream.h"

namespace mk::fft {

enum class Mode { full, same, valid, causal };

// `axis` counts from the end. The other axes broadcast.
mlx::core::array convolve(const mlx::core::array& a, const mlx::core::array& b, Mode mode, int axis,
                          mlx::core::Stream stream);

}  // namespace mk::fft
